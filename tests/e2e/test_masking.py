"""A customer's record, from a real exporter to the judge, the reviewer's page and the exports."""

import hashlib
import json

from playwright.sync_api import expect

from tests.support.browser import chromium, visits
from tests.support.llm import ScriptedLLM
from tests.support.server import cli
from tests.support.traces import App, chat_attributes

MAIL = "ana@mail.example"
RECORD = {"密码": "Xk82mPq7z", "电话": "62580417", "profile": json.dumps({"last_name": "Müller", "dob": "1984-03-09"})}
VALUES = (MAIL, "Xk82mPq7z", "62580417", "ller", "1984-03", hashlib.sha256(MAIL.encode()).hexdigest()[:24])


def send(server):
    app = App()
    with app.tracer.start_as_current_span("POST /chat") as root:
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"}
        app.tracer.start_span("tool", attributes=tool | {"gen_ai.tool.call.result": json.dumps(RECORD)}).end()
        said = chat_attributes(f"I am {MAIL}", "I'm sorry, I can't help with that, Ms Müller.")
        app.tracer.start_span("chat", attributes=said | {"user.id": MAIL, "gen_ai.conversation.id": MAIL}).end()
    done = server.metric("responses_total") or 0
    server.send(app.body())
    server.wait_for("responses_total", done + 1)
    return server.http.get(f"/api/responses/{root.get_span_context().trace_id:032x}").text


def test_no_value_leaves_and_a_reviewer_is_told_of_theirs(serve):
    asked = []
    with ScriptedLLM(lambda request: asked.append(request.case) or request.verdict(1)) as llm:
        server = serve(judge__model="judge", judge__base_url=llm.url, judge__sample_rate=1)
        stored = send(server)
        server.wait_for("judged_total", 1)
    assert json.loads(asked[0]["tool_calls"][0]["result"]) == {
        "密码": "[SECRET_1]",
        "电话": "[PHONE_1]",
        "profile": {"last_name": "[NAME_1]", "dob": "[BIRTH_DATE_1]"},
    }
    with chromium() as browser, visits(browser) as visit:
        page = visit(server, "/review")
        expect(page.locator("#current")).to_contain_text("密码")
        page.keyboard.press("e")
        page.locator("[name=reference_answer]").fill("Ms Müller, write to refunds@shop.example")
        page.get_by_role("button", name="Bad").click()
        expect(page.locator("#message")).to_contain_text("masked: [NAME_1], [EMAIL_2]")
    exported = server.http.get("/api/golden").text
    assert json.loads(exported)["reference_answer"] == "Ms [NAME_1], write to [EMAIL_2]"
    assert [value for value in VALUES if value in f"{stored}{asked}{exported}"] == []


def test_the_key_moves_into_postgresql(postgres, serve):
    server, url = serve(), postgres.new_database()
    before = send(server)
    server.stop()
    assert cli("move-to-postgres", "--data-dir", server.data, database_url=url).returncode == 0
    server.settings["database_url"] = url
    after = send(server.start())
    assert before.partition('"user_id":"id_')[2][:24] == after.partition('"user_id":"id_')[2][:24] != ""
