"""The golden set against the usual advice."""

import math
from collections import Counter
from collections.abc import Sequence

from sidecar.model.golden import Balance
from sidecar.store.golden import CaseCount

ADVISED_CASES = 200
ADVISED_SHARES = {"typical": 0.7, "edge": 0.2, "past_failure": 0.1}
ADVISED_BAD = 60  # with no miss in 60, the miss rate is under 5% at 95% confidence
_TOO_FEW = {
    "typical": "typical cases: review audit cases, or import everyday questions",
    "edge": "edge cases: mark the hard ones as edge, or import some",
    "past_failure": "past failures: review flagged cases",
}


def balance(groups: Sequence[CaseCount], version: str, retired: int) -> Balance:
    def by(field: str) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for group in groups:
            counts[getattr(group, field) or "none"] += group.cases
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    cases = sum(group.cases for group in groups)
    labels = dict.fromkeys(("good", "bad", "none"), 0) | by("label")
    difficulties = dict.fromkeys(ADVISED_SHARES, 0) | by("difficulty")
    expected = sum(group.cases for group in groups if group.has_expected)
    advice = []
    if cases < ADVISED_CASES:
        advice.append(f"Add {ADVISED_CASES - cases} more to reach {ADVISED_CASES} cases.")
    for difficulty, share in ADVISED_SHARES.items():
        if difficulties[difficulty] < 0.75 * share * cases:
            wanted = math.ceil((share * cases - difficulties[difficulty]) / (1 - share))
            advice.append(f"To reach {share:.0%}, add about {wanted} {_TOO_FEW[difficulty]}.")
    if labels["bad"] < ADVISED_BAD:
        advice.append(f"To test the judge well, you need {ADVISED_BAD} bad answers. The set has {labels['bad']}.")
    if expected < cases:
        advice.append(f"{cases - expected} of {cases} cases need a reference answer, or the label good.")
    return Balance(
        version=version,
        cases=cases,
        retired=retired,
        with_expected_answer=expected,
        labels=labels,
        difficulties=difficulties,
        advised_shares=ADVISED_SHARES,
        categories=by("category"),
        services=by("service"),
        sources=by("source"),
        advice=tuple(advice),
    )
