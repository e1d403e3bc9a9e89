import pytest

from exporters.events import Events
from sidecar.model.interaction import OWN_TRAFFIC, Failure
from sidecar.model.verdict import Evaluation, Score, Verdict
from tests.support.events import events
from tests.support.monitoring import receiver

IDS = ("0a" * 16, "0b" * 8, "shop", "chatcmpl-1", 1_800_000_000.0)
CHECKED = Evaluation(*IDS, ("empty",), (Failure("refusal", "It declines."), Failure("pii", "An email.", flags=False)))
JUDGED = Evaluation(*IDS, verdict=Verdict({"accuracy": Score(2, "It is wrong.", failed=True)}, True, "v1"))


def sent(*evaluations, passed_checks=False, explanations=True):
    with receiver() as backend:
        Events(backend.url, {}, passed_checks=passed_checks, explanations=explanations).emit(evaluations)
    return events(backend)


def test_each_result_is_an_event_of_the_answering_span():
    found = sent(CHECKED, JUDGED, Evaluation(*IDS))
    assert [tuple(map(e.attributes.get, ("name", "score.value", "score.label", "explanation"))) for e in found] == [
        ("checks", 0, "fail", "refusal"),
        ("check.refusal", 0, "fail", "It declines."),
        ("check.pii", 0, "fail", "An email."),
        ("accuracy", 2, "fail", "It is wrong."),
    ]
    for event in found:
        assert (event.name, event.trace_id, event.span_id) == ("gen_ai.evaluation.result", *IDS[:2])
        assert event.resource == {"service.name": "shop", OWN_TRAFFIC: True}
        assert event.attributes["gen_ai.response.id"] == "chatcmpl-1"
    assert found[-1].attributes["llm_quality.judge.version"] == "v1"


def test_passes_can_be_added_and_explanations_left_out():
    found = sent(CHECKED, JUDGED, passed_checks=True, explanations=False)
    assert ("check.empty", 1) in [(event.attributes["name"], event.attributes["score.value"]) for event in found]
    assert not any("explanation" in event.attributes for event in found)


@pytest.mark.parametrize("path", ["/otlp", "/otlp/", "/otlp/v1/logs"])
def test_the_apps_endpoint_and_key_in_the_environment_are_not_used(path, monkeypatch):
    with receiver() as backend, receiver() as apps:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", apps.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20of-the-app,x-team=of-the-app")
        Events(backend.url + path, {"X-Key": "ours"}, passed_checks=False, explanations=True).emit([JUDGED])
    [request] = backend.accepted
    assert (request.path, request.headers["X-Key"]) == ("/otlp/v1/logs", "ours")
    assert request.headers["Content-Type"] == "application/x-protobuf"
    assert "of-the-app" not in str(request.headers) and not apps.accepted


def test_a_refusal_raises():
    with receiver(401) as backend, pytest.raises(ConnectionError):
        Events(backend.url, {}, passed_checks=False, explanations=True).emit([JUDGED])
