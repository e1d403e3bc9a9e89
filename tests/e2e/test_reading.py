"""What a running sidecar says of traces that it cannot read in full."""

import html
import json
import tomllib

from tests.support import captures
from tests.support.agents import Agents
from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.server import cli
from tests.support.spans import asks_for, said

Q, A, OTHER = "When does it open?", "It opens at ten, and closes at four.", "Our garden is open all day."
MAIL = "ada@example.org"


def unclear(app):
    with app.request() as request:
        with app.agent(f"desk of {MAIL}"):
            app.call(Q, A, "You know the library.")
        with app.agent("guide"):
            app.call(Q, OTHER, "You know the town.")
    return f"{request.get_span_context().trace_id:032x}"


def notices(server, part):
    return [one for one in server.http.get("/api/status").json()["notices"] if part in one["text"]]


def test_a_guess_moves_no_figure_is_shown_once_and_its_line_settles_it(serve):
    app, server = Agents(), serve()
    traces = [unclear(app) for _ in range(3)]
    server.send(app.body())
    server.wait_for("interactions_dropped_total", 3, reason="unsure")
    assert not server.metric("responses_total") and not server.metric("checks_total")
    (notice,) = notices(server, "do not show which model call")
    line = notice["fix"].split("`")[1]
    assert tomllib.loads(line) == {"prefer_spans": ["agent=desk of *"]}
    assert line in html.unescape(server.http.get("/").text) and line in server.cli("status").stdout
    page = server.http.get(f"/traces/{traces[0]}").text
    assert "This answer is a guess" in page and "Candidate" in page
    assert MAIL not in page + server.http.get(f"/api/responses/{traces[0]}").text

    server.stop()
    (server.folder / "sidecar.toml").write_text(f"[mapping]\n{line}\n")
    server.start()
    assert notices(server, "do not show which model call") == []
    trace = unclear(app)
    server.send(app.body())
    server.wait_for("responses_total", 1)
    assert server.http.get(f"/api/responses/{trace}").json()["interactions"][0]["output"] == A


def test_hints_fit_the_library_and_go_with_their_cause(serve):
    with ScriptedLLM() as llm:
        app, server = Agents(), serve(judge__model="judge", judge__base_url=llm.url)
        for body, signal, _ in captures.bodies(captures.FOLDER / "otel-openai-v2-default/chat"):
            server.send(body, signal)
        (notice,) = until(lambda: notices(server, "without their text"))
        assert notice["level"] == "warning" and "OTEL_SEMCONV_STABILITY_OPT_IN" in notice["fix"]
        for body, signal, _ in captures.bodies(captures.FOLDER / "otel-openai-v2-span/chat"):
            server.send(body, signal)
        until(lambda: notices(server, "Faithfulness is not scored"))
        assert notices(server, "without their text") == []
        for body, signal, _ in captures.bodies(captures.FOLDER / "openinference-openai/rag"):
            server.send(body, signal)
        until(lambda: not notices(server, "Faithfulness is not scored"))

        trace = unclear(app)
        server.send(app.body())
        until(lambda: notices(server, trace))
        server.http.delete(f"/api/responses/{trace}")
        assert notices(server, "do not show which model call") == []

        asked = [said("user", "Cancel it."), said("assistant", asks_for("cancel_order", mail=MAIL, order="K-12"))]
        with app.request() as request:
            app.call(Q, A, before=asked)
        trace = f"{request.get_span_context().trace_id:032x}"
        server.send(app.body())
        until(lambda: server.http.get(f"/traces/{trace}").is_success)
        page = server.http.get(f"/traces/{trace}").text
        assert "cancel_order" in page and "K-12" in page and MAIL not in page


def test_check_explains_each_trace_and_leaves_a_guess_out_of_its_table(tmp_path):
    app = Agents()
    unclear(app)
    (tmp_path / "01.traces.pb").write_bytes(app.body())
    shown = cli("check", "--explain", "01.traces.pb", cwd=tmp_path).stdout
    assert "1. agent desk of [EMAIL_1]" in shown and "QUESTION: " in shown and "ANSWER: This is a guess" in shown
    assert 'prefer_spans = ["agent=guide"]' in shown and "Left out 1." in shown and "Checked 0" in shown
    assert json.loads(cli("check", "--json", "01.traces.pb", cwd=tmp_path).stdout)["unsure"]
