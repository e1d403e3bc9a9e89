"""One cell of a user's file, as people and their tools write it. Each reader raises ValueError."""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from sidecar.model.text import by_word
from sidecar.read.values import parsed, storable

T = TypeVar("T")

_NOTHING = {"", "null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n"}
_OPENS_JSON = re.compile(r"""\[\s*["'“{\[\]]|\{\s*["'“}]""")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,. \u00a0\u202f'])\d{3}(\1\d{3})*")
# As databases and spreadsheets in several languages write them.
FLAGS = by_word(
    {
        "yes": "yes true t y x 1 1.0 wahr vrai verdadero verdadeiro vero waar истина ja oui sí sim 是",
        "no": "no false f n 0 0.0 falsch faux falso onwaar ложь nein non não 否",
    }
)
VERDICTS = by_word(
    {"good": "good g pass passed correct ok approved accepted", "bad": "bad b fail failed incorrect wrong rejected"}
)


def is_nothing(value: Any) -> bool:
    """How databases, pandas and spreadsheets write a missing value."""
    return value is None or (isinstance(value, str) and value.strip().lower() in _NOTHING)


def text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def name(value: Any) -> str | None:
    return text(value).strip() or None


def nested(value: Any) -> Any:
    """The list or object in a cell, as JSON or as pandas saves it; any other value as it is."""
    if isinstance(value, str) and _OPENS_JSON.match(value.strip()):
        if isinstance(found := parsed(value.strip()), str):
            raise ValueError('it is not valid JSON. Write a list as ["one", "two"]')
        value = found
    return storable(value) if isinstance(value, list | dict) else value


def each(read: Callable[[Any], T], separator: str | None = None) -> Callable[[Any], tuple[T, ...]]:
    """A reader of a list. Plain text is a list of one, or of the names between separators."""

    def read_all(value: Any) -> tuple[T, ...]:
        items = nested(value)
        if separator and isinstance(items, str):
            items = [item.strip() for item in items.split(separator) if item.strip()]
        return tuple(map(read, items if isinstance(items, list) else [items]))

    return read_all


def one_of(meanings: dict[str, str], value: Any, hint: str = "") -> str:
    word = "_".join(text(value).lower().replace("-", " ").split())
    if word not in meanings:
        raise ValueError(f"{text(value)[:40]!r} is not {' or '.join(dict.fromkeys(meanings.values()))}{hint}")
    return meanings[word]


def flag(value: Any) -> bool:
    return one_of(FLAGS, value) == "yes"


def number(value: Any, *, decimal_comma: bool = False) -> float:
    """Unless the file is known to use decimal commas, 1,234 may mean either and is refused."""
    written = text(value).strip()
    try:
        if (decimal_comma or not _THOUSANDS.fullmatch(written)) and written.count(",") == 1:
            written = written.replace(",", ".")
        if math.isfinite(found := float(written)):
            return found
    except ValueError:
        pass
    raise ValueError(f"{text(value)[:40]!r} is not a plain number, such as 1234.5")


def count(value: Any) -> int:
    """A count has no fraction, so a mark before three digits parts the thousands."""
    grouped = isinstance(value, str) and _THOUSANDS.fullmatch(value.strip())
    found = int(number(re.sub(r"\D", "", value) if grouped else value))
    if abs(found) >= 2**63:
        raise ValueError(f"{text(value)[:40]!r} is too large")
    return found


def score(value: Any) -> float:
    try:
        if 1 <= (found := number(value, decimal_comma=True)) <= 5:
            return found
    except ValueError:
        pass
    raise ValueError(f"{text(value)[:40]!r} is not a score from 1 to 5")


def moment(value: Any) -> datetime:
    """An ISO date or time, in UTC unless it says otherwise, or Unix seconds."""
    try:
        is_number = isinstance(value, int | float)
        time = datetime.fromtimestamp(value, UTC) if is_number else datetime.fromisoformat(text(value).strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text(value)[:40]!r} is not a date such as 2026-03-31 or 2026-03-31T09:30:00Z") from None
