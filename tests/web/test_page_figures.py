from random import Random

import pytest
from msgspec import json

from sidecar.model.interaction import Failure
from sidecar.model.review import AuditedRate
from sidecar.sampling import records
from sidecar.web.pages import charts, render, trends, words

HOUR = 3600
NOW = 1_800_000_000 // 86_400 * 86_400 + 30


def test_highlighting_keeps_the_answer_and_marks_just_the_evidence():
    random = Random(0)
    for _ in range(500):
        answer = "".join(random.choices("a📦ب\n", k=random.randrange(30)))
        places = [(random.randrange(35), random.randrange(35)) for _ in range(random.randrange(5))]
        pieces = words.highlighted(answer, [Failure("c", "", start=start, end=end) for start, end in places], None)
        assert "".join(text for text, _ in pieces) == answer
        marks = [marked for text, marked in pieces for _ in text]
        assert marks == [any(start <= index < end for start, end in places) for index in range(len(answer))]


@pytest.mark.parametrize(("share", "text"), [(0, "0%"), (1e-5, "<0.1%"), (0.125, "12.5%"), (0.9999, ">99.9%")])
def test_a_rare_share_is_not_rounded_to_none(share, text):
    assert words.percent(share) == text


@pytest.mark.parametrize(
    ("lower", "upper", "against", "shown"),
    [(0.2, 0.9, "missed", "At least 20"), (0, 0.04, "met", "At most 4"), (0, 0.9, "undecided", "Not known yet")],
)
def test_a_rate_that_is_not_known_shows_the_bound_that_settles_its_goal(lower, upper, against, shown):
    figures = render._environment().get_template("figures.html").module
    html = figures.audited("Miss rate", AuditedRate(None, lower, upper), 0.05, against)
    assert shown in html
    assert ("Not known yet" in html) != ("the goal" in html)


def test_a_chart_breaks_where_there_is_no_data_and_needs_two_points():
    axis = charts.Axis(0, 4 * HOUR, HOUR)
    chart = charts.of_scores({0: 5, HOUR: 4, 4 * HOUR: 3}, axis, 4.5, 2 * HOUR)
    assert (chart.line, chart.baseline, chart.change) == ("M0.0 0.0L25.0 50.0M100.0 100.0", 25, 37.5)
    assert charts.of_shares({0: 0.5}, axis) is None


def count(tx, name, hours_ago, value, *labels):
    row = (name, NOW // HOUR * HOUR - hours_ago * HOUR, json.encode(labels).decode(), value)
    tx.insert("counter_hours (name, hour, labels, value)", [row])


@pytest.mark.parametrize("service", ["shop", '店 "100%"'])
def test_trends_sum_one_service_over_its_models_and_leave_out_an_earlier_judge(db, service):
    with db.write() as tx:
        records.save(tx, records.JudgeState("v2", NOW - 10 * HOUR))
        for hours_ago, name, model, weight, score in [
            (20, service, "a", 1, 1),
            (6, service, "a", 30, 5),
            (6, service, "b", 10, 1),
            (6, service + "2", "a", 99, 1),
            (0, service, "a", 10, 3),
        ]:
            count(tx, "score_weight_total", hours_ago, weight, name, model, "accuracy")
            count(tx, "score_weighted_total", hours_ago, weight * score, name, model, "accuracy")
            count(tx, "responses_total", hours_ago, weight, name, model)
        count(tx, "flagged_total", 6, 4, service)
        _, means = trends.scores(tx, service, NOW - 24 * HOUR, NOW)
        flagged, _ = trends.failures(tx, service, NOW - 12 * HOUR, NOW)
    assert [mean for _, mean in sorted(means["accuracy"].items())] == [4, 3]
    assert (flagged.count, flagged.of) == (4, 50)
    assert [dot.label for dot in flagged.chart.dots] == ["18:00 UTC: 10%", "00:00 UTC: 0%"]
