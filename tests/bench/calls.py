"""What `tests.bench.interfaces` calls: every page, route and command, some with several inputs.

A `{name}` is filled in from the store, or from the reply of an earlier call that keeps it.
"""

from typing import NamedTuple

from exporters.golden import FORMATS
from tests.bench.stores import RARE


class Call(NamedTuple):
    """One that is no GET is made only once, since it changes the store."""

    method: str
    address: str
    body: object = None  # JSON, or the name of a file's content
    keeps: tuple[str, ...] = ()  # fields of the reply


def _get(*addresses):
    return [Call("GET", address) for address in addresses]


_SEARCHES = (
    "",
    "service=shop&slice.tenant=t7",
    "slice.tenant=t150&slice.prompt_version=v2&from=5d&to=4d",
    "slice.tenant=t150&verdict=fail",
    "slice.tenant=nobody",
    "criterion=accuracy&max_score=2",
    "check=refusal",
    "signal=latency&min_signal=40",
    "feedback=negative",
    "user=u7",
    "conversation={conversation}",
    "q={trace_id}",
    "q=the",
    f"q={RARE}",
    f"q={RARE}&slice.tenant=t7",
    "q=größenwahn",
    "q=雪崩",
    "q=backorder",
    "q=qjz",  # too short for the word index
    "cases=1",
    "cases=1&q=the+zz",
    "cases=1&slice.tenant=t150",
)
_TABLES = (
    "by=release",
    "by=tenant&from=30d",
    "by=tenant,route&from=30d",
    "by=tenant&from=6h&slice.route=/r1",
    "by=tenant,route&from=7d&slice.plan=free",
)
_COMPARISONS = (
    "by=prompt_version&a=v1&b=v2",
    "by=prompt_version&a=v1&b=v2&slice.tenant=t7",
    "by=tenant&a=t1&b=t2&from=30d",
)
_ME = {"reviewer": "bench"}
_SHOP = {"service": "shop"}

REQUESTS = [
    *_get("/", "/?service=returns&days=30", "/?days=1", "/incidents/{id_}", "/judge", "/judge/teach", "/agreement"),
    *_get("/review", "/cases", "/cases/{case_id}", "/traces/{trace_id}", "/static/{name}"),
    *_get("/golden", "/golden?search=the+zz", "/golden/case?id={golden_id}"),
    *_get("/answers", "/answers?slice.tenant=t7", f"/answers?q={RARE}", "/answers?conversation={conversation}"),
    *_get(*(f"/api/answers?{search}" for search in _SEARCHES)),
    *_get(*(f"{base}/slices?service=shop&{table}" for base in ("", "/api") for table in _TABLES)),
    *_get(*(f"{base}/compare?service=shop&{sides}" for base in ("", "/api") for sides in _COMPARISONS)),
    *_get("/healthz", "/readyz", "/metrics", "/openapi.json", "/api/status", "/api/responses/{trace_id}"),
    *_get("/api/incidents", "/api/incidents/{incident_id}", "/api/alarms", "/api/drift", "/api/trust"),
    *_get("/api/cases", "/api/cases?q=the+zz", "/api/cases/{case_id}", "/api/review/queue", "/api/review/agreement"),
    *_get("/api/golden", "/api/golden/size", "/api/golden/size?unreviewed=also", "/api/golden/stats"),
    *_get("/api/golden/cases", "/api/golden/cases?search=the+zz", "/api/golden/batches"),
    *_get("/api/golden/cases/{golden_id}", "/api/golden/history/{golden_id}"),
    *_get("/api/calibration", "/api/calibration?mistakes=1", "/api/judge/examples?service=shop", "/api/judge/rubrics"),
    Call("POST", "/api/feedback", {"trace_id": "{trace_id}", "positive": False, "comment": "That was wrong."}),
    Call("POST", "/review/next", _ME),
    Call("POST", "/api/review/next", _ME, ("case_id",)),
    Call("POST", "/api/cases/{case_id}/reviews", _ME | {"bad": False}),
    Call("POST", "/api/cases/{case_id}/undo", _ME),
    Call("POST", "/api/cases/{case_id}/skip", _ME),
    Call("POST", "/api/cases", _ME | {"trace_id": "{trace_id}", "bad": True}),
    Call("POST", "/api/reviews/export", {"reviewer": "dana", "count": 200}),
    Call("POST", "/api/reviews/import", "sheet"),
    Call("POST", "/api/answers/export", {"ids": "{to_export}"}),
    Call("POST", "/api/answers/export", {"ids": "{to_export}", "format": "csv"}),
    Call("POST", "/api/answers/review", {"ids": "{to_review}"}),
    Call("POST", "/api/answers/golden", _ME | {"ids": "{to_label}", "bad": False}),
    Call("POST", "/api/golden/cases?trace_id={trace_id}&span_id={span_id}&reviewer=bench", {"label": "bad"}),
    Call("PATCH", "/api/golden/cases/{golden_id}", {"notes": "Looked at again."}),
    Call("POST", "/api/golden/history/{golden_id}?to=1"),
    Call("POST", "/api/golden/import?preview=1", "cases"),
    Call("POST", "/api/golden/bulk", {"action": "retire", "ids": "{imported}"}, ("batch",)),
    Call("POST", "/api/golden/batches/{batch}/undo"),
    Call("POST", "/api/judge/examples", _ME | {"case_id": "{golden_id}", "reason": "It rests on the sources."}),
    Call("POST", "/api/judge/try", _SHOP),
    Call("POST", "/api/judge/adopt", _ME | _SHOP),
    Call("POST", "/api/judge/back", _SHOP),
    Call("DELETE", "/api/judge/examples?service=shop&case_id={golden_id}"),
    Call("POST", "/api/calibration"),
    Call("POST", "/api/calibration/cancel"),
    Call("POST", "/api/incidents/{incident_id}/accept"),
    Call("POST", "/api/baseline/reset", {"service": "returns", "all": True}),
    Call("DELETE", "/api/golden/cases/{other_golden_id}"),
    Call("DELETE", "/api/responses/{trace_id}"),
    Call("DELETE", "/api/conversations?id={conversation}"),
    Call("DELETE", "/api/users?id=u7"),
]

# These reach the running sidecar.
CLIENT_COMMANDS = [
    "status",
    "incidents",
    "answers --slice tenant=t7 --check refusal",
    f"answers {RARE}",
    "answers --limit 1000 --format csv --output answers.csv",
    "compare v1 v2 --by prompt_version --service shop",
    "golden stats",
    *(f"golden export --format {name} --output exported" for name in FORMATS),
    "golden import more-cases.jsonl",
    "golden undo {last_batch}",
    "reviews export --reviewer eli --count 200 --output empty.csv",
    "reviews import {sheet_file}",
    "rubrics copy rubrics",
    "calibrate --last",
    "baseline reset --service handbook --all",
    "erase --trace {other_trace_id}",
]
# These open the data folder.
STORE_COMMANDS = ["serve", "backup backup.db", "move-to-postgres"]
# These need no store. The judge and the app answer at once.
FILE_COMMANDS = [
    "--help",
    "check 1.jsonl",
    "check 10000.jsonl",
    "check 10000.csv",
    "check --json 10000.jsonl",
    "check 100000.jsonl",
    "rubrics list",
    "monitoring monitoring",
    "judge try",
    "calibrate 200.jsonl",
    "gate run 200.jsonl --app app.py:answer --output run.json",
    "gate compare run.json run.json",
    "simulate --golden 200.jsonl --app app.py:answer",
    "demo --seconds 1 --port 0",
]
