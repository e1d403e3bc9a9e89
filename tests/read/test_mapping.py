import pytest

from sidecar.config import ConfigError, load_settings
from tests.support.spans import chat, only, read, request, span

Q, A = "When does it open?", "It opens at ten in the morning."
CALL = span(2, 1, 1, 2, chat(Q, A))


def test_the_apps_own_attributes_win():
    own = {"app.q": "When?", "app.a": "Ten.", "app.docs": ["Open 10-16."], "app.flow": "hours", "app.v": 4}
    settings = {"input": ["app.missing", "app.q"], "output": "app.a", "contexts": "app.docs", "route": "app.flow"}
    other = span(3, 1, 3, 4, chat("Something else?", "No."))
    got = only(request(attributes=own), CALL, other, prompt_version="app.v", **settings)
    assert (got.input, got.output, got.contexts) == ("When?", "Ten.", ("Open 10-16.",))
    assert (got.route, got.prompt_version) == ("hours", "4")


def test_an_app_with_no_model_spans_can_be_mapped():
    spans = span(1, 0, 0, 9, {"q": Q}), span(2, 1, 1, 2, {"a": A})
    assert read(*spans).skipped == "no_model_call"
    got = only(*spans, input="q", output="a")
    assert (got.input, got.output, got.partial) == (Q, A, False)


@pytest.mark.parametrize("pattern", ["polish*", "step.kind=fin*", "final=true"])
def test_spans_can_be_picked_or_excluded(pattern):
    polish = span(3, 1, 3, 6, {"step.kind": "final", "final": True}, "polish it")
    spans = request(), CALL, polish, span(4, 3, 4, 5, chat(f"Shorten: {A}", "Ten.", "You edit."))
    assert only(*spans).unsure
    assert only(*spans, exclude_spans=pattern).output == A
    assert only(*spans, answer_spans=pattern).output == "Ten."
    assert read(request(), CALL, answer_spans=pattern).skipped == "excluded"
    assert read(request(), *spans[2:], exclude_spans=pattern).skipped == "excluded"


def test_a_whole_service_can_be_excluded():
    assert read(request(), CALL, exclude_spans="service.name=desk").skipped == "excluded"


def test_slices_come_from_any_span_or_the_resource():
    got = only(request(attributes={"tier": "gold"}), CALL, slice_by=["tier", "service.name", "absent"])
    assert got.attributes == {"tier": "gold", "service.name": "desk"}


def test_settings_come_from_the_environment_as_a_name_or_a_list(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIDECAR_MAPPING__INPUT", "app.q")
    monkeypatch.setenv("SIDECAR_MAPPING__SLICE_BY", '["a", "b"]')
    mapping = load_settings().mapping
    assert (mapping.input, mapping.slice_by) == (("app.q",), ("a", "b"))
    monkeypatch.setenv("SIDECAR_MAPPING__SLICE_BY", "model")
    with pytest.raises(ConfigError, match=r"mapping\.slice_by"):
        load_settings()
