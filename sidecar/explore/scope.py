"""Reads a TrafficScope from the parameters `service`, `from`, `to` and `slice.NAME`."""

import re
from collections.abc import Mapping, Sequence

from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.scope import NO_VALUE, TrafficScope
from sidecar.model.text import clean
from sidecar.model.times import DAY, HOUR
from sidecar.read.cells import moment

_AGO = re.compile(r"(?:now-)?(\d{1,6})([mhdw])")
_UNITS = {"m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
_UNIX = re.compile(r"\d{9,13}(\.\d{1,9})?")
_MILLISECONDS_FROM = 1e11  # as Grafana's links have them


def read_scope(query: Mapping[str, str], dimensions: Sequence[str], masker: Masker, now: float) -> TrafficScope:
    """A blank value is no filter. Raises UserError."""
    slices = {}
    for key, value in query.items():
        if key.startswith("slice.") and value:
            name = dimension(key.removeprefix("slice."), dimensions)
            slices[name] = slice_value(name, value, masker)
    since, until = _time("from", query, now), _time("to", query, now)
    if since is not None and until is not None and until <= since:
        raise UserError("`to` must be later than `from`.")
    return TrafficScope(clean(query.get("service") or "") or None, since, until, slices)


def slice_value(name: str, given: str, masker: Masker) -> str:
    return "" if given == NO_VALUE else masker.slice_value(name, clean(given))


def dimension(name: str, dimensions: Sequence[str]) -> str:
    if name not in dimensions:
        known = ", ".join(dimensions)
        raise UserError(f"There is no slice {name[:60]!r}. Choose from {known}, or add it to mapping.slice_by.")
    return name


def _time(name: str, query: Mapping[str, str], now: float) -> float | None:
    if not (text := query.get(name, "").strip()):
        return None
    if text == "now":
        return now
    if ago := _AGO.fullmatch(text):
        return now - int(ago[1]) * _UNITS[ago[2]]
    if _UNIX.fullmatch(text):
        return float(text) / (1000 if float(text) >= _MILLISECONDS_FROM else 1)
    try:
        is_a_day = name == "to" and len(text) <= len("2026-03-31")
        return moment(text).timestamp() + DAY * is_a_day  # a day is meant to its end
    except ValueError as error:
        raise UserError(f"`{name}`: {error}, a time ago such as 6h or 7d, or Unix seconds.") from None
