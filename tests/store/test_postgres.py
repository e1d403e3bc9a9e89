"""PostgreSQL gets a transaction's statements late and together. Results and errors must not show it."""

import random
from contextlib import closing, suppress

import psycopg
import pytest

from sidecar.store import counters, postgres_link, schema, state
from sidecar.store.database import StoreUnavailableError, Tx
from sidecar.store.postgres import Postgres
from tests.support.proxy import PostgresProxy

ADD_JOB = "INSERT INTO jobs VALUES (?, 0, 0)"


@pytest.fixture
def proxy(postgres):
    with PostgresProxy(postgres.new_database()) as running:
        yield running


@pytest.fixture
def distant(proxy):
    with closing(Postgres(proxy.url, "one")) as db:
        yield db


def jobs(db):
    with db.read() as tx:
        return [name for (name,) in tx.all("SELECT name FROM jobs ORDER BY 1")]


def test_writes_and_reads_that_were_asked_ahead_cost_no_trip(distant, proxy):
    with distant.write() as tx:
        tx.run(ADD_JOB, "a")
        for name in "xyz":
            tx.read_ahead(state.get, name, int)
        assert tx.among("SELECT name FROM jobs WHERE name IN ({})", ["a", *map(str, range(700))]) == [("a",)]
        for name in "xyz":
            state.put(tx, name, (state.get(tx, name, int) or 0) + 1)
            tx.run(ADD_JOB, name)
    assert len(proxy.transactions[-1].trips) == 2
    assert jobs(distant) == ["a", "x", "y", "z"]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_write_that_fails_late_takes_the_whole_transaction_with_it(distant, is_first):
    done = []
    with pytest.raises(psycopg.IntegrityError), distant.write() as tx:
        if not is_first:
            tx.all("SELECT 1")
        tx.after_commit.append(lambda: done.append(True))
        tx.count("traces_total")
        for name in "aab":
            tx.run(ADD_JOB, name)
    with distant.read() as tx:
        assert (counters.totals(tx), jobs(distant), done) == ([], [], [])


def test_nothing_commits_after_an_error_that_was_caught(distant):
    with pytest.raises(StoreUnavailableError, match="missing"), distant.write() as tx:
        tx.run(ADD_JOB, "a")
        with suppress(StoreUnavailableError):
            tx.all("SELECT 1 FROM missing")
        tx.run(ADD_JOB, "b")
    assert jobs(distant) == []


def test_a_first_trip_on_a_lost_connection_is_made_again_and_counts_once(distant, proxy):
    with psycopg.connect(proxy.url) as other:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        assert other.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}").fetchall()
    with distant.write() as tx:
        tx.run(ADD_JOB, "a")
    assert jobs(distant) == ["a"]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_connection_that_is_lost_within_a_trip_stores_nothing(distant, is_first):
    with pytest.raises(StoreUnavailableError), distant.write() as tx:
        if not is_first:
            tx.all("SELECT 1")
        tx.run(ADD_JOB, "a")
        tx.run("SELECT pg_terminate_backend(pg_backend_pid())")
        tx.run(ADD_JOB, "b")
    assert jobs(distant) == []


def test_more_statements_than_stay_prepared_give_their_own_results(distant, monkeypatch):
    monkeypatch.setattr(postgres_link, "_MOST_PREPARED", 5)
    with distant.read() as tx:
        for number in [*range(12)] * 9:
            assert tx.value(f"SELECT {number} + ?", 1) == number + 1
        assert tx.value("SELECT COUNT(*) FROM pg_prepared_statements") <= 6


def test_what_was_read_ahead_is_never_out_of_date(db):
    rng = random.Random(1)
    writes = [
        f"{ADD_JOB} ON CONFLICT DO NOTHING",
        "UPDATE jobs SET due_at = due_at + 1 WHERE name = ?",
        "DELETE FROM jobs WHERE name = ?",
        "WITH doomed AS (SELECT ? AS name) DELETE FROM jobs WHERE name IN (SELECT name FROM doomed)",
        "INSERT INTO tally_horizons VALUES (?, 0) ON CONFLICT DO NOTHING",
        "DELETE FROM tally_horizons WHERE name = ?",
    ]
    reads = [
        "SELECT due_at FROM jobs WHERE name = ?",
        "SELECT COUNT(*) FROM tally_horizons h WHERE name <> ? AND EXISTS (SELECT 1 FROM jobs WHERE name = h.name)",
    ]
    with db.write() as tx:
        for _ in range(600):
            name, read, step = rng.choice("ab"), rng.choice(reads), rng.random()
            if step < 0.3:
                tx.run(rng.choice(writes), name)
            elif step < 0.7:
                tx.read_ahead(Tx.all, read, name)
            else:
                assert tx.all(read, name) == tx.all(f"{read} AND 1 = 1", name)


def test_the_tables_that_a_deletion_reaches_are_those_that_the_server_knows(distant):
    with distant.read() as tx:
        keys = tx.all(
            "SELECT confrelid::regclass::text, conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"
        )
        assert not tx.all("SELECT 1 FROM pg_trigger WHERE NOT tgisinternal")
    assert len(keys) > 5
    assert set(keys) == {
        (table, other) for table in schema.tables() for other in schema.with_dependents(table) - {table}
    }


def test_a_record_is_read_as_it_was_last_put_and_only_a_commit_keeps_it(db):
    with db.write() as tx:
        tx.read_ahead(state.get, "kept", int)
        for name in ("kept", "deleted"):
            state.put(tx, name, 1)
        state.delete(tx, "deleted")
        assert (state.get(tx, "kept", int), state.get(tx, "deleted", int)) == (1, None)
    with suppress(ZeroDivisionError), db.write() as tx:
        state.put(tx, "kept", 2)
        raise ZeroDivisionError
    with pytest.raises(StoreUnavailableError), db.read() as tx:
        state.put(tx, "kept", 3)
    with db.read() as tx:
        assert (state.get(tx, "kept", int), state.get(tx, "deleted", int)) == (1, None)
