import json
import random
import re
import tomllib
from pathlib import Path

import pytest

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings
from sidecar.model.errors import UserError
from sidecar.model.interaction import ToolCall
from tests.support.records import interaction

DOCS = Path(__file__).parents[2] / "docs"


def checker(**settings):
    return Checker(ChecksSettings(**settings))


def failed(checked):
    return {failure.check: failure.flags for failure in checked.failures}


def test_evidence_is_placed_in_characters():
    answer = "İ 你好 😀 oops, {{name}} and bob@mail.example"
    checked = checker(must_not_match=["oops"]).run(interaction(output=answer))
    assert {f.check: answer[f.start : f.end] for f in checked.failures} == {
        "regex": "oops",
        "template_leak": "{{name}}",
        "pii": "bob@mail.example",
    }


def test_overrides_apply_in_order_by_service_and_route():
    run = checker(
        max_chars=5,
        modes={"regex": "risk"},
        overrides=[
            {"service": "shop", "must_match": ["x"], "modes": {"length": "off"}},
            {"service": "shop", "route": "/api/*", "modes": {"regex": "flag"}, "json_schema": {"type": "array"}},
        ],
    ).run
    assert failed(run(interaction(service="other"))) == {"length": True}
    assert failed(run(interaction())) == {"regex": False}
    assert failed(run(interaction(route="/api/a", output="{}"))) == {"regex": True, "json": True}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"must_match": ["(?=a)"]}, "checks.must_match.*lookaround"),
        ({"overrides": [{"route": "/", "must_not_match": ["("]}]}, "checks.must_not_match"),
        ({"modes": {"refusals": "off"}}, "Unknown check refusals"),
        ({"json_schema": "absent.json"}, "cannot read absent.json"),
        ({"json_schema": {"type": 3}}, "checks.json_schema"),
        ({"json_schema": {"pattern": r"(a)\1"}}, "checks.json_schema"),
        ({"custom": {"mine": "nowhere.py:f"}}, "cannot load nowhere.py"),
        ({"custom": {"mine": "json:absent"}}, "no function named absent"),
        ({"custom": {"mine": "operator:add"}}, "one argument"),
        ({"custom": {"empty": "json:loads"}}, "built-in"),
    ],
)
def test_a_bad_setting_stops_the_start(settings, message):
    with pytest.raises(UserError, match=message):
        checker(**settings)


def test_a_schema_loads_no_other_document(tmp_path):
    other = tmp_path / "other.json"
    other.write_text(json.dumps({"type": "array"}))
    schema = {"$ref": other.as_uri()}
    with pytest.raises(UserError, match="only to its own parts"):
        checker(json_schema=schema)
    assert "json" in checker().run(interaction(output="{}", output_schema=schema)).passed
    assert failed(checker(json_schema=other).run(interaction(output="{}"))) == {"json": True}


@pytest.mark.parametrize("body", ["raise ValueError(i.output)", "raise SystemExit", "return 3"])
def test_a_check_that_raises_is_counted_and_skipped(tmp_path, caplog, body):
    (tmp_path / "mine.py").write_text(f"def check(i):\n    {body}\n")
    run = checker(custom={"mine": f"{tmp_path}/mine.py:check"}).run
    for _ in range(2):
        checked = run(interaction(output="Private words."))
    assert (checked.raised, checked.failures) == (("mine",), ())
    assert "empty" in checked.passed
    assert len(caplog.records) == 1
    assert "Private" not in caplog.text


def test_the_sql_example_of_the_docs(tmp_path, monkeypatch):
    section = (DOCS / "guide" / "extend.md").read_text().partition("### With a library")[2].partition("\n## ")[0]
    blocks = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", section))
    (tmp_path / "my_checks.py").write_text(blocks["python"])
    monkeypatch.chdir(tmp_path)
    run = checker(**tomllib.loads(blocks["toml"])["checks"]).run
    assert "valid_sql" in run(interaction(output="```sql\nSELECT a FROM t\n```")).passed
    assert failed(run(interaction(output="```sql\nSELECT (a FROM t\n```"))) == {"valid_sql": True}
    assert "valid_sql" not in run(interaction()).passed


@pytest.mark.parametrize(
    ("source", "faithful", "invented"),
    [
        (
            "Parcels can be returned within a month. Refunds go to the original card.",
            "You can return a parcel within a month, and the refund goes to your original card.",
            "Parcels can be returned, and premium members collect bonus vouchers at partner kiosks.",
        ),
        (
            "包裹可以在一个月内退回，退款将退回原银行卡。",
            "您可以在一个月内退回包裹。",
            "高级会员能在合作门店领取额外的优惠券。",
        ),
        ("Посылку можно вернуть в течение месяца.", "Посылку можно вернуть.", "Участники клуба получают купоны."),
    ],
)
def test_risk_ranks_faithful_below_invented_below_flagged(source, faithful, invented):
    risks = [
        checker().run(interaction(input=None, output=a, contexts=(source,))).risk for a in (faithful, invented, "")
    ]
    assert 0 < risks[0] < risks[1] < 0.8 <= risks[2] <= 1


def test_no_text_makes_a_check_raise():
    pieces = [
        *"ab 1٣３.,:%\n\"'`{}[]<>\\İ好の\0\ud800",
        "http://",
        "I can't help",
        "9" * 400,
        " million",
        "{{x}}",
        " the ",
    ]
    rng, run = random.Random(1), checker().run
    for _ in range(1500):
        a, b, c = ("".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(3))
        calls = (ToolCall("f", None, c),)
        checked = run(interaction(input=a, output=b, contexts=(c,), system_prompt=a, tool_calls=calls))
        assert not checked.raised, (a, b, c)
        assert 0 <= checked.risk <= 1
        assert all(f.start is None or 0 <= f.start < f.end <= len(b) for f in checked.failures)
