"""Checking and masking what people type, before it is stored."""

import re

from msgspec.structs import replace

from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.golden import Label
from sidecar.model.interaction import Checked
from sidecar.model.review import Feedback
from sidecar.model.text import clean, composed
from sidecar.store import cases, masking
from sidecar.store.database import Tx

_MAX_NAME = 100
_MAX_SCORES = 50
_MAX_NOTE = 10_000
_MAX_REFERENCE = 100_000


def typed(text: str | None, what: str, limit: int) -> str | None:
    if text is not None and len(text) > limit:
        raise UserError(f"{what} is longer than {limit:,} characters.")
    return clean(text).replace("\r\n", "\n").strip() or None if text else None


def comment(text: str | None) -> str | None:
    return typed(text, "The comment", _MAX_NOTE)


def reviewer_name(name: str) -> str:
    """`Ana` and `ana` are one person, who must not give their own second opinion."""
    name = " ".join(composed(typed(name, "The reviewer's name", _MAX_NAME) or "").lower().split())
    if not name:
        raise UserError("The reviewer needs a name.")
    return name


def trace_id(text: str) -> str:
    plain = text.strip().lower().replace("-", "")
    if not re.fullmatch("[0-9a-f]{32}", plain) or not plain.strip("0"):
        raise UserError("A trace id is 32 hexadecimal digits, not all zero.")
    return plain


def answer(given: Label) -> Label:
    if len(given.scores) > _MAX_SCORES:
        raise UserError(f"A review takes at most {_MAX_SCORES} scores.")
    scores = {}
    for name, score in given.scores.items():
        if not (criterion := typed(name, "A criterion's name", _MAX_NAME)):
            raise UserError("A score needs the name of its criterion.")
        if not 1 <= score <= 5:
            raise UserError(f"The score for {criterion} is {score:g}, and must be from 1 to 5.")
        scores[criterion] = float(score)
    return Label(
        bad=given.bad,
        scores=scores,
        category=typed(given.category, "The category", _MAX_NAME),
        reference_answer=typed(given.reference_answer, "The reference answer", _MAX_REFERENCE),
        notes=typed(given.notes, "The note", _MAX_NOTE),
    )


def masked_answer(tx: Tx, masker: Masker, case_id: str, given: Label) -> Label:
    given_texts = {name: text for name in ("category", "reference_answer", "notes") if (text := getattr(given, name))}
    about = cases.evidence(tx, case_id).checked
    known = _known(tx, about)
    pairs = [(text, name == "reference_answer") for name, text in given_texts.items()]
    texts = masker.added(pairs, about.interaction.trace_id, known, about.interaction)
    # Also when nothing was typed: the golden case that comes of this review may be edited later.
    masking.put(tx, [(about.interaction.key, about.interaction.trace_id, known)])
    return replace(given, **dict(zip(given_texts, texts, strict=True)))


def masked_comment(tx: Tx, masker: Masker, given: Feedback, about: Checked | None) -> Feedback:
    """`about` is None for feedback that has come before its trace."""
    if not given.comment:
        return given
    id_, seen = (about.interaction.key, about.interaction) if about else (given.trace_id, None)
    known = _known(tx, about) if about else masking.fingerprints(tx, [id_]).get(id_, {})
    (text,) = masker.added([(given.comment, False)], given.trace_id, known, seen)
    masking.put(tx, [(id_, given.trace_id, known)])
    return replace(given, comment=text)


def matched_comment(tx: Tx, masker: Masker, early: Feedback, about: Checked) -> Feedback:
    """Its trace has come, so it takes the placeholders of that."""
    if not early.comment or not (own := masking.fingerprints(tx, [early.trace_id]).get(early.trace_id)):
        return early
    known = _known(tx, about)
    text = masker.renumbered(early.comment, own, known, about.interaction)
    masking.put(tx, [(about.interaction.key, early.trace_id, known)])
    return replace(early, comment=text)


def _known(tx: Tx, about: Checked) -> dict[int, str]:
    key = about.interaction.key
    return masking.fingerprints(tx, [key]).get(key) or dict(about.fingerprints or {})
