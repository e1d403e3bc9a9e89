from tests.support.llm import error, in_turn
from tests.support.programs import until
from tests.support.traces import App


def test_a_wrong_model_is_explained_and_the_jobs_outlive_a_kill(serve, llm):
    llm.script = in_turn(error(404))
    server = serve(judge__model="judge", judge__base_url=llm.url, judge__api_key="sk-secret")
    app = App()
    for answer in ("On Tuesday.", "On Monday."):
        app.chat(answer=answer)
    server.send(app.body())
    server.wait_for("judge_errors_total", 1, reason="model")
    for text in (until(lambda: "judge.model" in server.log and server.log), server.http.get("/api/status").text):
        assert "no model 'judge'" in text
        assert "sk-secret" not in text
    assert "Monthly ceiling" in server.log

    server.kill()
    llm.script = lambda request: request.verdict(2 if "Monday" in request.case["answer"] else 5)
    server.start().wait_for("judged_total", 2)
    assert server.metric("score", criterion="accuracy") == 3.5
    assert server.metric("judge_calls_total") >= len(llm.requests) > 2
