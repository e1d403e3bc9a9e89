import threading

import pytest

from sidecar.judge.batch import NOT_ASKED, BatchRunner
from sidecar.model.verdict import NoVerdict


def ask_all(runner, replies):
    """Each case is the reply that it gets."""
    return [result for _, result in runner.run(lambda reply: runner.ask(lambda: reply), replies)]


@pytest.mark.parametrize(("reason", "asked"), [("auth", 1), ("timeout", 5), ("unreadable", 20), ("budget", 0)])
def test_it_stops_for_what_is_no_fault_of_a_case(reason, asked):
    runner = BatchRunner(1)
    assert ask_all(runner, [NoVerdict(reason)] * 20).count(NOT_ASKED) == 20 - asked
    assert runner.out_of_budget == (reason == "budget")


def test_faults_that_do_not_come_in_a_row_stop_nothing():
    assert NOT_ASKED not in ask_all(BatchRunner(1), [*[NoVerdict("timeout")] * 4, "verdict"] * 5)


def test_cases_are_asked_side_by_side():
    runner, together = BatchRunner(3), threading.Barrier(3)
    results = runner.run(lambda case: runner.ask(lambda: together.wait(60)), range(6))
    assert sorted(result for _, result in results) == [0, 0, 1, 1, 2, 2]


def test_an_error_of_our_own_reaches_the_caller():
    with pytest.raises(IndexError):
        list(BatchRunner(2).run(lambda case: [][case], range(9)))
