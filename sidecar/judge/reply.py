"""Reading the judge's reply. Nothing is clamped or defaulted: what is unclear is an error."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sidecar.model.text import clean
from sidecar.model.verdict import Score

_MAX_TEXT = 1000  # of a stored reason or quote
_MAX_BROKEN = 50
_WORD = re.compile(r"\w+")
_OPENING = re.compile(r'\{\s*"')
_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>")
_decode = json.JSONDecoder(strict=False).raw_decode  # lets raw control characters through


class UnreadableError(Exception):
    """Its message never repeats the reply, which may quote users' text."""


def json_objects(text: str) -> list[dict[str, Any]]:
    """The outermost objects in a reply, whatever prose or fence surrounds them, but none from a think block."""
    if thinking := _THINKING.match(text):
        text = text.partition(f"</{thinking[1]}>")[2]
    found: list[dict[str, Any]] = []
    position = broken = 0
    while opening := _OPENING.search(text, position):
        if "</think>" in text[position : opening.start()]:  # some chat templates write the opening tag themselves
            found, broken = [], 0
        try:
            value, position = _decode(text, opening.start())
            found.append(value)
        except (ValueError, RecursionError):
            position, broken = opening.end(), broken + 1
            if broken > _MAX_BROKEN:
                break
    # A whole object inside or beside a broken one may be a quote from the judged text.
    return [] if broken or "</think>" in text[position:] else found


def only(objects: Sequence[dict[str, Any]], keys: Sequence[str]) -> dict[str, Any]:
    """The one object with these keys. Of two that differ, either may be an echo of the judged text."""
    if not objects:
        raise UnreadableError("the reply is not a whole JSON object")
    matching = [found for found in objects if any(key in found for key in keys)] or objects[:1]
    if any(other != matching[0] for other in matching):
        raise UnreadableError("the reply holds several answers that differ")
    if missing := [key for key in keys if key not in matching[0]]:
        raise UnreadableError(f"the reply lacks {', '.join(missing)}")
    return matching[0]


def scores(reply: dict[str, Any], criteria: Sequence[str], answer: str) -> dict[str, Score]:
    return {name: _score(name, reply[name], answer) for name in criteria}


def _score(name: str, entry: Any, answer: str) -> Score:
    if not isinstance(entry, dict):
        entry = {"score": entry}
    raw = entry.get("score")
    try:
        value = float(raw) if type(raw) in (int, float, str) else 0.0
    except (ValueError, OverflowError):
        value = 0.0
    if not 1 <= value <= 5:
        raise UnreadableError(f"the score of {name} is not a number from 1 to 5")
    quote = _text(entry.get("quote"))
    start, end = locate(quote, answer) or (None, None)
    return Score(value, _text(entry.get("reason")), quote, start, end)


def _text(value: Any) -> str:
    return clean(value[:_MAX_TEXT]).strip() if isinstance(value, str) else ""


def locate(quote: str, answer: str) -> tuple[int, int] | None:
    """Where a quote stands in the answer. Judges change case, spacing and punctuation, and skip words with dots."""
    if quote and (start := answer.find(quote)) >= 0:
        return start, start + len(quote)
    pieces = [piece for part in re.split(r"\.{3}|…", quote) if (piece := " ".join(_WORD.findall(part)).casefold())]
    if not pieces:
        return None
    words = list(_WORD.finditer(answer))
    plain = " ".join([word[0] for word in words]).casefold()
    start, end = plain.find(pieces[0]), 0
    for piece in pieces:
        if (at := plain.find(piece, end)) < 0:
            return None
        end = at + len(piece)
    return words[plain.count(" ", 0, start)].start(), words[plain.count(" ", 0, end)].end()
