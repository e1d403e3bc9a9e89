"""Checking what people type, before it is stored."""

import re
import unicodedata

from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.golden import Label
from sidecar.model.text import clean

_MAX_NAME = 100
_MAX_SCORES = 50
_MAX_NOTE = 10_000
_MAX_REFERENCE = 100_000


def _text(text: str | None, what: str, limit: int) -> str | None:
    if text is not None and len(text) > limit:
        raise UserError(f"{what} is longer than {limit:,} characters.")
    return clean(text).replace("\r\n", "\n").strip() or None if text else None


def masked(masker: Masker, text: str | None, what: str, limit: int = _MAX_NOTE) -> str | None:
    text = _text(text, what, limit)
    return masker.text(text) if text else None


def reviewer_name(name: str) -> str:
    """`Ana` and `ana` are one person, who must not give their own second opinion."""
    name = " ".join(unicodedata.normalize("NFC", _text(name, "The reviewer's name", _MAX_NAME) or "").lower().split())
    if not name:
        raise UserError("The reviewer needs a name.")
    return name


def trace_id(text: str) -> str:
    plain = text.strip().lower().replace("-", "")
    if not re.fullmatch("[0-9a-f]{32}", plain) or not plain.strip("0"):
        raise UserError("A trace id is 32 hexadecimal digits, not all zero.")
    return plain


def answer(masker: Masker, given: Label) -> Label:
    if len(given.scores) > _MAX_SCORES:
        raise UserError(f"A review takes at most {_MAX_SCORES} scores.")
    scores = {}
    for name, score in given.scores.items():
        if not (criterion := _text(name, "A criterion's name", _MAX_NAME)):
            raise UserError("A score needs the name of its criterion.")
        if not 1 <= score <= 5:
            raise UserError(f"The score for {criterion} is {score:g}, and must be from 1 to 5.")
        scores[criterion] = float(score)
    return Label(
        bad=given.bad,
        scores=scores,
        category=masked(masker, given.category, "The category", _MAX_NAME),
        reference_answer=masked(masker, given.reference_answer, "The reference answer", _MAX_REFERENCE),
        notes=masked(masker, given.notes, "The note"),
    )
