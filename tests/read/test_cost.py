import random

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from opentelemetry.trace import StatusCode

from sidecar.config.mapping import MappingSettings
from sidecar.read.traces import TraceReader
from tests.support import captures
from tests.support.traces import App, chat_attributes

READ = "gen_ai.usage.cache_read.input_tokens"


def listed(model, input_tokens=1000, output_tokens=100, provider=None, **cached):
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, **cached)
    return float(calc_price(usage, model, provider_id=provider).total_price)


def call(model, input_tokens=1000, output_tokens=100, question="Where is my order?", more=None):
    usage = {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}
    return chat_attributes(question, f"On its way, says {model}.", model) | usage | (more or {})


def cost_of(app):
    [(trace_id, spans)] = captures.traces([(app.body(), "traces", False)]).items()
    [seen] = TraceReader(MappingSettings()).read(trace_id, spans).interactions
    return seen.cost


def of_one(*args, **options):
    app = App()
    app.chat(attributes=call(*args, **options))
    return cost_of(app)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"gen_ai.usage.cost": 0.5}, 0.5),
        ({"llm.cost.total": "0.5"}, 0.5),
        ({"langfuse.observation.cost_details": '{"input": 0.25, "output": 0.25}'}, 0.5),
        ({"mlflow.llm.cost": '{"input_cost": 0.1, "total_cost": 0.5}'}, 0.5),
        ({"litellm.cache_hit": "True", "litellm.cost.total": 0.0}, 0),
        *(({"gen_ai.usage.cost": bad}, listed("gpt-4o")) for bad in (0.0, -1.0, float("nan"), "dear", 1e300, [1])),
        ({READ: 800}, listed("gpt-4o", cache_read_tokens=800)),
        ({READ: 5000}, listed("gpt-4o", 6000, cache_read_tokens=5000)),
        ({"mlflow.chat.tokenUsage": '{"cache_read_input_tokens": 800}'}, listed("gpt-4o", cache_read_tokens=800)),
        (
            {"langfuse.observation.usage_details": '{"input": 1000, "input_cache_read": 800}'},
            listed("gpt-4o", 1800, cache_read_tokens=800),
        ),
    ],
)
def test_a_recorded_cost_wins_and_cached_tokens_are_cheaper(more, expected):
    assert of_one("gpt-4o", more=more) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "provider", "same_as"),
    [
        ("deepseek-chat", "openai", "deepseek-chat"),
        ("openai/gpt-4o", "litellm", "gpt-4o"),
        ("models/gemini-2.5-pro", "gcp.gemini", "gemini-2.5-pro"),
        ("gpt-4o", "strands-agents", "gpt-4o"),
        ("our-own-model", "openai", None),
        ("deepseek-r1:7b", "openai", None),
        ("gpt-oss-20b", "ollama", None),
    ],
)
def test_whose_price_it_is(model, provider, same_as):
    found = of_one(model, more={"gen_ai.provider.name": provider})
    assert found == (pytest.approx(listed(same_as)) if same_as else None)


def test_the_rates_give_what_the_library_gives_for_every_listed_model():
    rng, compared = random.Random(1), 0
    for provider in (one for one in providers if one.id in ("openai", "anthropic", "google", "perplexity", "x-ai")):
        for model in provider.models:
            tokens = rng.choice((1000, 200_000, 200_001, 500_000))
            more = {"gen_ai.provider.name": provider.id, READ: 300, "gen_ai.usage.cache_creation.input_tokens": 200}
            if (found := of_one(model.id, tokens, more=more)) is not None:
                cached = {"cache_read_tokens": 300, "cache_write_tokens": 200}
                assert found == pytest.approx(listed(model.id, tokens, 100, provider.id, **cached)), model.id
                compared += 1
    assert compared > 150


@pytest.mark.parametrize(("helper", "known"), [("gpt-4o-mini", True), ("our-own-model", False)])
def test_each_call_of_a_turn_has_its_own_price_and_counts_once(helper, known):
    app = App()
    with app.tracer.start_as_current_span("POST /chat"):
        with app.tracer.start_span("chat", attributes=chat_attributes("Where is my order?", "", "gpt-4o")) as refused:
            refused.set_status(StatusCode.ERROR, "429")
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
        with app.tracer.start_as_current_span("search", attributes=tool):
            app.tracer.start_span("chat", attributes=call(helper, 500, 50, "Sum up the order.")).end()
        with app.tracer.start_as_current_span("the framework's record", attributes=call("gpt-4o")):
            app.tracer.start_span("the client's record", attributes=call("gpt-4o")).end()
    assert cost_of(app) == (pytest.approx(listed("gpt-4o") + listed("gpt-4o-mini", 500, 50)) if known else None)


def test_real_captures_of_one_model_cost_what_their_tokens_do():
    priced = 0
    for scenario in (one for one in captures.scenarios() if one.name in ("chat", "rag", "tools", "session")):
        for trace_id, spans in captures.traces(captures.bodies(scenario)).items():
            for seen in TraceReader(MappingSettings()).read(trace_id, spans).interactions:
                if seen.cost is not None and (seen.model or "").startswith("gpt-4o-mini"):
                    priced += 1
                    expected = listed("gpt-4o-mini", seen.input_tokens, seen.output_tokens)
                    assert seen.cost == pytest.approx(expected), scenario
    assert priced > 10
