"""Three real replicas and one real PostgreSQL."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.llm import ScriptedLLM
from tests.support.load import Sender
from tests.support.postgres import PostgresServer
from tests.support.programs import until
from tests.support.server import Server, cli
from tests.support.traces import App, encode

CALLS_PER_HOUR = 100_000


@pytest.fixture
def database():
    server = PostgresServer()
    yield server
    server.remove()


def total(fleet, name, **labels):
    return sum(server.metric(name, **labels) or 0 for server in fleet)


def judge(request):
    return request.verdict(5, relevance=1 if "weather" in request.case["answer"] else 5)


def traffic(fleet, version, bad_share):
    rng = random.Random(version)

    def chat(app):
        number = rng.randrange(10**6)
        answer = "Lovely weather today." if rng.random() < bad_share else f"Order {number} is on its way."
        return app.chat(f"Where is order {number}?", answer)

    sender = Sender(fleet, chat, App(version=version), batch=5, pause=0.05)
    sender.start()
    return sender


@pytest.fixture
def fleet_of(tmp_path):
    fleet = []

    def start(url, **settings):
        fleet.extend(Server(tmp_path / str(n), database_url=url, **settings).launch() for n in range(3))
        until(lambda: all(server.is_up() for server in fleet))
        return fleet

    yield start
    for server in fleet:
        server.kill()
    assert not [server.log for server in fleet if "Traceback" in server.log]


def test_a_fleet_survives_a_kill_and_a_restart_of_its_database(database, fleet_of):
    url = database.new_database()
    with ScriptedLLM(judge) as llm:
        budget = {"judge__max_calls_per_hour": CALLS_PER_HOUR, "judge__max_tokens_per_day": 10**10}
        fleet = fleet_of(url, judge__model="judge", judge__base_url=llm.url, judge__sample_rate=1, **budget)
        sender = traffic(fleet, "1.0", bad_share=0.02)
        until(lambda: len(sender.sent) > 100)
        fleet[0].kill()
        until(lambda: len(sender.sent) > 200)
        fleet[0].start()
        database.stop()
        spooled = len(sender.sent) + 60
        until(lambda: len(sender.sent) > spooled)
        assert all(server.http.get("/readyz").is_success for server in fleet)
        database.start()
        until(lambda: total(fleet, "judged_total") > 450)
        sent = sender.finish()
        assert total(fleet, "drift_alarm") == 0

        sender = traffic(fleet, "2.0", bad_share=0.6)
        until(lambda: all(server.metric("drift_alarm", signal="score") for server in fleet))
        sent += sender.finish()
        until(lambda: total(fleet, "pending_traces") == 0)

        assert total(fleet, "responses_total") == len(sent)
        assert all(server.metric("responses_total") for server in fleet)
        with psycopg.connect(url) as connection:
            assert sorted(id_ for (id_,) in connection.execute("SELECT trace_id FROM interactions")) == sorted(sent)
        [alarm] = fleet[1].http.get("/api/alarms").json()
        assert (alarm["name"], alarm["slice"]) == ("relevance", ["release", "2.0"])

        def ask(number):
            return fleet[number % 3].http.post("/api/review/next", json={"reviewer": f"reviewer-{number}"}).json()

        with ThreadPoolExecutor(9) as pool:
            cases = list(pool.map(ask, range(18)))
        assert len({case["trace_id"] for case in cases}) == 18


def test_replicas_share_one_budget_and_count_a_resent_trace_once(postgres, fleet_of):
    with ScriptedLLM() as llm:
        settings = {"judge__sample_rate": 1, "judge__max_calls_per_hour": 12}
        fleet = fleet_of(postgres.new_database(), judge__model="judge", judge__base_url=llm.url, **settings)
        app = App()
        for number in range(30):
            trace_ids = [app.chat(f"Question {number}.{n}?") for n in range(5)]
            body = app.body()
            for server in (fleet[number % 3], fleet[(number + 1) % 3]):
                server.send(body)
            for trace_id in trace_ids:  # a complaint asks for a verdict whatever the sampler drew
                feedback = {"trace_id": trace_id, "positive": False}
                assert fleet[(number + 2) % 3].http.post("/api/feedback", json=feedback).is_success
        until(lambda: total(fleet, "interactions_dropped_total", reason="duplicate") == 150)
        assert total(fleet, "responses_total") == 150
        until(lambda: llm.requests)
        time.sleep(2)  # room for a breach to show
        assert len(llm.requests) <= 12


def test_on_sigterm_a_replica_leaves_nothing_in_its_spool(postgres, serve):
    url, app = postgres.new_database(), App()
    leaving, staying = serve(database_url=url, ingest__settle_seconds=600), serve(database_url=url)
    trace_id = app.chat()
    leaving.send(encode(app.spans()[:1]))
    assert leaving.stop() == 0
    assert not list((leaving.data / "spool").iterdir())
    assert staying.http.get(f"/api/responses/{trace_id}").json()["interactions"]


def test_a_data_folder_moves_into_postgresql_whole(postgres, serve):
    with ScriptedLLM() as llm:
        server, app = serve(judge__model="judge", judge__base_url=llm.url, judge__sample_rate=1), App()
        trace_id = app.chat(answer="I'm sorry, I can't help with that.")
        app.chat()
        body = app.body()
        server.send(body)
        server.wait_for("judged_total", 2)
        case = server.http.post("/api/review/next", json={"reviewer": "ada"}).json()
        server.http.post(f"/api/cases/{case['case_id']}/reviews", json={"reviewer": "ada", "bad": True})

        def view():
            return [server.http.get(path).text for path in ("/api/golden", f"/api/responses/{trace_id}")]

        before, url = view(), postgres.new_database()
        assert "Another sidecar" in cli("move-to-postgres", "--data-dir", server.data, database_url=url).stderr
        server.stop()
        moved = cli("move-to-postgres", "--data-dir", server.data, database_url=url)
        assert "interactions: 2 rows copied and verified" in moved.stdout, moved.stderr
        assert "already used" in cli("move-to-postgres", "--data-dir", server.data, database_url=url).stderr
        with psycopg.connect(url) as connection:  # the planner knows of them
            assert connection.execute("SELECT reltuples FROM pg_class WHERE relname = 'contents'").fetchone() == (2,)

        (server.data / "sidecar.db").unlink()
        server.settings["database_url"] = url
        server.start()
        assert view() == before
        app.chat(answer="")
        server.send(body + app.body())
        server.wait_for("judged_total", 3)
        assert server.metric("responses_total") == 3


def test_a_replica_that_starts_without_its_database_exports_no_false_zeros(database, serve):
    url, app = database.new_database(), App()
    wrong = cli("serve", "--port", 0, "--grpc-port", 0, "--data-dir", database.folder / "d", database_url=f"{url}_x")
    assert (wrong.returncode, "does not exist" in wrong.stderr) == (2, True)
    database.stop()
    server = serve(database_url=url)
    app.chat()
    assert server.send(app.body()).status_code == 200
    assert (server.metric("store_up"), server.metric("traces_total")) == (0, None)
    database.start()
    server.wait_for("responses_total", 1)
