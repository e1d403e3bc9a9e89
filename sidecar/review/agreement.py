"""How well the reviewers agree with each other: by Cohen's kappa if they are two, else by Krippendorff's alpha."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean

from sidecar.model.golden import Label
from sidecar.model.review import Agreement, ReviewerPair
from sidecar.review import views
from sidecar.stats.agreement import alpha, kappa
from sidecar.store import cases, reviews
from sidecar.store.database import Tx

_LOW = 0.6
_STEADY_CASES = 20  # with fewer, one disagreement can take kappa from 1 to 0
_LISTED = 100

Ratings = dict[str, float]  # of one case, by reviewer


def _verdicts(tx: Tx, service: str | None, since: float) -> Iterator[tuple[str, dict[str, Label]]]:
    """The service and the blind verdicts of each case. One that was asked for because of another would distort it."""
    for name, planned in reviews.planned_answers(tx, service, since):
        if len(blind := {one.reviewer: one.blind_answer for one in planned if one.blind_answer}) > 1:
            yield name, blind


def _good_or_bad(verdicts: dict[str, Label]) -> Ratings:
    return {reviewer: float(verdict.bad) for reviewer, verdict in verdicts.items()}


def _by_pair(rated: Sequence[Ratings]) -> dict[tuple[str, str], list[tuple[float, float]]]:
    found = defaultdict(list)
    for ratings in rated:
        for one, other in combinations(sorted(ratings), 2):
            found[one, other].append((ratings[one], ratings[other]))
    return found


def _measure(rated: Sequence[Ratings], by_alpha: bool) -> float | None:
    rated = [ratings for ratings in rated if len(ratings) > 1]
    if by_alpha:
        return alpha(list(ratings.values()) for ratings in rated)
    return kappa(next(iter(_by_pair(rated).values()), []))


def _warning(value: float | None, count: int, by_alpha: bool) -> str | None:
    if value is None or value >= _LOW:
        return None
    name = "alpha" if by_alpha else "kappa"
    return f"Reviewers agree poorly: {name} is {value:.2f}, below {_LOW}, on {count:,} cases reviewed twice."


def steady(tx: Tx, since: float) -> Iterator[tuple[str, float, str | None]]:
    """The service, its agreement and any warning, where there are enough cases to alert on."""
    by_service = defaultdict(list)
    for service, verdicts in _verdicts(tx, None, since):
        by_service[service].append(_good_or_bad(verdicts))
    for service, rated in by_service.items():
        by_alpha = len(_by_pair(rated)) > 1
        if len(rated) >= _STEADY_CASES and (value := _measure(rated, by_alpha)) is not None:
            yield service, value, _warning(value, len(rated), by_alpha)


def report(tx: Tx, service: str | None, since: float, now: float) -> Agreement:
    given = [verdicts for _, verdicts in _verdicts(tx, service, since)]
    rated = list(map(_good_or_bad, given))
    pairs = _by_pair(rated)
    by_alpha = len(pairs) > 1
    on_scores = {}
    for name in sorted({name for verdicts in given for verdict in verdicts.values() for name in verdict.scores}):
        scores = [{who: one.scores[name] for who, one in verdicts.items() if name in one.scores} for verdicts in given]
        if (found := _measure(scores, by_alpha)) is not None:
            on_scores[name] = found
    value = _measure(rated, by_alpha)
    return Agreement(
        pairs=len(rated),
        agreed=fmean(len(set(ratings.values())) == 1 for ratings in rated) if rated else None,
        kappa=value,
        score_kappas=on_scores,
        warning=_warning(value, len(rated), by_alpha),
        disagreements=views.summaries(tx, cases.disagreements(tx, service, since, _LISTED), now),
        measure="alpha" if by_alpha else "kappa",
        people=tuple(
            ReviewerPair(names, len(both), fmean(one == other for one, other in both), kappa(both))
            for names, both in sorted(pairs.items())
        ),
    )
