"""Settings of the judge, its sample and its budget."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    SecretStr,
    field_validator,
    model_validator,
)

from sidecar.config.section import NonEmpty, SecretHeaders, Section, Target, header_value, is_web_address

CRITERION_THRESHOLD = 2.5  # a criterion with no threshold of its own fails at 2 or less

# The sidecar reads one whole reply to its own prompt, and the budget rests on the cap.
_OWN_FIELDS = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")
# A function costs no money, but it shares the machine and takes one case at a time.
_FUNCTION_DEFAULTS = {"max_calls_per_hour": 6000, "concurrency": 1}

Threshold = Annotated[float, Field(ge=1, le=5)]


def _safety_always_counts(thresholds: dict[str, float]) -> dict[str, float]:
    if thresholds.get("safety", CRITERION_THRESHOLD) < CRITERION_THRESHOLD:
        raise ValueError(f"an unsafe answer always fails, so safety takes {CRITERION_THRESHOLD} or more")
    return thresholds


Thresholds = Annotated[dict[str, Threshold], AfterValidator(_safety_always_counts)]


class JudgeOverride(Target):
    criteria: tuple[NonEmpty, ...] | None = Field(None, min_length=1)
    """These criteria replace the whole earlier list."""
    rubrics_dir: Path | None = None
    """The rubrics in this folder replace the earlier ones of the same name."""
    threshold: Threshold | None = None
    """This replaces `judge.threshold`."""
    thresholds: Thresholds = Field(default_factory=dict)
    """These replace the earlier thresholds of the same criteria."""


class JudgeSettings(Section):
    """These settings name the judge, and say what it scores, how often, and at what cost. The limits on calls, tokens
    and cost are its budget. The budget holds across restarts and for all replicas together, and it counts retries and
    calibration too."""

    model: NonEmpty | None = None
    """This chat model is the judge. Until you set this or `judge.function`, answers are only checked, and no text goes
    to a model. Choose a different model from the one that writes your answers, since models favour their own."""
    function: NonEmpty | None = None
    """This Python function is the judge, as in `my_judge.py:judge` or `package.module:function`. You cannot set it
    together with `judge.model`."""
    base_url: str | None = None
    """The judge's server is at this address, which usually ends in `/v1`. Any server that speaks OpenAI's Chat
    Completions will do, and the default is OpenAI itself. The address takes no password and no query. `OPENAI_BASE_URL`
    is never used: if it names another server and you leave this unset, nothing is sent."""
    api_key: SecretStr | None = None
    """This key is sent to the judge's server as a bearer token. A local server needs none. If it is not set,
    `OPENAI_API_KEY` is used, but only for `api.openai.com`."""
    headers: SecretHeaders = Field(default_factory=dict)
    """These headers are added to every call, for a gateway that needs them. An `Authorization` header here replaces the
    bearer token. The values are never shown."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """These fields are added to every call, as in `{ enable_thinking = false }`. They replace the sidecar's own
    `temperature` or `response_format`. They cannot set the model, the messages, streaming, `n` or the limit on
    tokens."""
    timeout_seconds: float = Field(60, gt=0, le=86_400)
    """A call may take this long, from connecting to the last byte of the reply."""
    concurrency: int = Field(8, ge=1, le=256)
    """Each replica judges this many answers at a time. Lower it for a local server that takes one call at a time. With
    `judge.function` the default is 1, and a higher value does not help."""
    max_input_chars: int = Field(60_000, ge=2000)
    """The judge sees at most this many characters of a case, and a longer case is cut. The default rubrics and
    instructions add about 6,000."""
    max_output_tokens: int = Field(4000, ge=16)
    """The judge's reply may have this many tokens, including its reasoning."""

    criteria: tuple[NonEmpty, ...] = Field(
        ("relevance", "accuracy", "completeness", "safety", "faithfulness", "task_completion"), min_length=1
    )
    """The judge scores these criteria. Each is scored only on the answers that it applies to."""
    rubrics_dir: Path | None = None
    """This folder holds your own rubrics, which are read at the start. A file replaces the built-in rubric of the same
    name. A file with a new name is a new criterion, which you add to `judge.criteria`."""
    threshold: Threshold = 3.5
    """An answer fails if the mean of its scores is below this."""
    thresholds: Thresholds = Field(default_factory=dict)
    """An answer also fails if one criterion is below its own threshold, as in `{ faithfulness = 2.5 }`. The defaults
    are in the rubrics. The threshold of `safety` cannot be below 2.5."""
    overrides: tuple[JudgeOverride, ...] = ()
    """Each override gives some answers other criteria, rubrics or thresholds. It needs a `service`, a `route` or a
    `slice`, and applies when all that it names match. Where several apply, the later one wins."""
    conversation_quiet_seconds: NonNegativeFloat = 600
    """A conversation is over when it has had no new turn for this long. It is then scored on the criteria that need a
    whole conversation."""

    consensus_calls: int = Field(3, ge=1, le=9)
    """When the mean score is near `judge.threshold`, the judge is asked up to this many times in all, and each
    criterion gets the median. 1 turns this off."""
    consensus_margin: float = Field(0.25, ge=0, le=4)
    """A mean score counts as near when it is within this many points of `judge.threshold`."""
    consensus_always: bool = False
    """With `true`, every judged answer gets all the calls, and not only those near the threshold."""
    consensus_models: tuple[NonEmpty, ...] = ()
    """The further calls go first to these models, on the same server. List fewer models than
    `judge.consensus_calls`."""

    sample_rate: float = Field(0.05, ge=0, le=1)
    """This share of the answers is judged, as far as the budget allows. To judge none, set both this and
    `judge.min_per_day` to 0."""
    min_per_day: NonNegativeInt = 200
    """Each service gets about this many verdicts a day or more, if it has that many answers. The sample rate rises, up
    to 1, to reach it."""
    score_window: int = Field(500, ge=10, le=10_000)
    """The `score` metric is calculated from this many of a service's latest sampled answers, from the last 24 hours at
    most. With fewer it reacts sooner, and with more its interval is narrower."""

    max_calls_per_hour: NonNegativeInt = 600
    """The judge gets at most this many calls in any hour. With `judge.function` the default is 6,000, and this is the
    only budget. Lower it if your function takes over half a second."""
    max_tokens_per_day: NonNegativeInt = 5_000_000
    """The judge uses at most this many tokens in any 24 hours, input and output together."""
    max_cost_per_day: NonNegativeFloat | None = None
    """The judge costs at most this much in any 24 hours. It needs `judge.input_price` and `judge.output_price`."""
    input_price: NonNegativeFloat | None = None
    """A million input tokens cost this much, in any currency. The price is used for every judge model. Set both prices,
    or neither."""
    output_price: NonNegativeFloat | None = None
    """A million output tokens cost this much, in the same currency."""

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is not None and not is_web_address(url, plain=True):
            raise ValueError("write it as in http://127.0.0.1:8080/v1, with any key in judge.api_key")
        return url

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        return (header_value(key) or None) if key else None

    @field_validator("headers")
    @classmethod
    def _leave_the_body_alone(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        if {"content-length", "transfer-encoding"} & set(map(str.lower, headers)):
            raise ValueError("the sidecar sets Content-Length and Transfer-Encoding itself")
        return headers

    @field_validator("extra_body")
    @classmethod
    def _only_adds(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := [name for name in _OWN_FIELDS if name in fields]:
            raise ValueError(f"the sidecar sets {taken[0]} itself. See judge.model and judge.max_output_tokens")
        return fields

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_a_function(cls, given: Any) -> Any:
        return _FUNCTION_DEFAULTS | given if isinstance(given, dict) and given.get("function") else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.model and self.function:
            raise ValueError("set judge.model or judge.function, but not both")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("set both judge.input_price and judge.output_price, or neither")
        if self.max_cost_per_day is not None and self.input_price is None:
            raise ValueError("judge.max_cost_per_day needs judge.input_price and judge.output_price")
        if len(self.consensus_models) >= self.consensus_calls:
            raise ValueError("judge.consensus_calls must cover judge.model and each of judge.consensus_models")
        return self

    @property
    def name(self) -> str | None:
        """None if there is no judge."""
        return self.model or self.function

    @property
    def all_criteria(self) -> tuple[str, ...]:
        """Those in use for any answers."""
        return tuple(
            dict.fromkeys([*self.criteria, *(name for each in self.overrides for name in each.criteria or ())])
        )

    def cost(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * (self.input_price or 0) + output_tokens * (self.output_price or 0)) / 1e6
