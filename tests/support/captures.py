"""Folders of captured OTLP bodies, each with the facts of its requests in `expected.json`."""

import json
from pathlib import Path

from sidecar.receive.otlp import decode

FOLDER = Path(__file__).parents[1] / "fixtures" / "traces"


def scenarios(folder=FOLDER):
    return sorted(path.parent for path in folder.rglob("expected.json"))


def bodies(scenario):
    """The arguments of `decode` for each body, in order of arrival."""
    return [
        (path.read_bytes(), "logs" if ".logs." in path.name else "traces", path.suffix == ".json")
        for path in sorted(scenario.glob("[0-9]*"))
    ]


def traces(requests):
    found = {}
    for request in requests:
        for trace_id, spans in decode(*request).traces.items():
            found.setdefault(trace_id, []).extend(spans)
    return found


def expected(scenario):
    return json.loads((scenario / "expected.json").read_bytes())


def wrong_fields(got, want):
    """A fact that is not on the wire is not required, but an answer that is absent must stay so."""
    read = json.loads if want.get("output_is_json") and got.output else lambda text: text and text.strip()
    calls = want["tool_calls"] or []
    right = {
        "input": want["input"] is None or (got.input or "").strip() == want["input"].strip(),
        "output": read(got.output) == read(want["output"]),
        "error": bool(got.error) == want["error"],
        "model": not want["model"] or got.model in {want["model"], want["request_model"]} - {None},
        "finish_reason": want["finish_reason"] in (None, got.finish_reason),
        "conversation_id": want.get("conversation_id_generated")
        or want["conversation_id"] in (None, got.conversation_id),
        "contexts": want.get("contexts_source") != "retrieval_span"
        or sorted(got.contexts or ()) == sorted(want["contexts"]),
        "tool_calls": "tool_calls" in want.get("not_on_wire", ())
        or (
            [call.name for call in got.tool_calls] == [call["name"] for call in calls]
            and all(w.get("arguments") in (None, g.arguments) for g, w in zip(got.tool_calls, calls, strict=True))
        ),
    }
    return [field for field, is_right in right.items() if not is_right]
