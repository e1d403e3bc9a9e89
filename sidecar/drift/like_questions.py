"""Sets questions since a change beside like questions from before it. It loads NumPy, so import it late."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import comb, inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecar.drift.like_texts import TEXT_CHARS, TextIndex, excess
from sidecar.model.interaction import SIGNALS, Stored
from sidecar.model.search import AnswerFilter
from sidecar.store import answer_index, examples
from sidecar.store.database import Tx

_CHUNK, _MOST_STEPS = 64, 40
_SPARSE_STEPS = 3  # that may scan a whole window of the index, and find next to nothing
_NEIGHBOURS = 8
_BY_CHANCE = 0.05  # for each way in which a question counts as new
_ALIKE, _SAME = 0.2, 0.9
_SURE = 5.0
_MORE_OFTEN = 4  # times; subjects come and go by less in the course of a day


class SampledAnswer(NamedTuple):
    """The little of an answer that an explanation needs, so that a sample takes little memory."""

    id: int
    question: str
    signals: dict[str, float | None]
    failed: frozenset[str]
    repeats: int  # of its most used tool


def sample(tx: Tx, wanted: AnswerFilter, most: int) -> list[SampledAnswer]:
    """The newest matches that a bounded scan finds."""
    scope, found, sparse = wanted.scope, list[SampledAnswer](), 0
    floor = max(examples.last_id(tx, scope.since - 1e-3) if scope.since else 0, answer_index.retained_ids(tx).start - 1)
    cursor = examples.last_id(tx, scope.until) + 1 if scope.until else answer_index.retained_ids(tx).stop
    for _ in range(_MOST_STEPS):
        if len(found) >= most or cursor <= floor + 1 or sparse == _SPARSE_STEPS:
            break
        step, cursor = answer_index.candidates(tx, wanted, cursor, _CHUNK)
        matches = [_sampled(one) for one in step if wanted.admits_answer(one) and not one.checked.interaction.left_out]
        sparse += len(matches) < _CHUNK // 8
        found += matches
    return found[:most]


def _sampled(stored: Stored) -> SampledAnswer:
    checked = stored.checked
    return SampledAnswer(
        stored.id,
        (checked.interaction.input or "")[:TEXT_CHARS],
        dict(zip(SIGNALS, checked.signals, strict=True)),
        frozenset(failure.check for failure in checked.failures),
        max(Counter(call.name for call in checked.interaction.tool_calls).values(), default=0),
    )


class Placed(NamedTuple):
    """An answer since the change, among those from before."""

    answer: SampledAnswer
    is_new: bool
    likeness: float  # to the nearest question of before
    like: SampledAnswer | None  # that one, if it is near enough
    match_before: float | None  # the mean `retrieval_match` of like questions

    @property
    def match_lost(self) -> float | None:
        before, since = self.match_before, self.answer.signals["retrieval_match"]
        return None if before is None or since is None else before - since


class LikeQuestions:
    def __init__(
        self,
        before: Sequence[SampledAnswer],
        since: Sequence[SampledAnswer],
        failing: Sequence[SampledAnswer],
        is_poor: Callable[[SampledAnswer], bool],
    ) -> None:
        """The first two are even samples of their times. `failing` are poor answers since the change."""
        self._before, self._pool = before, [*before, *since]
        self._poor = np.array(list(map(is_poor, before)))
        self._matches = np.array([one.signals["retrieval_match"] for one in before], float)
        self._places = {answer.id: place for place, answer in enumerate(self._pool)}
        self._index = TextIndex([answer.question for answer in self._pool])
        # Equally near questions are taken in a fixed order that favours neither time.
        self._ties = np.random.default_rng(0).random(len(self._pool)) * 1e-7
        share = len(since) / len(self._pool)
        tails = np.cumsum(
            [comb(_NEIGHBOURS, k) * share**k * (1 - share) ** (_NEIGHBOURS - k) for k in range(_NEIGHBOURS, -1, -1)]
        )
        self._crowd = max(2, _NEIGHBOURS + 1 - int((tails <= _BY_CHANCE).sum()))
        nearest = [self._likeness(one)[: len(before)].max() for one in before[:: max(1, len(before) // 150)]]
        self._lonely = float(np.quantile(nearest, _BY_CHANCE)) - 1e-6
        self._subject = sum((self._likeness(one).clip(0) for one in failing), np.zeros(len(self._pool)))
        self._subject_from = self._new_subject_from()
        self._own = TextIndex([one.question for one in failing], self._index)

    def _new_subject_from(self) -> float:
        """The likeness to the failing questions, beyond which a question was seldom asked before and often is now.

        Nearest neighbours find a new subject only once it has many questions, and this finds it from the first few.
        """
        count = len(self._before)
        before, since = np.sort(self._subject[:count]), np.sort(self._subject[count:])[::-1]
        best = (_SURE, inf)
        for asked, edge in enumerate(since.tolist(), 1):
            usual = (count - int(before.searchsorted(edge - 1e-4)) + 1) / (count + 2)
            if asked >= 3 and asked / len(since) >= _MORE_OFTEN * usual:
                best = max(best, (excess(asked, len(since), usual), edge))
        return best[1]

    def _likeness(self, answer: SampledAnswer) -> NDArray[np.float64]:
        found: NDArray[np.float64] = self._index.likeness(answer.question) + self._ties
        if answer.id in self._places:
            found[self._places[answer.id]] = -1
        return found

    def place(self, answer: SampledAnswer) -> Placed:
        """A question is new if nothing before was like it, or if those that are like it have mostly come since.

        One that was itself asked before, and went well, is never new.
        """
        likeness, count = self._likeness(answer), len(self._before)
        near = np.argpartition(-likeness, _NEIGHBOURS)[:_NEIGHBOURS]
        crowded = int(((near >= count) & (likeness[near] > 1e-6)).sum()) >= self._crowd
        earlier = likeness[:count]
        best = float(earlier.max())
        if answer.id in self._places:
            subject = float(self._subject[self._places[answer.id]])
        else:
            subject = float(self._own.likeness(answer.question).sum()) - 1
        same = earlier >= _SAME
        went_well = same.sum() >= 3 and self._poor[same].mean() < 0.5
        is_new = not went_well and (crowded or best < self._lonely or subject >= self._subject_from)
        known = ~np.isnan(self._matches)
        like = known & (earlier >= max(_ALIKE, 0.7 * best))
        match = float(self._matches[like if like.any() else known].mean()) if known.any() else None
        return Placed(answer, is_new, best, self._before[int(earlier.argmax())] if best >= _ALIKE else None, match)


def match_lost(placed: Sequence[Placed]) -> tuple[float, float]:
    """How much lower `retrieval_match` is than for like questions before, and the standard error of that."""
    lost = [one.match_lost for one in placed if one.match_lost is not None]
    if len(lost) < 3:
        return 0.0, 1.0
    return float(np.mean(lost)), max(float(np.std(lost)), 0.1) / sqrt(len(lost) - 1)
