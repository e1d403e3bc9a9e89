"""Finds answers, newest first, or review cases in the order of the queue.

The index rules answers out by everything but their words. Words are looked for in the answers themselves, since a
word index would add much to the cost of every trace. So a search goes in short steps, stops when its time is up, and
gives a cursor to go on from.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from sidecar.model.interaction import Stored
from sidecar.model.review import Evidence
from sidecar.model.scope import TrafficScope
from sidecar.model.search import AnswerFilter, FoundAnswer, SearchResult
from sidecar.model.times import HOUR
from sidecar.model.verdict import Verdict
from sidecar.store import answer_index, cases, feedback, interactions, verdicts
from sidecar.store.database import Database, Tx

_STEP = 256  # answers
_TRACE_ID_CHARS = 32

# From a cursor to the matches of one step, each with the cursor that leads to it, and the next cursor if any.
_Matches = tuple[list[tuple[int, FoundAnswer]], int | None]


def search(db: Database, wanted: AnswerFilter, cursor: int | None, limit: int, seconds: float) -> SearchResult:
    """It takes at least one step. Each has its own snapshot, so a long search holds up no clean-up of the store."""
    deadline = time.monotonic() + seconds
    step: Callable[[Tx, int], _Matches]
    with db.read() as tx:
        if wanted.cases:
            listed = cases.listed(tx, wanted.cases, time.time())
            begin, end, step = 0, len(listed), partial(_among_cases, wanted, listed, min(limit + 1, _STEP))
        else:
            ids = answer_index.retained_ids(tx)
            begin, end, step = ids.stop, ids.start, partial(_among_answers, wanted, _named(tx, wanted), ids.start)
    start = begin if cursor is None else cursor if wanted.cases else min(cursor, begin)
    found: list[tuple[int, FoundAnswer]] = []
    at: int | None = start
    while at is not None:
        with db.read() as tx:
            more, at = step(tx, at)
        found += more
        if len(found) > limit:
            at = found[limit][0]
            break
        if time.monotonic() >= deadline:
            break
    searched = 1.0 if at is None else (at - begin) / (end - begin)
    # The list of cases knows its length, unless a filter that it does not take is set as well.
    only_cases = AnswerFilter(TrafficScope(wanted.scope.service), cases=wanted.cases)
    total = end if wanted.cases and wanted == only_cases else None
    return SearchResult(tuple(answer for _, answer in found[:limit]), start, at, abs(searched), total)


def _named(tx: Tx, wanted: AnswerFilter) -> list[int] | None:
    """The answers of the conversation or the trace that is asked for, newest first. They need no scan."""
    if wanted.conversations:
        traces = [id_ for form in wanted.conversations for id_ in interactions.traces_of_conversation(tx, form)]
    else:
        traces = [term for term in wanted.terms if len(term) == _TRACE_ID_CHARS]
    ids = {turn.id for turns in interactions.seen(tx, traces).values() for turn in turns}
    return sorted(ids, reverse=True) if ids or wanted.conversations else None


def _among_answers(wanted: AnswerFilter, named: list[int] | None, first: int, tx: Tx, before: int) -> _Matches:
    candidates: Iterable[Stored]
    if named is None:
        candidates, reached = answer_index.candidates(tx, wanted, before, _STEP)
    else:
        left = [id_ for id_ in named if id_ < before]
        candidates, reached = reversed(interactions.get(tx, left[:_STEP])), left[_STEP - 1] if left[_STEP:] else 0
    found = _with_opinions(tx, wanted, [Evidence(stored) for stored in candidates if wanted.admits_answer(stored)])
    return [(one.evidence.stored.id + 1, one) for one in found], reached if reached > first else None


def _among_cases(wanted: AnswerFilter, listed: Sequence[str], size: int, tx: Tx, offset: int) -> _Matches:
    places = {case_id: place for place, case_id in enumerate(listed[offset : offset + size], offset)}
    copies = [copy for copy in cases.copies(tx, places) if wanted.admits_answer(copy.stored)]
    found = [(places[one.case.id], one) for one in _with_opinions(tx, wanted, copies) if one.case]
    return sorted(found, key=lambda pair: pair[0]), offset + size if offset + size < len(listed) else None


def _with_opinions(tx: Tx, wanted: AnswerFilter, answers: Sequence[Evidence]) -> list[FoundAnswer]:
    results = verdicts.of_interactions(tx, [one.stored.id for one in answers])
    liked = feedback.liked(tx, {one.interaction.trace_id for one in answers})
    in_case = cases.many(tx, [cases.id_of(one.interaction) for one in answers])
    found = []
    for one in answers:
        if isinstance(result := results.get(one.stored.id), Verdict):
            one = Evidence(one.stored, result)
        if wanted.admits_opinions(one.result, opinion := liked.get(one.interaction.trace_id)):
            found.append(FoundAnswer(one, opinion, in_case.get(cases.id_of(one.interaction))))
    return found


def by_key(tx: Tx, keys: Sequence[str]) -> list[FoundAnswer]:
    """Those that are still held, in the order given. A case's copy serves for one that retention has removed."""
    seen = interactions.seen(tx, {key.partition("-")[0] for key in keys})
    ids = {f"{trace_id}-{turn.span_id}": turn.id for trace_id, turns in seen.items() for turn in turns}
    held = [Evidence(stored) for stored in interactions.get(tx, [ids[key] for key in keys if key in ids])]
    copies = cases.copies(tx, map(cases.id_of_key, set(keys) - {one.interaction.key for one in held}))
    found = {one.evidence.interaction.key: one for one in _with_opinions(tx, AnswerFilter(), held + copies)}
    return [found[key] for key in keys if key in found]


def index_earlier_answers(db: Database, now: float) -> float:
    """A Worker's step. Until it has reached an answer, a search unpacks that answer, and is only slower."""
    with db.read() as tx:
        if not answer_index.missing(tx, 1):
            return 24 * HOUR
    with db.write() as tx:
        batch = answer_index.missing(tx, _STEP)
        answer_index.add(tx, batch)
        for id_, result in verdicts.of_interactions(tx, [stored.id for stored in batch]).items():
            if isinstance(result, Verdict):
                answer_index.add_verdict(tx, id_, result)
        for trace_id, liked in feedback.liked(tx, {stored.checked.interaction.trace_id for stored in batch}).items():
            answer_index.add_feedback(tx, trace_id, liked)
    return 0.005  # lets ingestion have the writer
