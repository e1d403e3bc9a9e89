import psutil
import pytest

from sidecar.checks import custom
from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings
from tests.support.records import interaction

CHECKS = """
import os, re, time

def fine(i):
    return True

def risky(i):
    match i.output:
        case "sleep":
            time.sleep(1e6)
        case "backtrack":
            re.match("(a+)+$", "a" * 80 + "b")
        case "exit":
            os._exit(9)
    return "it looked"
"""


@pytest.fixture
def checker(tmp_path, monkeypatch):
    monkeypatch.setattr(custom, "TIMEOUT_SECONDS", 1)
    (tmp_path / "mine.py").write_text(CHECKS)
    return Checker(ChecksSettings(custom={name: f"{tmp_path}/mine.py:{name}" for name in ("risky", "fine")}))


def test_a_check_that_hangs_or_dies_is_skipped_and_then_rests(checker, monkeypatch):
    children = len(psutil.Process().children())
    batch = [interaction(output=text) for text in ("a", "sleep", "b", "backtrack", "c", "exit", "d")]
    checker.prepare(batch)
    results = [checker.run(one) for one in batch]
    assert [bool(result.raised) for result in results] == [False, True, False, True, False, True, True]
    assert all("fine" in result.passed for result in results)
    assert all(result.raised or "risky" in [failure.check for failure in result.failures] for result in results)
    assert ["left out" in notice.text for notice in checker.custom.notices()] == [True]
    assert len(psutil.Process().children()) <= children

    monkeypatch.setattr(custom, "_STRIKE_SECONDS", 0)
    assert checker.run(batch[0]).raised == ()
    assert list(checker.custom.notices()) == []
