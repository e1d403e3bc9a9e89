"""Chooses the users' words that an incident's page shows. It loads NumPy, so import it late."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sidecar.drift.like_questions import Placed, SampledAnswer
from sidecar.drift.like_texts import TEXT_CHARS, commonest, shared_terms, terms_in
from sidecar.model.incident import IncidentKind, Quote
from sidecar.model.interaction import Stored
from sidecar.model.search import signals_of
from sidecar.model.slices import SliceFigure, written
from sidecar.model.verdict import Verdict
from sidecar.store import interactions, verdicts
from sidecar.store.database import Tx

_PAIRS = 3
_REASONS = 3
_CLEARLY_LOST = 0.2  # of `retrieval_match`
_ASKED_PER_TERM = 4
_ANSWER_CHARS, _SOURCE_CHARS = 700, 300
_PROMPTS, _PROMPT_CHARS, _PROMPT_LINES = 30, 50_000, 12
_SENTENCES = re.compile(r"\n|(?<=[.!?])\s+|(?<=[。！？])")


def choose(
    tx: Tx, lead: SliceFigure, before: Sequence[SampledAnswer], failing: Sequence[Placed], kind: IncidentKind
) -> list[Quote]:
    asked = [one.answer for one in failing]
    judged = {
        id_: v for id_, v in verdicts.of_interactions(tx, [a.id for a in asked]).items() if isinstance(v, Verdict)
    }
    like = [one.like for one in failing if one.like]
    return [
        *_terms(tx, asked, before),
        *_pairs(tx, lead, _typical(failing, kind)),
        *_reasons(tx, lead, judged),
        *_prompts(tx, list({one.id: one for one in (*like, *before)}.values())[:_PROMPTS], asked[:_PROMPTS]),
    ]


def _typical(failing: Sequence[Placed], kind: IncidentKind) -> list[Placed]:
    """Some answers fail for reasons of their own, and would show the wrong cause."""
    found = [one for one in failing if one.is_new == (kind == "questions")]
    return (kind == "retrieval" and [one for one in found if (one.match_lost or 0) > _CLEARLY_LOST]) or found


def _quote(stored: Stored, role: Any, text: str, **fields: Any) -> Quote:
    seen = stored.checked.interaction
    return Quote(role, seen.trace_id, seen.conversation_id, stored.received_at, text, user_id=seen.user_id, **fields)


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _terms(tx: Tx, failing: Sequence[SampledAnswer], before: Sequence[SampledAnswer]) -> Iterator[Quote]:
    terms = shared_terms([one.question for one in failing], [one.question for one in before])
    held: dict[int, dict[str, int]] = {}
    for one in {one.question: one for one in failing}.values():
        own = terms_in(one.question)
        has = [term in own or (not term.isascii() and term in one.question.lower()) for term in terms]
        held[one.id] = {term: rank for rank, term in enumerate(terms) if has[rank]}
    fullest = sorted(held, key=lambda id_: -len(held[id_]))
    chosen = {id_ for term in terms for id_ in [id_ for id_ in fullest if term in held[id_]][:_ASKED_PER_TERM]}
    for id_ in filter(chosen.__contains__, fullest):
        for stored in interactions.get(tx, [id_]):
            yield _quote(stored, "asked", _clipped(stored.checked.interaction.input or "", TEXT_CHARS), terms=held[id_])


def _pairs(tx: Tx, lead: SliceFigure, failing: Sequence[Placed]) -> Iterator[Quote]:
    """The closest pairs, and of those first the ones whose earlier answer failed no check."""
    ranked = sorted(failing, key=lambda one: (not one.like or bool(one.like.failed), -round(one.likeness, 2)))
    distinct = list({one.answer.question: one for one in reversed(ranked)}.values())
    for group, one in enumerate(sorted(distinct, key=ranked.index)[:_PAIRS]):
        ids = [one.answer.id, *([one.like.id] if one.like and not one.is_new else [])]
        judged = verdicts.of_interactions(tx, ids)
        for stored in interactions.get(tx, ids):
            seen, verdict = stored.checked.interaction, judged.get(stored.id)
            findings = [f"fails {name}" for name in dict.fromkeys(failure.check for failure in stored.checked.failures)]
            if isinstance(verdict, Verdict) and lead.kind == "score" and lead.name in verdict.scores:
                findings.insert(0, f"{lead.name} {verdict.scores[lead.name].value:.2g} of 5")
            if lead.kind == "signal" and (value := signals_of(stored)[lead.name]) is not None:
                findings.insert(0, f"{lead.name} {written(*lead, value)}")
            calls = Counter(call.name for call in seen.tool_calls).most_common(3)
            yield _quote(
                stored,
                "since" if stored.id == one.answer.id else "before",
                _clipped(seen.input or "", TEXT_CHARS),
                group=group,
                answer=_clipped(seen.output or seen.error or "", _ANSWER_CHARS),
                source=None if seen.contexts is None else _clipped(" ".join(seen.contexts[:3]), _SOURCE_CHARS),
                findings=tuple(finding.replace("_", " ") for finding in findings),
                tools={name[:100]: count for name, count in calls},
            )


def _reasons(tx: Tx, lead: SliceFigure, judged: Mapping[int, Verdict]) -> Iterator[Quote]:
    found = []
    for id_, verdict in judged.items():
        name, score = min(verdict.scores.items(), key=lambda item: (item[1].value, item[0] != lead.name))
        if score.reason and score.value < 4:
            found.append((id_, name, _clipped(score.reason, TEXT_CHARS)))
    for place, count in commonest([reason for *_, reason in found], _REASONS) if found else ():
        id_, name, reason = found[place]
        for stored in interactions.get(tx, [id_]):
            yield _quote(stored, "reason", reason, findings=(name.replace("_", " "),), count=count)


def _prompts(tx: Tx, before: Sequence[SampledAnswer], since: Sequence[SampledAnswer]) -> Iterator[Quote]:
    """The lines that most prompts of one time have, and hardly any of the other. So pasted documents never show."""

    def lines(id_: int) -> list[str]:
        prompts = (stored.checked.interaction.system_prompt or "" for stored in interactions.get(tx, [id_]))
        return list(dict.fromkeys(filter(None, map(str.strip, _SENTENCES.split("".join(prompts)[:_PROMPT_CHARS])))))

    sides = [{one.id: lines(one.id) for one in side} for side in (before, since)]
    if min(map(len, sides)) < 3:
        return
    counts = [Counter(line for own in side.values() for line in own) for side in sides]
    for role, ours, theirs in (("prompt_before", 0, 1), ("prompt_since", 1, 0)):
        changed = {
            line
            for line, count in counts[ours].items()
            if count >= 0.6 * len(sides[ours]) and counts[theirs][line] <= 0.15 * len(sides[theirs])
        }
        id_ = max(sides[ours], key=lambda id_: len(changed.intersection(sides[ours][id_])))
        shown = [_clipped(line, TEXT_CHARS) for line in sides[ours][id_] if line in changed]
        more = [f"… and {len(shown) - _PROMPT_LINES} more lines"] * (len(shown) > _PROMPT_LINES)
        for stored in interactions.get(tx, [id_]) if shown else ():
            yield _quote(stored, role, "\n".join(shown[:_PROMPT_LINES] + more))
