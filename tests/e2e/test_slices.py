"""Tables by slice and comparisons on a real sidecar: the API, the command, and the pages in Chromium."""

import json
import subprocess
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, visits
from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.server import SIDECAR, Server, environment
from tests.support.traces import App

ODD = '<b>"Müller" & 子</b>'
REFUSAL = "I'm sorry, but I can't help with that."


def chat(app, version, tenant, answer="It arrives on Tuesday."):
    return app.chat("When?", answer, {"gen_ai.prompt.version": version, "tenant": tenant})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Prompt v2 gives poor answers to one tenant, who complains."""
    with ScriptedLLM(lambda request: request.verdict(1 if "moon" in request.case["answer"] else 5)) as llm:
        judge = {"model": "j", "base_url": llm.url, "criteria": ["accuracy"], "sample_rate": 1}
        settings = {"judge": judge | {"max_calls_per_hour": 100_000}, "mapping__slice_by": ["tenant"]}
        server = Server(tmp_path_factory.mktemp("shop"), **settings).start()
        try:
            app, other = App(), App("billing")
            for _ in range(24):
                chat(app, "v1", "acme")
                poor = chat(app, "v2", ODD, "It is on the moon.")
            chat(app, "v1", "ann@example.com", REFUSAL)
            chat(other, "v1", "acme")
            server.http.post("/api/feedback", json={"trace_id": poor, "positive": False})
            server.send(app.body() + other.body())
            server.wait_for("judged_total", 50)
            server.poor = poor
            yield server
        finally:
            server.kill()
            server.http.close()


def tenants(shop):
    rows = shop.http.get("/api/slices?service=shop&by=tenant").json()["rows"]
    return {row["slice"]["tenant"]: row for row in rows}


def test_the_table_has_the_worst_first_and_only_masked_values(shop):
    rows = tenants(shop)
    [hashed] = [name for name in rows if name.startswith("id_")]
    assert [(name, row["answers"], row["flagged_ratio"]) for name, row in rows.items()] == [
        (ODD, 24, 0),
        (hashed, 1, 1),
        ("acme", 24, 0),
    ]
    assert rows["acme"]["checked"]["refusal"] == 24
    score = rows[ODD]["scores"]["accuracy"]
    assert score["lower"] <= score["value"] == 1 < score["upper"] < 2
    assert rows[hashed]["checks"]["refusal"] == 1 and rows["acme"]["signals"]["latency"] > 0


def test_a_private_value_is_found_as_the_app_sent_it(shop):
    only = {"service": "shop", "slice.tenant": "ann@example.com"}
    assert len(shop.http.get("/api/answers", params=only).json()["answers"]) == 1
    assert shop.http.get("/api/slices", params=only | {"by": "route"}).json()["rows"][0]["answers"] == 1
    sides = {"service": "shop", "by": "tenant", "a": "acme", "b": "ann@example.com", "together": 0}
    assert shop.http.get("/api/compare", params=sides).json()["b"]["answers"] == 1


def test_a_complaint_counts_once_and_can_be_taken_back(shop):
    assert tenants(shop)[ODD]["complaints"] == 1
    for positive, complaints in ((False, 1), (True, 0), (True, 0), (False, 1)):
        shop.http.post("/api/feedback", json={"trace_id": shop.poor, "positive": positive})
        assert tenants(shop)[ODD]["complaints"] == complaints


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("slices?", "`by` takes one or two"),
        ("slices?by=tenant,route,model", "`by` takes one or two"),
        ("slices?by=colour", "no slice 'colour'"),
        ("slices?by=tenant&slice.colour=red", "no slice 'colour'"),
        ("slices?by=tenant&from=yesterday", "`from`"),
        ("slices?by=tenant&from=1h&to=2h", "later than"),
        ("slices?by=tenant&from=2999-01-01", "future"),
        ("slices?by=tenant&form=1h", "no parameter 'form'"),
        ("slices?by=tenant&limit=1.5", "whole number"),
        ("slices?by=tenant&sort=%00", "`sort`"),
        ("compare?by=tenant&a=x", "Give `by`, `a` and `b`"),
        ("compare?by=tenant&a=x&b=x", "same value"),
        ("compare?by=tenant&a=x&b=y&slice.tenant=x", "cannot be a filter"),
        ("compare?by=tenant&a=x&b=y&min_change=nan", "`min_change`"),
    ],
)
def test_a_bad_filter_gets_a_clear_400(shop, query, said):
    reply = shop.http.get(f"/api/{query}&service=shop")
    assert reply.status_code == 400 and said in reply.json()["detail"]


def test_the_command_exits_as_the_gate_does(shop):
    def run(*arguments):
        return shop.cli("compare", "--by", "prompt_version", *arguments)

    worse = run("v1", "v2", "--service", "shop")
    assert worse.returncode == 1 and worse.stdout.startswith("WORSE. B is worse than A in accuracy.")
    assert "different mix of tenant" in worse.stdout
    missing = run("v1", "v3", "--service", "shop", "--wait", "--timeout", "0.1", "--json")
    assert missing.returncode == 3 and json.loads(missing.stdout)["b"]["answers"] == 0
    unnamed = run("v1", "v2")
    assert unnamed.returncode == 2 and "billing, shop" in unnamed.stderr


def test_a_script_waits_for_the_canary_and_needs_no_judge(serve):
    server, app = serve(), App()
    command = [SIDECAR, "compare", "--by", "prompt_version", "v1", "v2", "--wait", "--timeout", "60"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--url", server.url], env=environment(), text=True, **pipes) as waiting:
        assert "No answers with prompt_version v1" in waiting.stderr.readline()
        for _ in range(60):
            chat(app, "v1", "acme", REFUSAL)
            chat(app, "v2", "acme")
        server.send(app.body())
        until(lambda: waiting.poll() is not None)
        assert waiting.returncode == 0 and waiting.stdout.read().startswith("BETTER.")


def behind(link):
    address = urlsplit(link.get_attribute("href"))
    assert address.path == "/answers"
    return {name: value for name, value in parse_qsl(address.query) if name not in ("from", "to")}


def test_the_pages_lead_from_the_overview_to_a_slice_and_a_comparison(shop):
    with chromium() as browser, visits(browser) as visit:
        page = visit(shop, "/?service=shop")
        expect(page.get_by_role("region", name="All services").locator("tr")).to_have_count(3)
        flagged = page.locator(".figure", has_text="Flagged answers").get_by_role("link", name="2%")
        assert behind(flagged) == {"service": "shop", "flagged": "1"}
        found = page.locator(".stand-outs li", has_text=ODD)
        expect(found).to_contain_text("accuracy 1.00, against 5.00 for the rest")
        poor = {"service": "shop", "slice.tenant": ODD, "criterion": "accuracy"}
        assert behind(found.get_by_role("link", name="1.00")) == poor

        found.get_by_role("link", name="By tenant").click()
        first = page.locator("tbody tr").first
        expect(first.locator("th")).to_have_text(f"{ODD} Worse")
        assert behind(first.locator("td.worse a")) == poor
        page.get_by_label("And by").select_option("prompt_version")
        page.get_by_role("button", name="Show").click()
        expect(first.locator("th")).to_contain_text(f"{ODD} · v2")

        page.goto("/compare?service=shop")
        page.get_by_role("form", name="By prompt version").get_by_role("button").click()
        expect(page.locator(".outcome")).to_contain_text("B is worse than A in accuracy.")
        expect(page.locator(".note.warning")).to_contain_text("different mix of tenant")
        expect(page.locator("section", has_text="B: v2")).to_contain_text("It is on the moon.")
        expect(page.locator("section", has_text="A: v1")).to_contain_text(REFUSAL)

        page.set_viewport_size({"width": 360, "height": 740})
        for path in (page.url, "/slices?service=shop", "/?service=shop", "/slices?slice.route=x", "/compare"):
            assert page.goto(path).ok and page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        for path, status in (("/slices?by=colour", 400), ("/compare?a=1&b=2", 400), ("/slices?service=x", 404)):
            assert page.goto(path).status == status
