"""JSON is decoded where it is read, so that the checks, the judge and the pages get real characters."""

import io
import json
import random

import pytest

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings
from sidecar.golden.files import read_cases
from sidecar.model.interaction import Message, ToolCall
from sidecar.read.logs import read_log
from sidecar.read.values import decoded
from tests.support.records import interaction

RECORD = {"密码": "Xk82mPq7z", "电话": "62580417"}
READABLE = json.dumps(RECORD, ensure_ascii=False)


def result(text):
    return decoded(interaction(tool_calls=(ToolCall("f", None, text),))).tool_calls[0].result


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (json.dumps(RECORD), READABLE),
        (json.dumps(json.dumps(json.dumps(RECORD))), READABLE),
        (json.dumps({"body": json.dumps(RECORD), "n": 1}), f'{{"body": {READABLE}, "n": 1}}'),
        (r'[1.10, "a\/b \u002B \ud83d\ude00 \"q\" \n"]', r'[1.10, "a/b + 😀 \"q\" \n"]'),
        (r'{"a": "\u0000 \ud83d"}', '{"a": "\ufffd \ufffd"}'),
        (r'{"a": "m\u00fcller", "b": "cut \u00', r'{"a": "müller", "b": "cut \u00'),
        (r'{"a": "{\"not\": json}"}', r'{"a": "{\"not\": json}"}'),
        (r'Write "\u00fc" for ü', r'Write "\u00fc" for ü'),
        (r'[1] Write "\u00fc"', r'[1] Write "\u00fc"'),
    ],
)
def test_json_gets_real_characters_and_other_text_stays(written, expected):
    assert result(written) == result(expected) == expected


def test_decoding_changes_no_value():
    rng = random.Random(4)
    for _ in range(500):
        texts = ["x" + "".join(rng.choices('ü密😀"\\/\n{}[]:,u0 ', k=rng.randrange(8))) for _ in range(3)]
        value = {texts[0]: [texts[1], {"k": texts[2]}]}
        assert result(json.dumps(value)) == json.dumps(value, ensure_ascii=False)


def test_an_argument_that_holds_json_stays_a_string():
    seen = interaction(
        tool_calls=(ToolCall("f", {"body": json.dumps(RECORD)}),), history=(Message("tool", json.dumps(RECORD)),)
    )
    assert (decoded(seen).tool_calls[0].arguments, decoded(seen).history[0].content) == ({"body": READABLE}, READABLE)


def test_logs_and_golden_files_are_decoded_alike():
    text = json.dumps(RECORD)
    row = json.dumps(
        {"input": "Hi", "output": "Hello", "contexts": [text], "tool_calls": [{"name": "f", "result": text}]}
    )
    ((_, logged),), (case,) = (
        read_log(io.BytesIO(row.encode()), "a.jsonl", {}),
        read_cases(io.BytesIO(row.encode()), "a.jsonl"),
    )
    for seen in (logged, case.interaction):
        assert (seen.contexts, seen.tool_calls[0].result) == ((READABLE,), READABLE)


def test_a_contact_from_an_escaped_result_is_not_a_leak():
    seen = interaction(
        output="It is ana@müller.de.", tool_calls=(ToolCall("f", None, json.dumps({"to": "ana@müller.de"})),)
    )
    assert "pii" in Checker(ChecksSettings()).run(decoded(seen)).passed
