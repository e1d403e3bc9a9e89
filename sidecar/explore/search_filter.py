"""Reads an AnswerFilter from the parameters of an address, and refuses what it does not understand."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

from sidecar.explore.scope import read_scope
from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.interaction import SIGNALS
from sidecar.model.review import CaseFilter, State
from sidecar.model.search import MAX_SEARCH, AnswerFilter, Bounds, search_terms
from sidecar.model.text import clean, composed
from sidecar.read.cells import number
from sidecar.store import counters
from sidecar.store.database import Database

CASE_FILTERS = ("cases", "state", "kind", "label")
FILTERS = (
    *("q", "service", "from", "to", "check", "flagged", "verdict", "criterion", "min_score", "max_score"),
    *("signal", "min_signal", "max_signal", "feedback", "user", "conversation", *CASE_FILTERS),
)
_YES_OR_NO = {"1": True, "0": False, "true": True, "false": False}
_MAX_VALUE = 2000  # characters


def given(parameters: Iterable[tuple[str, str]], also: Sequence[str]) -> dict[str, str]:
    """The parameters that are not blank. A misspelt filter would else show every answer as if it matched."""
    query: dict[str, str] = {}
    for name, value in parameters:
        if name not in FILTERS and name not in also and not name.startswith("slice."):
            close = get_close_matches(name[:60], FILTERS, 1, 0.7)
            hint = f"Did you mean `{close[0]}`?" if close else f"The filters are {', '.join(FILTERS)} and slice.NAME."
            raise UserError(f"There is no filter {name[:60]!r}. {hint}")
        if len(value) > (most := MAX_SEARCH if name == "q" else _MAX_VALUE):
            raise UserError(f"`{name[:60]}` takes at most {most:,} characters.")
        if value.strip() and query.setdefault(name, clean(value)) != clean(value):
            raise UserError(f"`{name[:60]}` is given twice, and takes one value.")
    return query


def whole_number(query: Mapping[str, str], name: str, low: int = 0, high: int = 2**62) -> int | None:
    if (text := query.get(name)) is None:
        return None
    if not (text.isascii() and text.isdigit() and low <= int(text) <= high):
        meant = "the `next` of the page before" if name == "cursor" else f"a whole number from {low} to {high:,}"
        raise UserError(f"`{name}` is {text[:40]!r}, and must be {meant}.")
    return int(text)


def _choice(query: Mapping[str, str], name: str, choices: Collection[str]) -> Any:
    value = query.get(name)
    if value is not None and value not in choices:
        raise UserError(f"`{name}` is {value[:60]!r}. Choose from {', '.join(choices)}.")
    return value


def _bounds(query: Mapping[str, str], what: str, name: str | None, least: float, most: float) -> Bounds | None:
    ends = {}
    for end in (f"min_{what}", f"max_{what}"):
        if end in query:
            try:
                ends[end] = number(query[end])
            except ValueError as error:
                raise UserError(f"`{end}`: {error}.") from None
            if not least <= ends[end] <= most:
                allowed = f"from {least} to {most}" if most < math.inf else f"{least} or more"
                raise UserError(f"`{end}` is {ends[end]:g}, and must be {allowed}.")
    bounds = Bounds(name, ends.get(f"min_{what}", -math.inf), ends.get(f"max_{what}", math.inf))
    if bounds.low > bounds.high:
        raise UserError(f"`min_{what}` must not be above `max_{what}`.")
    return bounds if name or ends else None


@dataclass(frozen=True)
class FilterReader:
    db: Database
    masker: Masker
    dimensions: Sequence[str]
    checks: Sequence[str]
    criteria: Sequence[str]

    def read(self, query: Mapping[str, str], now: float) -> AnswerFilter:
        """`query` comes from `given`. Raises UserError."""
        scope = read_scope(query, self.dimensions, self.masker, now)
        words = composed(query.get("q", ""))
        signal = _bounds(query, "signal", _choice(query, "signal", SIGNALS), 0, math.inf)
        if signal and not signal.name:
            raise UserError(f"`min_signal` and `max_signal` need a `signal`: {', '.join(SIGNALS)}.")
        criterion = self._name(query, "criterion", self.criteria, "score_weight_total", "criterion_failures_total")
        state, label = _choice(query, "state", get_args(State)), _choice(query, "label", ("good", "bad", "none"))
        only_cases = _YES_OR_NO.get(_choice(query, "cases", _YES_OR_NO)) or state or label or "kind" in query
        cases = CaseFilter(scope.service, state, query.get("kind"), label, words) if only_cases else None
        return AnswerFilter(
            scope=scope,
            terms=() if cases else search_terms(words),
            check=self._name(query, "check", self.checks, "check_failures_total"),
            flagged=_YES_OR_NO.get(_choice(query, "flagged", _YES_OR_NO)),
            verdict=_choice(query, "verdict", ("pass", "fail", "none")),
            score=_bounds(query, "score", criterion, 1, 5),
            signal=signal,
            liked={"positive": True, "negative": False}.get(_choice(query, "feedback", ("positive", "negative"))),
            users=self._stored_forms(query.get("user")),
            conversations=self._stored_forms(query.get("conversation")),
            cases=cases,
        )

    def _name(self, query: Mapping[str, str], name: str, in_use: Sequence[str], *counted_in: str) -> str | None:
        """A check or a criterion that has left the settings is still on older answers."""
        if (value := query.get(name)) is None or value in in_use:
            return value
        with self.db.read() as tx:
            earlier = sorted({sample.labels[-1] for sample in counters.totals(tx) if sample.name in counted_in})
        return str(_choice(query, name, dict.fromkeys([*in_use, *earlier])))

    def _stored_forms(self, id_: str | None) -> tuple[str, ...]:
        """An id may be given as the app sent it, or as it is stored."""
        return self.masker.stored_forms(id_) if id_ else ()
