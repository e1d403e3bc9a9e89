"""What goes wrong in a browser: two tabs, two people, a reload, Back and a phone."""

import json
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.e2e.test_pages import PHONE, REFUSAL, answer_with, button, fits, golden, send
from tests.support.traces import App


def test_two_tabs_and_two_people(serve, visit):
    server = serve(review__audit_share=0, review__reviewers_per_case=2)
    send(server, [REFUSAL, "On Tuesday." + "\n" * 100 + "Or later."], "responses_total")
    ana = visit(server, "/review")
    expect(ana.locator("#current")).to_contain_text(REFUSAL)
    (stale := ana.context.new_page()).goto("/review")
    expect(stale.locator("#current")).to_contain_text(REFUSAL)

    ana.bring_to_front()  # a tab behind another does not scroll
    ana.keyboard.press("n")
    ana.keyboard.type("Needless.")
    button(ana, "Bad").click()
    expect(ana.locator("#current")).to_contain_text("On Tuesday.")
    ana.wait_for_timeout(310)
    ana.keyboard.press("Enter")
    ana.keyboard.press("Space")
    ana.wait_for_function("() => scrollY > 100")
    button(stale, "Good").click()
    expect(stale.get_by_role("alert")).to_contain_text("already labelled")
    assert [(case["label"], case["notes"]) for case in golden(server)] == [("bad", "Needless.")]

    ben = visit(server, "/review", name="ben")
    expect(ben.locator("#current")).to_contain_text(REFUSAL)
    assert "Needless" not in ben.content()
    answer_with(ana, "u")
    expect(ana.get_by_role("alert")).to_contain_text("Somebody else is reviewing this case now.")
    answer_with(ben, "g")
    expect(ben.locator("#last")).to_contain_text("Needless.")
    for key in "ub":
        answer_with(ben, key)
    expect(ben.locator("#last")).to_contain_text("You said Bad")
    ben.get_by_role("link", name="Agreement between reviewers").click()
    expect(ben.locator(".figure", has_text="Same label").locator(".value")).to_have_text("0%")


def test_typed_text_the_filters_and_the_service_stay(serve, visit):
    server = serve()
    send(server, [REFUSAL], "responses_total", service="bank")
    [trace_id, _] = send(server, ["On Tuesday.", "On Monday."], "responses_total", service="shop & co")
    rows = '{"input": "Hi?", "output": "Hello.", "label": "good"}'
    server.http.post("/api/golden/import", params={"service": "planned"}, content=rows).raise_for_status()
    assert server.http.get("/?service=planned").is_success

    page = visit(server, "/answers?service=shop+%26+co", name=None)
    for words in ("tuesday", "monday"):
        page.get_by_label("Search", exact=True).fill(words)
        page.keyboard.press("Enter")
        expect(page.locator(".list mark")).to_have_text(words, ignore_case=True)
    page.go_back()
    expect(page.get_by_label("Search", exact=True)).to_have_value("tuesday")

    page.get_by_role("link", name="Where is order 0?").click()
    page.get_by_label("Reference answer").fill("On Friday.")
    button(page, "Set your name").click()
    page.get_by_label("Your name").fill("ana")
    page.keyboard.press("Enter")
    expect(page.locator(".who")).to_contain_text("ana")
    page.get_by_role("link", name="Golden set", exact=True).click()
    page.go_back()
    expect(page.get_by_label("Reference answer")).to_have_value("On Friday.")

    for name in ("Golden set", "Judge", "Slices", "Compare", "Overview", "Cases", "Review"):
        page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
        for address in page.locator("a[href^='/']:not([title='Remove this filter'], table a)").evaluate_all(
            "all => all.map(a => a.href)"
        ):
            assert parse_qs(urlsplit(address).query)["service"] == ["shop & co"], (name, address)

    # She opened one of the two before she gave her name, and it was no case then.
    for _ in range(2):
        expect(page.locator("#current form")).to_be_visible()
        answer_with(page, "g")
    [trust] = server.http.get("/api/trust", params={"service": "shop & co"}).json()["services"]
    [case] = server.http.get(f"/api/responses/{trace_id}").json()["review"]["cases"]
    [review] = server.http.get(f"/api/cases/{case['case_id']}").json()["findings"]["reviews"]
    assert (trust["audits"], trust["not_blind"], review["blind"]) == (2, 1, False)

    page.goto("/cases?service=bank")
    page.get_by_role("link", name="service: bank").click()
    expect(page.locator(".list li")).to_have_count(3)


def test_earlier_tool_calls_can_be_read_on_a_phone_and_in_a_sheet(serve, visit):
    server, app = serve(), App()
    result = json.dumps({"price": 1.5, "items": [{"name": "东京 مرحبا", "line": n} for n in range(20)]})
    call = {"type": "tool_call", "id": "1", "name": "cancel_order", "arguments": {"order": "A-17"}}
    said = [
        *({"role": role, "parts": [{"type": "text", "content": "Hm."}]} for role in ["user", "assistant"] * 128),
        {"role": "user", "parts": [{"type": "text", "content": "Cancel B-2."}]},
        {"role": "assistant", "parts": [call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": result}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "Done."}]},
        {"role": "user", "parts": [{"type": "text", "content": "Which one?"}]},
    ]
    app.chat(attributes={"gen_ai.input.messages": json.dumps(said)})
    server.send(app.body())
    server.wait_for("responses_total", 1)

    page = visit(server, "/review", viewport=PHONE | {"width": 320})
    page.get_by_text("59 more before them were not kept").click()
    turn = page.locator(".earlier", has_text="cancel_order")
    arguments, shown = turn.locator(".text").all()
    assert '"order": "A-17"' in arguments.inner_text() and '\n      "name": "东京 مرحبا",\n' in shown.inner_text()
    is_whole = "box => box.scrollHeight <= box.clientHeight"
    assert not shown.evaluate(is_whole)
    turn.get_by_text("Show all").click()
    assert shown.evaluate(is_whole) and fits(page)
    assert button(page, "Good").evaluate("one => one.offsetHeight < 50 && one.scrollWidth <= one.clientWidth")

    button(page, "Skip").click()
    expect(page.locator("#last")).to_contain_text("You skipped")
    sheet = server.http.post("/api/reviews/export", json={}).text
    assert "[59 earlier messages were not kept]" in sheet and 'cancel_order({""order"": ""A-17""})' in sheet
