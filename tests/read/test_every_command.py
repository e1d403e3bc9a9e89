"""The same rows mean the same to `check`, golden import, `calibrate` and the gate."""

import csv
import io
import json

import pytest

from sidecar.golden.files import read_cases
from sidecar.model.errors import UserError
from sidecar.model.interaction import Message, ToolCall
from sidecar.read.logs import read_log
from sidecar.read.replies import read_reply
from tests.support.llm import ScriptedLLM
from tests.support.server import cli

ANSWER = "It ships on Tuesday."
REPLIES = {
    "chat": {"choices": [{"message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}]},
    "responses": {
        "object": "response",
        "status": "completed",
        "error": None,
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}],
    },
    "anthropic": {"role": "assistant", "content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn"},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": ANSWER}]}, "finishReason": "STOP"}]},
    "bedrock": {"output": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}, "stopReason": "end_turn"},
}
EARLIER = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": "Which order?"}]
REQUESTS = [
    {"system": "Be brief.", "messages": EARLIER[:1]},
    {"model": "m", "instructions": "Be brief.", "input": "When?"},
    {
        "inputBodyJson": {
            "system": [{"text": "Be brief."}],
            "messages": [{"role": "user", "content": [{"text": "When?"}]}],
        }
    },
    {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "When?"}]}],
    },
]
STEPS = [
    {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": '{"id": 7}'}}]},
    {"role": "tool", "content": "Found."},
    {"role": "assistant", "content": ANSWER},
]
BIG = 12345678901234567890123
ROWS = [
    *(({"output": reply}, {"output": ANSWER, "finish_reason": "stop"}) for reply in REPLIES.values()),
    *(({"error": word}, {"error": None}) for word in ("False", "NULL", "0", False, "FALSCH", "f")),
    ({"latency_seconds": "1,5", "input_tokens": "1.200"}, {"latency_seconds": 1.5, "input_tokens": 1200}),
    ({"retrieval_context": "Ships daily.|Free returns."}, {"contexts": ("Ships daily.", "Free returns.")}),
    ({"contexts": "a | b"}, {"contexts": ("a | b",)}),
    ({"contexts": str(["It's free.", "Ships daily."])}, {"contexts": ("It's free.", "Ships daily.")}),
    ({"tool_calls": [{"name": "find", "args": {"id": BIG}}]}, {"tool_calls": (ToolCall("find", {"id": str(BIG)}),)}),
    ({"attributes": {"tenant": "acme", "tier": 2}}, {"attributes": {"tenant": "acme", "tier": "2"}}),
    ({"output": {"status_code": 200, "body": REPLIES["chat"]}}, {"output": ANSWER}),
    ({"output": STEPS}, {"output": ANSWER, "tool_calls": (ToolCall("find", {"id": 7}, "Found."),)}),
    *(({"input": request}, {"input": "When?", "system_prompt": "Be brief."}) for request in REQUESTS),
    ({"history": EARLIER}, {"output": ANSWER, "history": tuple(Message(**turn) for turn in EARLIER)}),
    (
        {"input": [{"role": "system", "content": "Be brief."}, *EARLIER, {"role": "user", "content": "Mine."}]},
        {"input": "Mine.", "system_prompt": "Be brief.", "history": tuple(Message(**turn) for turn in EARLIER)},
    ),
]


def as_csv(rows, delimiter=";"):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), delimiter=delimiter)
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()} for row in rows)
    return text.getvalue().encode()


def both(content, name):
    logged = [interaction for _, interaction in read_log(io.BytesIO(content), name, {})]
    return logged + [case.interaction for case in read_cases(io.BytesIO(content), name)]


@pytest.mark.parametrize(("cells", "expected"), ROWS)
def test_a_row_is_read_alike_from_a_log_a_golden_file_and_a_reply(cells, expected):
    row = {"input": "When?", "output": ANSWER} | cells
    found = [*both(json.dumps(row).encode(), "a.jsonl"), *both(as_csv([row]), "a.csv"), read_reply(row, {}).said]
    assert [{name: getattr(one, name) for name in expected} for one in found] == [expected] * 5


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            {"output": {"error": {"message": "Slow down.", "type": "rate_limit"}}},
            {"output": None, "error": "Slow down."},
        ),
        ({"output": {"promptFeedback": {"blockReason": "SAFETY"}}}, {"output": "", "finish_reason": "content_filter"}),
        ({"output": {"error": {"message": "No such order."}}}, {"error": None}),
        ({"output": "a", "metadata": {"model": "m", "input": "Not this."}}, {"model": "m", "input": "When?"}),
    ],
)
def test_failures_and_metadata_are_read_alike(cells, expected):
    found = both(json.dumps({"input": "When?"} | cells).encode(), "a.jsonl")
    assert [{name: getattr(one, name) for name in expected} for one in found] == [expected] * 2


def test_a_data_frame_in_one_object_is_refused_with_the_way_to_save_it():
    with pytest.raises(UserError, match='orient="records"'):
        both(b'{"input": {"0": "When?"}, "output": {"0": "Soon."}}', "a.json")


@pytest.mark.parametrize("provider", REPLIES)
def test_an_app_may_return_the_providers_reply_as_it_is(provider):
    assert read_reply(REPLIES[provider], {}).said.output == ANSWER


@pytest.mark.parametrize(
    "extra", ["Total,,3.5", "Grand total:,,=SUM(C2:C3)", "合计,,1200", "Gesamtergebnis,,4", ",,30"]
)
def test_rows_of_units_and_totals_are_passed_over_with_a_note(extra, caplog):
    content = f"input,output,latency_ms\n,,(ms)\nTotal,It is 4.,2\n{extra}\n".encode()
    assert [one.output for one in both(content, "a.csv")] == ["It is 4."] * 2
    assert "line 2: passed over as a row of units" in caplog.text and "line 4" in caplog.text


def test_a_comma_before_three_digits_needs_a_file_with_decimal_commas():
    rows = [{"input": "When?", "output": ANSWER, "latency_seconds": "1,250"}]
    assert [one.latency_seconds for one in both(as_csv(rows), "a.csv")] == [1.25] * 2
    with pytest.raises(UserError, match=r"line 2.*latency_seconds.*1,250"):
        both(as_csv(rows, ","), "a.csv")


def test_every_command_takes_the_same_file(serve, tmp_path):
    rows = [
        {"id": f"r{number}", "input": "When?", "output": ANSWER, "label": "good"} | cells
        for number, (cells, _) in enumerate(ROWS)
    ]
    for row in rows:  # in a file with DeepEval's column, all contexts would be in that
        row.pop("contexts", None)
    file = tmp_path / "rows.csv"
    file.write_bytes(as_csv(rows) + b"Total\r\n")
    (tmp_path / "app.py").write_text(f"def answer(question, history):\n    return {REPLIES['gemini']!r}\n")

    checked = cli("check", file, "--json")
    assert [json.loads(line)["output"] for line in checked.stdout.splitlines()] == [ANSWER] * len(rows)
    assert "row of totals" in checked.stderr

    server = serve()
    assert "row of totals" in server.cli("golden", "import", file).stdout
    assert [case["output"] for case in server.http.get("/api/golden/cases").json()["cases"]] == [ANSWER] * len(rows)

    with ScriptedLLM() as llm:
        settings = {"judge__model": "judge", "judge__base_url": llm.url, "calibration__defects_per_kind": 0}
        assert json.loads(cli("calibrate", file, "--json", **settings).stdout)["judged"] == len(rows)
        gate = cli("gate", "run", file, "--app", "app.py:answer", "--json", cwd=tmp_path, **settings)
        assert json.loads(gate.stdout)["summary"]["passed"] == len(rows)
        assert {request.case["answer"] for request in llm.requests} == {ANSWER}
