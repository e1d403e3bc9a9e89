"""Trust in the judge: how much does the evaluation itself miss?"""

from grafana_foundation_sdk.builders.dashboard import CustomVariable, Dashboard
from grafana_foundation_sdk.models.dashboard import VariableOption

from grafana import board as shared
from grafana.board import GOLDEN, JUDGE, REVIEW
from grafana.panels import SHARE, About, Panel, bad_from, band, bars, figure, good_from, lines, verdict
from grafana.promql import Queries
from sidecar.model.metrics import STAGES

q = Queries(one_service=True)
_STAGE = 'stage="$stage"'
_UNKNOWN = "Not known yet"
_NOT_CALIBRATED = "Not calibrated yet"
_MISS = "The share of bad answers that the stage passes, from the audits."
_FALSE_ALARM = "The share of good answers that the stage flags, from the audits."
_WIDE = " There is no estimate until its 95% interval is under 30 points wide."


def _interval(name: str, where: str = _STAGE) -> tuple[str, str, str]:
    return q.gauge(name, where), q.gauge(f"{name}_lower", where), q.gauge(f"{name}_upper", where)


def _estimate(title: str, description: str, name: str, where: str = _STAGE) -> Panel:
    """It has no colour, since only the whole interval can say whether a goal is met."""
    value, lower, upper = _interval(name, where)
    about = About(title, description + _WIDE, SHARE, 5, _UNKNOWN, JUDGE)
    return figure(about, {"at least": lower, "estimate": value, "at most": upper}).decimals(1)


def _glance() -> list[Panel]:
    judge_alarms = q.gauge("drift_alarm", 'signal=~"judge|miss_rate"', "signal, name")
    _, lower, upper = _interval("miss_ratio")
    goal = q.gauge("miss_goal_ratio")
    return [
        verdict(
            About(
                "Miss-rate goal", "Met or missed only when the whole 95% interval says so.", "none", 3, _UNKNOWN, JUDGE
            ),
            f"({upper} <= bool {goal}) - ({lower} > bool {goal})",
            {1: ("Met", "green"), 0: ("Too few audits", "text"), -1: ("Missed", "red")},
        ),
        _estimate("Miss rate", _MISS, "miss_ratio"),
        _estimate("False-alarm rate", _FALSE_ALARM, "false_alarm_ratio"),
        _estimate("Bad answers", "Their share of production, by the audits and not by the judge.", "bad_ratio", ""),
        figure(
            About("Audits", "Reviewed audit cases that these rates rest on.", width=3, link=REVIEW), q.gauge("audits")
        ),
        figure(
            About(
                "Judge alarms",
                "Drift alarms of the judge and of the miss rate that are on now.",
                width=3,
                empty="Not ready",
                link=JUDGE,
            ),
            f"sum({judge_alarms})",
            [(None, "green"), (1, "red")],
        ),
    ]


def _rates() -> list[Panel]:
    return [
        band(
            About(title, description + _WIDE, SHARE, 12, _UNKNOWN, JUDGE),
            *_interval(f"{name}_ratio"),
            {"Goal": q.gauge(f"{name}_goal_ratio")},
        )
        for title, description, name in (
            ("Miss rate over time", _MISS, "miss"),
            ("False-alarm rate over time", _FALSE_ALARM, "false_alarm"),
        )
    ]


def _confusion() -> list[Panel]:
    """Two rows of two: the reviewers' word down, the machine's across."""
    return [
        figure(
            About(
                title,
                f"The share of all traffic that reviewers find {reviewer} and the stage finds {machine}.",
                SHARE,
                12,
                _UNKNOWN,
                JUDGE,
            ),
            q.gauge("confusion_ratio", f'{_STAGE}, reviewer="{reviewer}", machine="{machine}"'),
            [(None, colour)],
            height=3,
        ).decimals(1)
        for title, reviewer, machine, colour in (
            ("Bad, and caught", "bad", "bad", "green"),
            ("Bad, and missed", "bad", "good", "red"),
            ("Good, but flagged", "good", "bad", "orange"),
            ("Good, and passed", "good", "good", "green"),
        )
    ]


def _calibration() -> list[Panel]:
    return [
        bars(
            About(
                "Seeded defects caught",
                "Mistakes put into good answers on purpose, and the share of each kind "
                "that the judge caught. It shows blind spots, and is not a miss rate.",
                SHARE,
                8,
                _NOT_CALIBRATED,
                JUDGE,
            ),
            {"{{kind}}": q.gauge("seeded_caught_ratio", by="kind")},
            good_from(0.5, 0.8),
        ).max(1),
        lines(
            About(
                "Bad golden cases passed",
                "The share of known bad cases that the judge passed when asked again. "
                "It moves sooner than the miss rate, but the cases are no random sample.",
                SHARE,
                8,
                _NOT_CALIBRATED,
                JUDGE,
            ),
            {"Passed": q.gauge("golden_miss_ratio")},
        ),
        figure(
            About(
                "Gap to people",
                "The mean gap between the judge's and the reviewers' scores. Over 0.5 is a warning.",
                "none",
                4,
                _NOT_CALIBRATED,
                JUDGE,
            ),
            q.gauge("calibration_gap"),
            bad_from(0.5),
            height=8,
        ).decimals(2),
        figure(
            About(
                "Reviewer agreement",
                "Cohen's kappa for two reviewers, and Krippendorff's alpha for three or more. "
                "Below 0.6, their labels are a weak measure of the judge.",
                "none",
                4,
                _UNKNOWN,
                JUDGE,
            ),
            q.gauge("reviewer_kappa"),
            good_from(0.4, 0.6),
            height=8,
        ).decimals(2),
    ]


def _work() -> list[Panel]:
    return [
        lines(
            About("Review queue", "Cases with no label yet, or that wait for another.", width=8, link=REVIEW),
            {"{{state}}": q.gauge("queue_cases", 'state!="done"', "state")},
            stacked=True,
        ),
        bars(
            About("Reviews", "Labels from reviewers in the time range.", width=8, link=REVIEW),
            {"{{outcome}}": f"round({q.total('reviews_total', by='outcome')})"},
        ),
        lines(
            About("Golden set", "Its size. The usual advice is 200 cases or more.", width=8, link=GOLDEN),
            {"Cases": q.gauge("golden_cases")},
        ),
    ]


def board() -> Dashboard:
    rows = {
        "": _glance(),
        "Over time": _rates(),
        "Confusion matrix": _confusion(),
        "Calibration and agreement": _calibration(),
        "Review work": _work(),
    }
    question = "How much does the evaluation itself miss?"
    links = [JUDGE, REVIEW, GOLDEN]
    found = shared.board("trust", "trust in the judge", question, rows, since="30d", links=links, one_service=True)
    choices = [VariableOption(stage == "pipeline", stage, stage) for stage in reversed(STAGES)]
    stage = (
        CustomVariable("stage").label("Stage").values(",".join(reversed(STAGES))).options(choices).current(choices[0])
    )
    return found.with_variable(
        stage.description("pipeline is the checks and the judge together. With no judge, pick checks.")
    )
