"""Finds answers, newest first, or review cases in the order of the queue.

Two indexes rule answers out: one by their words, and one by everything else. What is left is unpacked and tested, and
that can be every answer. So a search goes in short steps, stops when its time is up, and gives a cursor to go on from.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

from sidecar.model.interaction import Stored
from sidecar.model.review import Evidence
from sidecar.model.scope import TrafficScope
from sidecar.model.search import AnswerFilter, FoundAnswer, SearchResult
from sidecar.model.times import HOUR
from sidecar.model.verdict import Verdict
from sidecar.store import answer_index, cases, feedback, interactions, verdicts, word_index
from sidecar.store.database import Database, Tx

_STEP = 256  # answers
_TRACE_ID_CHARS = 32
_WORD_BLOCKS = 8  # that are indexed at a time
_WORD_SHARE = 0.01  # of the time, at most, while answers arrive
_QUIET_SECONDS = 10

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
            begin, end = ids.stop, ids.start
            step = partial(_among_answers, wanted, _named(tx, wanted), end, limit + 1)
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


def _among_answers(
    wanted: AnswerFilter, named: list[int] | None, first: int, most: int, tx: Tx, before: int
) -> _Matches:
    candidates: Iterable[Stored]
    if named is None:
        candidates, reached = answer_index.candidates(tx, wanted, before, _STEP)
    else:
        left = [id_ for id_ in named if id_ < before]
        candidates, reached = reversed(interactions.get(tx, left[:_STEP])), left[_STEP - 1] if left[_STEP:] else 0
    if len(admitted := list(islice(filter(wanted.admits_answer, candidates), most))) == most:
        reached = admitted[-1].id
    found = _with_opinions(tx, wanted, list(map(Evidence, admitted)))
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


def index_words(db: Database, now: float) -> float:
    """A Worker's step. It falls behind heavy traffic rather than slow it down, and catches up when that pauses."""
    began = time.monotonic()
    with db.read() as tx:
        blocks, newest_at = word_index.work_out(tx, _WORD_BLOCKS), answer_index.newest_at(tx)
    if blocks:
        with db.write() as tx:
            word_index.put(tx, blocks)
    if len(blocks) < _WORD_BLOCKS:
        return _QUIET_SECONDS
    return 0.005 if now - newest_at > _QUIET_SECONDS else (time.monotonic() - began) / _WORD_SHARE
