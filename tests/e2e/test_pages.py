"""The pages, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.traces import App

PAGES = ("/", "/answers", "/review", "/cases", "/golden", "/judge", "/agreement")
PHONE = {"width": 360, "height": 740}
REFUSAL = "I'm sorry, but I can't help with that."


@pytest.fixture
def judged(serve):
    """Starts a sidecar whose judge fails any answer about the moon."""

    def script(request):
        return request.verdict(1, "the moon") if "moon" in request.case["answer"] else request.verdict(5)

    with ScriptedLLM(script) as llm:
        judge = {"model": "judge", "base_url": llm.url, "criteria": ["accuracy"], "sample_rate": 1}
        yield lambda **settings: serve(judge=judge | {"max_calls_per_hour": 100_000}, **settings)


def send(server, answers, counted="judged_total", question="Where is order {}?", **app):
    sender, before = App(**app), server.metric(counted) or 0
    trace_ids = [sender.chat(question.format(number % 12), answer) for number, answer in enumerate(answers)]
    server.send(sender.body())
    server.wait_for(counted, before + len(answers))
    return trace_ids


def review_all(server, reviewer, is_bad):
    while (reply := server.http.post("/api/review/next", json={"reviewer": reviewer})).status_code == 200:
        answer = {"reviewer": reviewer, "bad": is_bad(reply.json()["output"])}
        server.http.post(f"/api/cases/{reply.json()['case_id']}/reviews", json=answer).raise_for_status()


def golden(server, **query):
    return server.http.get("/api/golden/cases", params=query).json()["cases"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def answer_with(page, key):
    """Like a person, who needs longer for a case than a double press takes."""
    page.wait_for_timeout(310)
    page.keyboard.press(key)
    expect(page.locator("#current")).not_to_have_attribute("aria-busy", "true")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_new_sidecar_says_how_to_connect_and_then_turns_into_the_overview(serve, visit):
    server = serve(server__reviewer_token="open-sesame")
    page = visit(server, "/", viewport=PHONE, http_credentials={"username": "", "password": "open-sesame"})
    for path in reversed(PAGES):
        assert page.goto(path).ok and fits(page), path
    expect(page.locator("main")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={server.url}")

    send(server, ["On Tuesday.", "On Monday.", "On Friday.", REFUSAL], "responses_total")
    expect(page.locator(".figure", has_text="Flagged answers")).to_contain_text("25% 1 of 4")
    expect(page.locator(".meters li", has_text="Sampled")).to_contain_text("4 no judge No judge is named")

    for path, status in (
        ("/nowhere", 404),
        ("/traces/" + "ab" * 16, 404),
        ("/traces/x", 400),
        ("/cases/c0", 404),
        ("/?days=x", 400),
    ):
        assert page.goto(path).status == status
        expect(page.get_by_role("link", name="Go to the overview")).to_be_visible()
    stranger = visit(server, "/review", http_credentials={"username": "", "password": "wrong"})
    expect(stranger.get_by_role("heading", level=1)).to_have_text("The password is missing or wrong")
    assert server.http.get("/nowhere", auth=("", "open-sesame")).json() == {"detail": "Not Found"}


def test_a_review_by_keyboard_shows_the_evidence_afterwards_and_can_be_undone(judged, visit):
    server = judged(review__audit_share=0)
    send(server, ["📦📦 It is on the moon.", "On Tuesday."])
    page = visit(server, "/review", name=None)
    page.get_by_label("Your name").fill("Zoë")
    page.keyboard.press("Enter")
    case = page.locator("#current")
    expect(case.locator(".answer")).to_contain_text("It is on the moon.")
    assert not re.search("Scripted|triage|audit|<mark", page.content())

    page.keyboard.press("n")
    page.keyboard.type("bogus; goes nowhere")  # these letters are keys too
    page.get_by_label("Accuracy").select_option("2")
    page.get_by_label("Failure category").fill("wrong fact")
    page.keyboard.press("Enter")
    expect(case).to_be_focused()
    page.get_by_label("Reference answer").fill("It arrives on Monday.")
    page.keyboard.press("Escape")
    answer_with(page, "b")
    expect(page.locator("#last mark")).to_have_text("the moon")
    expect(page.locator("#last")).to_contain_text(re.compile("You said Bad.*Failed.*Scripted", re.DOTALL))
    expect(case.locator(".answer")).to_contain_text("On Tuesday.")
    [kept] = golden(server)
    assert (kept["label"], kept["reviewers"], kept["scores"]) == ("bad", ["zoë"], {"accuracy": 2})
    assert (kept["notes"], kept["category"]) == ("bogus; goes nowhere", "wrong fact")
    assert kept["reference_answer"] == "It arrives on Monday."

    page.reload()
    expect(page.locator("#last mark")).to_have_text("the moon")
    answer_with(page, "u")
    expect(page.get_by_label("Notes")).to_have_value("bogus; goes nowhere")
    assert golden(server) == []
    answer_with(page, "s")
    answer_with(page, "g")
    expect(case).to_contain_text("Nothing is waiting for you")
    expect(page.locator("#progress")).to_have_text("1 reviewed, 1 skipped")
    assert [(kept["label"], kept["reference_answer"]) for kept in golden(server)] == [("good", None)]


def test_both_lanes_look_alike_and_a_double_click_answers_one_case(judged, visit):
    server = judged(review__audit_share=0)
    send(server, ["It is on the moon.", "It is on the road."])
    assert server.http.get("/api/cases").json()["total"] == 1  # in triage, so the other can only come as an audit
    page = visit(server, "/review")
    looks = []
    for count in (1, 2):
        expect(page.locator("#current form")).to_be_visible()
        looks.append(
            re.sub(r'moon|road|order \d|(data-case|data-draft|datetime|title)="[^"]*"', "", page.inner_html("#current"))
        )
        page.wait_for_timeout(310)
        button(page, "Good").dblclick()
        expect(page.locator("#progress")).to_have_text(f"{count} reviewed")
        assert len(golden(server)) == count
    assert looks[0] == looks[1]


def test_nothing_typed_is_lost_when_the_sidecar_or_the_case_goes_away(serve, visit):
    server = serve(review__audit_share=0)
    [first, _] = send(server, [REFUSAL, "On Tuesday."], "responses_total")
    page = visit(server, "/review")
    expect(page.locator(".answer")).to_contain_text(REFUSAL)
    page.keyboard.press("n")
    page.keyboard.type("half a thought")
    server.kill()
    button(page, "Bad").click()
    expect(page.get_by_role("alert")).to_contain_text("Not saved. The sidecar does not answer.")

    server.start()
    page.reload()
    expect(page.get_by_label("Notes")).to_have_value("half a thought")
    server.http.delete(f"/api/responses/{first}").raise_for_status()
    button(page, "Bad").click()
    expect(page.get_by_role("alert")).to_contain_text("There is no such case.")
    expect(page.get_by_label("Notes")).to_have_value("half a thought")
    button(page, "Skip").click()
    expect(page.locator(".answer")).to_contain_text("On Tuesday.")


def test_traced_text_stays_text_and_fits_a_phone(judged, visit):
    server = judged()
    markup = (
        '</textarea>"><img src=/pixel><script>document.title=1</script><a href=/away>link</a> ![](/pixel) {{ 7*7 }}'
    )
    answer = f"{markup} the moon\nمرحبا بالعالم\n{'你好' * 200}\n{'👩‍👩‍👧' * 50}{'w' * 3000}"
    [trace_id] = send(server, [answer], question=markup.replace("{", "{{").replace("}", "}}"), service=markup[:34])
    page = visit(server, "/review", viewport=PHONE, color_scheme="dark")

    def is_harmless():
        return fits(page) and page.locator("main :is(img, script, a[href='/away'])").count() == 0

    expect(page.locator(".answer .text")).to_have_text(answer)
    assert page.get_by_label("Reference answer").input_value() == answer
    assert is_harmless()
    answer_with(page, "b")
    expect(page.locator("#last mark", has_text="the moon")).to_be_visible()
    assert is_harmless()
    for path in (*PAGES, f"/traces/{trace_id}", f"/golden/case?id={golden(server)[0]['id']}"):
        assert page.goto(path).ok and is_harmless(), path
        unlabelled = "[...document.querySelectorAll('input:not([type=hidden]), select, textarea')]"
        assert page.evaluate(f"{unlabelled}.filter(field => !field.labels.length).length") == 0, path


def test_browsing_shows_the_findings_and_a_picked_case_joins_the_golden_set(judged, visit):
    server = judged()
    [_, plain, _] = send(server, ["It is on the moon.", "On Tuesday.", REFUSAL])
    page = visit(server, "/cases?service=shop&q=moon")
    expect(page.locator(".list li")).to_have_count(1)
    expect(page.locator(".list li")).to_contain_text("Scripted")
    page.get_by_role("link", name="Where is order 0?").click()
    expect(page.locator(".answer")).to_contain_text("moon")
    expect(page.locator("mark")).to_have_text("the moon")

    button(page, "Add as bad").click()
    expect(page.locator("#message")).to_have_text("Saved. The case is in the golden set.")
    page.goto(f"/traces/{plain}")
    button(page, "Add as good").click()
    expect(page.get_by_role("heading", name="In the golden set")).to_be_visible()
    assert {(case["label"], case["source"]) for case in golden(server)} == {("bad", "picked"), ("good", "picked")}
    button(page, "Undo my review").click()
    expect(page.locator("#message")).to_have_text("Your review is taken back.")
    assert len(golden(server)) == 1


def test_the_judge_page_leads_with_misses(judged, visit):
    server = judged(review__reviewers_per_case=2, calibration__every_hours=0)
    send(server, ["It is on Mars.", *["It is on the moon."] * 3, *["It takes 3 days. It is not late."] * 6])
    review_all(server, "ana", lambda answer: "It is on" in answer)
    page = visit(server, "/judge?service=shop")
    expect(page.locator(".figure").first).to_contain_text("Miss rate")
    expect(page.locator(".figure").nth(1)).to_contain_text("False alarms")
    expect(page.locator(".figure").first).to_contain_text("No interval yet")
    page.locator(".list li", has_text="It is on Mars.").get_by_role("link").first.click()
    expect(page.locator(".answer")).to_contain_text("It is on Mars.")

    other = visit(server, "/judge", name="ben")
    expect(other.locator(".list li", has_text="It is on Mars.")).to_be_visible()

    review_all(server, "ben", lambda answer: "Mars" in answer)
    other.goto("/agreement")
    expect(other.locator(".note.warning")).to_contain_text("below 0.6")
    expect(other.locator(".list li")).to_have_count(3)

    review_all(server, "chen", lambda answer: True)
    page.goto("/judge")
    button(page, "Run calibration").click()
    expect(page.locator(".figure", has_text="Bad cases missed")).to_contain_text("25% 1 of 4 bad cases")
    expect(page.locator("#golden-misses li")).to_contain_text(re.compile("It is on Mars.*5 of 5.*Scripted", re.DOTALL))
    expect(page.get_by_role("img", name="ROC curve")).to_be_visible()
    expect(page.locator(".meters li", has_text="Changed number")).to_contain_text("100%")


def test_an_open_overview_shows_a_new_incident_whose_page_explains_it_and_accepts_it_once(judged, visit):
    server = judged()
    send(server, ["It arrives on Tuesday."] * 150)
    until(lambda: server.metric("drift_armed", signal="judge") == 1)
    page = visit(server, "/")
    expect(page.locator("main")).to_contain_text(re.compile("No incident is open.*miss rate is not known", re.DOTALL))
    send(server, ["It is on the <b>moon</b>."] * 30, version="1.1.0")
    until(lambda: [one["kind"] for one in server.http.get("/api/incidents").json()] == ["answers"])
    refresh = "document.dispatchEvent(new Event('visibilitychange'))"
    page.evaluate(refresh)
    expect(page.locator(".incident")).to_contain_text(re.compile("got worse.*1.1.0.*accuracy score went", re.DOTALL))
    old_tab = visit(server, "/")
    page.get_by_role("link", name="See the evidence").click()
    expect(page.locator(".columns").first).to_contain_text(re.compile("Tuesday.*<b>moon</b>", re.DOTALL))

    for tab, reply in ((page, "is accepted"), (old_tab, "has ended")):
        tab.once("dialog", lambda dialog: dialog.accept())
        button(tab, "Accept the new level").click()
        expect(tab.get_by_role("status")).to_contain_text(reply)
        expect(tab.locator("main")).to_contain_text("Accepted")
    assert server.metric("drift_alarm") == 0
    server.kill()
    page.evaluate(refresh)
    expect(page.get_by_role("alert")).to_contain_text("does not answer. This page is from")


def test_pages_and_verdicts_wait_out_a_database_that_is_away(serve, visit, postgres):
    server = serve(database_url=postgres.new_database())
    send(server, [REFUSAL], "responses_total")
    for path in PAGES:
        assert server.http.get(path).is_success, path
    page = visit(server, "/review")
    expect(page.locator(".answer")).to_be_visible()
    postgres.stop()
    try:
        button(page, "Bad").click()
        expect(page.get_by_role("alert")).to_contain_text("Not saved. The store is not available")
        expect(visit(server, "/").locator("h1")).to_have_text("The store is not available")
    finally:
        postgres.start()
    until(lambda: server.http.get("/api/review/queue").is_success)
    button(page, "Bad").click()
    expect(page.locator("#last")).to_contain_text("Refusal")
