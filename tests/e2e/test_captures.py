"""A running sidecar reads the captures as `sidecar check` does, in whatever order their bodies come."""

import json
import random
from pathlib import Path

from tests.support.programs import until
from tests.support.server import cli

BODIES = sorted((Path(__file__).parents[1] / "fixtures" / "traces").glob("*/*/[0-9]*"))
FIELDS = ("input", "output", "contexts", "model", "conversation_id", "finish_reason", "flagged")


def test_shuffled_and_repeated_bodies_give_the_same_interactions(serve):
    offline = [json.loads(line) for line in cli("check", "--json", *BODIES).stdout.splitlines()]
    server = serve(ingest__settle_seconds=600, masking__enabled=False, ingest__max_label_values=500)
    rng = random.Random(3)
    for path in rng.sample(BODIES + rng.sample(BODIES, 50), len(BODIES) + 50):
        _, signal, ending = path.name.split(".")
        kind = "application/json" if ending == "json" else "application/x-protobuf"
        assert server.http.post(f"/v1/{signal}", content=path.read_bytes(), headers={"Content-Type": kind}).is_success
    server.kill()
    server.settings |= {"ingest__settle_seconds": 0.1, "ingest__max_wait_seconds": 0.5}
    server.start()
    until(lambda: server.metric("pending_traces") == 0)

    assert server.metric("traces_dropped_total", reason="set_aside") == 0
    assert len(offline) > 200
    for wanted in offline:
        stored = server.http.get(f"/api/responses/{wanted['trace_id']}").json()["interactions"]
        turns = [one for one in offline if one["trace_id"] == wanted["trace_id"]]
        assert len(stored) == len(turns)
        found = stored[turns.index(wanted)]
        assert [found[name] for name in FIELDS] == [wanted[name] for name in FIELDS]
        assert [call["name"] for call in found["tool_calls"]] == [call["name"] for call in wanted["tool_calls"]]
