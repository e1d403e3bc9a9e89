import gzip
import json

import pytest
from typer.testing import CliRunner

from sidecar.cli.check import app
from sidecar.model.errors import UserError
from tests.support.traces import App, encode

LOG = "question,answer\nWhen?,On Tuesday.\nWho?,It went to bob@mail.example.\nHow?,I can't help \x1b[2J[red]you.\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)


def check(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def lines(*arguments):
    return [json.loads(line) for line in check("--json", *arguments).splitlines()]


def test_the_table_has_counts_and_masked_examples():
    shown = check("log.csv")
    assert "log.csv:3: an email address that the user did not give: “[EMAIL_1]”" in shown
    assert "pii 3 1 33.3% 1" in " ".join(shown.split())
    assert "Checked 3, flagged 2 (66.7%)." in shown
    assert "[red]" in shown
    assert "\x1b" not in shown


def test_json_has_the_text_as_read_and_masked_evidence():
    good, leak, _ = lines("log.csv")
    assert (good["flagged"], good["checks"]["empty"]["status"], good["checks"]["json"]["status"]) == (
        False,
        "pass",
        "skip",
    )
    pii = leak["checks"]["pii"]
    assert leak["output"][pii["start"] : pii["end"]] == "bob@mail.example"
    assert "bob" not in pii["detail"]
    assert leak["risk"] > good["risk"]


def test_gzip_a_mapping_and_settings(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"id": 7, "bot": "Too long."}'))
    (tmp_path / "sidecar.toml").write_text("checks.max_chars = 3")
    (row,) = lines("a.jsonl.gz", "--map", "output=bot")
    assert (row["id"], row["checks"]["length"]["status"]) == ("7", "fail")


def test_a_trace_spread_over_files_is_one_interaction(tmp_path):
    shop = App()
    trace_id = shop.chat(answer="")
    for number, span in enumerate(shop.spans()):
        (tmp_path / f"{number}.traces.pb").write_bytes(encode([span]))
    (row,) = lines("0.traces.pb", "1.traces.pb")
    assert (row["trace_id"], row["service"], row["checks"]["empty"]["status"]) == (trace_id, "shop", "fail")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.csv", None, "Cannot read absent.csv"),
        ("a.csv.gz", b"plain", "Cannot read a.csv.gz"),
        ("a.traces.pb", b"\xff\xff", "a.traces.pb: "),
        ("a.json", b'{"resourceSpans": [', "a.json: "),
        ("a.jsonl", b"", "nothing to check"),
    ],
)
def test_a_bad_file_gives_one_message(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        check(name)


def test_every_row_before_a_bad_one_comes_out_in_order(tmp_path):
    rows = [json.dumps({"id": f"row-{number}", "input": "When?", "output": "On Tuesday."}) for number in range(300)]
    (tmp_path / "a.jsonl").write_text("\n".join([*rows, "{broken"]))
    result = CliRunner().invoke(app, ["--json", "a.jsonl"])
    assert "line 301" in str(result.exception)
    assert [json.loads(line)["id"] for line in result.stdout.splitlines()] == [f"row-{n}" for n in range(300)]


def test_a_stray_argument_is_reported_before_any_file_is_read():
    with pytest.raises(UserError, match="Cannot read output=answer"):
        check("log.csv", "--map", "input=nothing", "output=answer")
