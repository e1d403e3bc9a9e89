import csv
import io
import json
import random

import pytest

from sidecar.model.errors import UserError
from sidecar.model.interaction import Message, ToolCall
from sidecar.read import rows
from sidecar.read.cells import nested
from sidecar.read.logs import read_log
from sidecar.read.rows import read_rows

THOUGHT = {"type": "thinking", "thinking": "hm"}


def read(name, content, expect=("input", "output")):
    return list(read_rows(io.BytesIO(content if isinstance(content, bytes) else content.encode()), name, expect))


def log(name, content, **mapping):
    return [each for _, each in read_log(io.BytesIO(content.encode()), name, mapping)]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.csv", 'input,output\né,"b, c"\n', 2),
        ("a.CSV", "\ufeffInput ; OUTPUT\r\né;b, c\r\n;\r\n", 2),
        ("a.csv", 'sep=;\nChats, January\n\ninput;output;\né;"b, c";\ninput;output;\n', 5),
        ("a.csv", 'input, output\ré, "b, c"', 2),
        ("a.tsv", "input\toutput\né\tb, c\n", 2),
        ("a.jsonl", '\ufeff\r\n{"input": "é", "output": "b, c"}\r\n\r\n', 2),
        ("a.json", '[\n {"Input": "\\u00e9",\n  "output": "b, c"}\n]', 2),
        ("a.json", '{"data": [{"input": "é", "output": "b, c"}], "count": 1}', 1),
    ],
)
def test_files_as_people_save_them(name, content, line):
    assert read(name, content) == [(line, {"input": "é", "output": "b, c"})]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", "", "must end in"),
        ("a.csv", "input,output\na,b\né,c".encode("cp1252"), "line 3: this is not UTF-8"),
        ("a.csv", "input,output".encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.jsonl", b'{}\n{"a": "\xe9"}', "line 2: this is not UTF-8"),
        ("a.csv", "x,y\n1,2", "line 1: the header has none"),
        ("a.csv", "input,Input\n1,2", "two columns are named input"),
        ("a.csv", 'input,output\n"a\nb",c\nd,e,f', "line 4: the header has 2 columns and this row has 3"),
        ("a.csv", 'input,output\na,"b\nc,d\n', "line 2: broken CSV"),
        ("a.jsonl", '{}\n{"a": 1\n{}', "line 2: not valid JSON"),
        ("a.jsonl", "{}\n3", "line 2: each row must be a JSON object"),
        ("a.json", "[{},\n{}", "line 2: not valid JSON .*end of the file"),
        ("a.jsonl", '{"a":' * 200_000, "nested too deeply"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_its_line(name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


def test_a_row_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROW_CHARS", 300_000)
    with pytest.raises(UserError, match="line 1: the row is longer"):
        read("a.jsonl", '{"input": "' + "x" * 900_000)


def test_rows_survive_any_format_and_chunk_size(monkeypatch):
    rng = random.Random(3)
    for _ in range(100):
        monkeypatch.setattr(rows, "_CHUNK", rng.randrange(20, 60))
        texts = ["x" + "".join(rng.choices('a,;"\n\\ é😀\u2028{]', k=rng.randrange(40))) for _ in range(10)]
        written = [{"input": a, "output": b} for a, b in zip(texts[::2], texts[1::2], strict=True)]
        table = io.StringIO()
        csv.writer(table, delimiter=rng.choice(",;\t")).writerows([written[0], *(row.values() for row in written)])
        files = {
            "a.csv": table.getvalue(),
            "a.json": json.dumps(written, indent=1),
            "a.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in written),
        }
        for name, content in files.items():
            assert [row for _, row in read(name, content)] == written


def test_values_that_json_cannot_carry_on():
    assert read("a.jsonl", '{"input": "\\ud83d!", "output": NaN}') == [(1, {"input": "\ufffd!", "output": None})]


def test_a_cell_that_holds_json():
    assert [nested(cell) for cell in ('["a"]', " ", "[1] A source", 3)] == [["a"], " ", "[1] A source", 3]
    with pytest.raises(ValueError, match="not valid JSON"):
        nested('["a", ')


def test_usual_columns_and_cells():
    first, second = log("a.csv", "Question,Response,Context,error\nq,a,\"['x', 'y']\",FALSE\nq,,,timeout\n")
    assert (first.input, first.output, first.contexts, first.error) == ("q", "a", ("x", "y"), None)
    assert (second.span_id, second.output, second.contexts, second.error) == ("a.csv:3", "", None, "timeout")


def test_a_mapping_reaches_into_json():
    row = {"ask": "q", "response": {"choices": [{"text": "a"}]}}
    (found,) = log("a.jsonl", json.dumps(row), input="Ask", output="response.choices.0.text")
    assert (found.input, found.output) == ("q", "a")


def test_a_whole_chat_completions_reply():
    row = {"prompt": "q", "response": {"choices": [{"message": {"content": "a"}, "finish_reason": "length"}]}}
    (found,) = log("a.jsonl", json.dumps(row))
    assert (found.input, found.prompt, found.output, found.finish_reason) == ("q", None, "a", "length")


@pytest.mark.parametrize("save", [lambda value: value, json.dumps], ids=["nested", "as text"])
@pytest.mark.parametrize(
    ("reply", "finish"),
    [
        (
            {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "a"}, "finish_reason": "stop"}]},
            "stop",
        ),
        (
            {"role": "assistant", "content": [THOUGHT, {"type": "text", "text": "a"}], "stop_reason": "max_tokens"},
            "length",
        ),
        (
            {"candidates": [{"content": {"role": "model", "parts": [{"text": "a"}]}, "finishReason": "SAFETY"}]},
            "content_filter",
        ),
        ({"object": "response", "status": "completed", "output": [{"role": "assistant", "content": "a"}]}, "stop"),
        ([{"type": "reasoning", "summary": []}, {"type": "message", "role": "assistant", "content": "a"}], None),
        ([THOUGHT, {"type": "text", "text": "a"}], None),
    ],
)
def test_a_providers_whole_request_and_reply(reply, finish, save):
    request = {"model": "m", "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "q"}]}
    (found,) = log("a.jsonl", json.dumps({"input": save(request), "output": save(reply)}))
    assert (found.system_prompt, found.input, found.output, found.finish_reason) == ("s", "q", "a", finish)


@pytest.mark.parametrize("answer", ['{"role": "admin"}', '{"choices": ["a", "b"]}', '[{"type": "text"}]', '{"a": '])
def test_an_answer_that_is_json_stays_as_it_is(answer):
    assert log("a.jsonl", json.dumps({"output": answer}))[0].output == answer


def test_the_tool_calls_within_a_transcript():
    turns = [
        {"role": "user", "content": "q"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": '{"x": 1}'}}]},
        {"role": "tool", "tool_call_id": "1", "content": "Error: down"},
        {"role": "assistant", "content": "a"},
    ]
    (found,) = log("a.jsonl", json.dumps({"messages": turns}))
    assert (found.input, found.output, found.tool_calls) == ("q", "a", (ToolCall("f", {"x": 1}, "Error: down"),))


def test_a_transcript_and_its_tool_calls():
    turns = [("system", "s"), ("user", "hi"), ("assistant", "hello"), ("user", "q"), ("assistant", "a")]
    row = {
        "messages": [{"role": role, "content": content} for role, content in turns],
        "tool_calls": [{"function": {"name": "f", "arguments": '{"x": 1}'}, "result": {"y": 2}}],
    }
    (found,) = log("a.jsonl", json.dumps(row))
    assert (found.system_prompt, found.input, found.output) == ("s", "q", "a")
    assert found.history == (Message("user", "hi"), Message("assistant", "hello"))
    assert found.tool_calls == (ToolCall("f", {"x": 1}, '{"y": 2}'),)


@pytest.mark.parametrize(
    ("content", "mapping", "message"),
    [
        ("input,bot\nq,a", {}, "--map output=COLUMN; the columns are input, bot"),
        ("q,a\n1,2", {}, "line 1: the header has none .* --map"),
        ("input,output\nq,a", {"contexts": "docs"}, "no row has the column docs"),
        ("input,output\nq,a", {"answer": "output"}, "no field answer"),
        ('output,contexts\na,"[""x"", "', {}, "line 2: cannot read contexts"),
        ("output,input_tokens\na,many", {}, "line 2: cannot read input_tokens: 'many'"),
    ],
)
def test_a_log_that_cannot_be_understood(content, mapping, message):
    with pytest.raises(UserError, match=message):
        log("a.csv", content, **mapping)
