"""What a turn's model calls cost: as the library recorded it, or else by the price list that `genai-prices` ships.

The cost of an answer is the sum over all of its model calls, including those inside tools and guardrails. A call's cost
is read from its span, from `gen_ai.usage.cost` or a library's own attribute. Set `gen_ai.usage.cost` yourself if you
have your own prices. A cost of 0 is ignored, because libraries write that for a model that they do not know.

If the span has no cost, the call's tokens are priced by the list in the package
[`genai-prices`](https://github.com/pydantic/genai-prices). Upgrade that package for newer prices. Cached tokens and
long prompts get their own prices. Discounts, batch prices, embeddings, audio and a provider's own tools are not taken
into account.

If one call has no price, the answer's cost is unknown, and not 0. That happens with a model that is not listed or that
you host yourself, and with a stream that reports no tokens.
"""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from sidecar.model.spans import Attributes
from sidecar.read.steps import Call, Step
from sidecar.read.values import as_count, as_dict, as_label, first

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# For each fact, the attributes that may give it.
_FACTS = {
    "cost": "gen_ai.usage.cost gen_ai.cost.total_cost litellm.cost.total llm.cost.total operation.cost "
    "langfuse.observation.cost_details mlflow.llm.cost",
    "read": "gen_ai.usage.cache_read.input_tokens gen_ai.usage.cache_read_input_tokens ai.usage.cachedInputTokens "
    "llm.token_count.prompt_details.cache_read ai.usage.inputTokenDetails.cacheReadTokens",
    "written": "gen_ai.usage.cache_creation.input_tokens gen_ai.usage.cache_creation_input_tokens "
    "gen_ai.usage.cache_write.input_tokens gen_ai.usage.cache_write_input_tokens "
    "llm.token_count.prompt_details.cache_write ai.usage.inputTokenDetails.cacheWriteTokens",
    "usage": "langfuse.observation.usage_details langsmith.metadata.usage_metadata mlflow.chat.tokenUsage",
    "provider": "gen_ai.provider.name llm.provider gen_ai.system ai.model.provider llm.system",
    "host": "server.address",
    "replayed": "litellm.cache_hit",
}
# The best comes last.
_KEYS = {key: fact for fact, keys in _FACTS.items() for key in reversed(keys.split())}
_KNOWN = frozenset(_KEYS)
_RANKS = {key: rank for rank, key in enumerate(_KEYS)}
_CACHED = re.compile(r'"(input_)?cache(d_tokens|_read|_creation|_write)(?:_input_tokens|_tokens)?": ?(\d{1,12})')
# They serve open models from the user's own machines, under names that a vendor also sells.
_SELF_HOSTED = re.compile(r"ollama|vllm|lm.?studio|llama.?cpp|gpt4all|sglang")
_ALIASES = {"x_ai": "x-ai"}
_MAX_DOLLARS = 1e6
_PRICE_SECONDS = 1800  # off-peak prices begin and end on the half hour


class _Rates(NamedTuple):
    """Dollars for each token, in a call that reads more than `above` of them."""

    above: int
    input: float
    output: float
    read: float
    written: float
    call: float


def cost_of(calls: Sequence[tuple[Step, Call]], steps: Sequence[Step]) -> float | None:
    """In US dollars, with the calls that tools and guardrails made. None if the cost of any call is unknown."""
    billed = dict(calls)
    if others := [(step, step.call) for step in steps if step.call is not None and step not in billed]:
        repeats = {repeat for step, _ in (*calls, *others) for repeat in (step.within, *step.copies)}
        billed |= {step: call for step, call in others if step not in repeats}
    total = None
    for step, call in billed.items():
        if (cost := _of_call(step, call)) is not None:
            total = (total or 0.0) + cost
        elif step.error is None or call.input_tokens:  # a call that was refused costs nothing
            return None
    return total


def _of_call(step: Step, call: Call) -> float | None:
    facts: Attributes = {}
    for record in (*step.copies, step):
        attributes = record.attributes
        for key in sorted(_KNOWN.intersection(attributes), key=_RANKS.__getitem__):
            # Libraries write a cost of 0 for a model that they have no price for.
            if value := attributes[key]:
                facts[_KEYS[key]] = value
    if facts.get("replayed") in (True, "True", "true"):
        return 0.0
    if "cost" in facts and (recorded := _dollars(facts["cost"])):
        return recorded
    tokens, output = call.input_tokens, call.output_tokens
    if not tokens or output is None:
        return None
    provider, host = as_label(facts.get("provider")), as_label(facts.get("host"))
    tiers = _tiers(call.model, call.request_model, provider, host, time.time() // _PRICE_SECONDS)
    if not tiers:
        return None
    read, written, apart = _cached(facts)
    # The conventions count cached tokens as input, but Anthropic's own counts and Langfuse's leave them out.
    if apart or read + written > tokens:
        tokens += read + written
    for rates in tiers:
        if tokens > rates.above:
            break
    fresh = tokens - read - written
    return fresh * rates.input + read * rates.read + written * rates.written + output * rates.output + rates.call


def _dollars(value: Any) -> float | None:
    if type(value) is str and value.startswith("{"):
        value = as_dict(value)
    if type(value) is dict:
        parts = (first(value, "input", "input_cost"), first(value, "output", "output_cost"))
        value = first(value, "total", "total_cost") or sum(part for part in parts if type(part) in (int, float))
    try:
        return dollars if 0 < (dollars := float(value)) < _MAX_DOLLARS else None
    except (TypeError, ValueError, OverflowError):
        return None


def _cached(facts: Attributes) -> tuple[int, int, bool]:
    """The tokens read from the provider's cache and written to it, and whether the input count leaves them out."""
    read = as_count(facts["read"]) or 0 if "read" in facts else 0
    written = as_count(facts["written"]) or 0 if "written" in facts else 0
    apart = False
    if not (read or written) and type(usage := facts.get("usage")) is str:
        for prefix, kind, count in _CACHED.findall(usage, 0, 2000):
            apart = bool(prefix)
            read, written = (int(count), written) if kind in ("d_tokens", "_read") else (read, int(count))
    return read, written, apart


@lru_cache(maxsize=1024)
def _tiers(model: str | None, asked: str | None, provider: str | None, host: str | None, slot: float) -> list[_Rates]:
    """Highest first. The library's own sum takes 70 µs a call, so only its rates are used."""
    listed = next((found for name in (model, asked) if name and (found := _listed(name, provider, host))), None)
    if listed is None:
        return []
    price = listed.get_prices(datetime.fromtimestamp(slot * _PRICE_SECONDS, UTC))
    prices: list[Any] = [price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok]
    if prices[0] is None:
        return []
    starts = {0, *(tier.start for one in prices for tier in getattr(one, "tiers", ()))}

    def rate(one: Any, start: int) -> float:
        reached = [tier.price for tier in getattr(one, "tiers", ()) if tier.start <= start]
        return float(reached[-1] if reached else getattr(one, "base", one)) / 1e6

    prices = [prices[0], prices[1] or 0, *(prices[0] if one is None else one for one in prices[2:])]
    call = rate(price.requests_kcount or 0, 0) * 1000
    return [_Rates._make([start, *(rate(one, start) for one in prices), call]) for start in sorted(starts)[::-1]]


def _listed(name: str, declared: str | None, host: str | None) -> "ModelInfo | None":
    """The library's own lookup remembers every name that it is given, and an app may send any number of them."""
    name, declared = name.lower().removeprefix("models/"), (declared or "").lower()
    prefix, _, bare = name.partition("/")
    if _SELF_HOSTED.search(f"{declared} {prefix if bare else ''} {host}"):
        return None
    from genai_prices.data import providers  # large, and not needed for an app that records its costs
    from genai_prices.data_snapshot import find_provider_by_id

    candidates = [
        *((one, name) for one in providers if host and re.match(one.api_pattern, f"https://{host}/")),
        (find_provider_by_id(providers, _ALIASES.get(declared, declared)), name),
        (find_provider_by_id(providers, prefix) if bare else None, bare),
    ]
    # Many vendors are called through OpenAI's client, which says "openai". A tag such as :7b marks a local copy.
    if ":" not in name:
        candidates += [(one, name) for one in providers if one.model_match and one.model_match.is_match(name)]
    found = (provider.find_model(model, all_providers=providers) for provider, model in candidates if provider)
    return next(filter(None, found), None)
