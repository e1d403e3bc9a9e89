"""Settings of the checks and of masking."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from sidecar.config.section import NonEmpty, Section, Target

Mode = Literal["flag", "risk", "off"]
# These names become metric labels and placeholders.
LabelName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


class CheckOptions(Section):
    """What may differ by service and slice."""

    modes: dict[str, Mode] = Field(default_factory=dict)
    """This sets the mode of each check that you name, as in `{ language = "off" }`. With `flag`, every failure flags
    the answer. With `risk`, a failure only raises the risk. With `off`, the check does not run."""
    min_chars: PositiveInt | None = None
    """An answer with fewer characters fails `length`."""
    max_chars: PositiveInt = 100_000
    """An answer with more characters fails `length`."""
    expect_json: bool | None = None
    """With `true`, every answer must be JSON, and with `false`, none has to. By default an answer must be JSON if
    its request asked for JSON."""
    json_schema: Path | dict[str, Any] | None = None
    """JSON answers must fit this JSON Schema. Give the path of a file, or a table. By default the request's own schema
    is used. A schema cannot refer to another document. A request's schema that does so, or that is invalid, is
    ignored."""
    required_sections: tuple[NonEmpty, ...] = ()
    """Each answer must have these titles. Letter case does not matter."""
    must_match: tuple[NonEmpty, ...] = ()
    """Each answer must match all of these patterns."""
    must_not_match: tuple[NonEmpty, ...] = ()
    """No answer may match any of these patterns."""
    refusal_patterns: tuple[NonEmpty, ...] = ()
    """An answer that matches one of these patterns is a refusal. Use it for your app's own ways to decline, such as its
    fallback message."""
    allowed_links: tuple[NonEmpty, ...] = ()
    """Links to these places need no source. Give a domain, which includes its subdomains, or the start of an
    address."""
    allowed_values: tuple[NonEmpty, ...] = ()
    """These values may appear in an answer, and are not a leak. `@shop.example` allows every email address at that
    domain."""
    max_tool_repeats: PositiveInt = 2
    """The same tool call may be made this many times in one request. More is a loop."""
    max_latency_seconds: PositiveFloat | None = None
    """A request that takes longer fails `latency`."""
    max_tokens: PositiveInt | None = None
    """A request that uses more tokens, input and output together, fails `tokens`."""


class Override(CheckOptions, Target):
    pass


class ChecksSettings(CheckOptions):
    """These settings tune the checks. Patterns are in [RE2 syntax](https://github.com/google/re2/wiki/Syntax), which
    has no lookaround and no backreferences. A bad pattern, schema or function stops the start."""

    custom: dict[LabelName, NonEmpty] = Field(default_factory=dict)
    """This names your own checks, as in `{ valid_sql = "my_checks.py:valid_sql" }`. A value may also be
    `package.module:function`. A name has up to 40 small letters, digits and underscores, and starts with a letter."""
    overrides: tuple[Override, ...] = ()
    """Each override changes settings for some answers. It needs a `service`, a `route` or a `slice`, and applies when
    all that it names match. Where several apply, the later value wins, except that `modes` are merged."""


class MaskingSettings(Section):
    """Masking replaces secrets and personal data with placeholders such as `[EMAIL_1]`. It happens after the checks,
    and before any text is stored, judged, logged or exported."""

    enabled: bool = True
    """With `false`, text is stored and sent as it came."""
    keep: tuple[
        Literal["secret", "card", "bank", "national_id", "email", "phone", "name", "address", "birth_date", "ip"], ...
    ] = ()
    """These kinds of data are not masked. The checks `pii` and `secret` still find them."""
    patterns: dict[LabelName, NonEmpty] = Field(default_factory=dict)
    """This adds your own kinds, each with a pattern in RE2 syntax. A kind named `patient` gives the placeholder
    `[MASKED_PATIENT_1]`. If a pattern has exactly one group, only that group is replaced. A match of over 2,048 bytes
    may be missed."""
