from sidecar.service.background import Job, run_if_due
from sidecar.store.leases import Lease


def test_a_lease_has_one_holder_until_it_runs_out(db):
    one, other = Lease("work", 10), Lease("work", 10)
    with db.write() as tx:
        assert (one.take(tx, 0), other.take(tx, 5), one.renew(tx, 9), other.take(tx, 15)) == (True, False, True, False)
        assert (other.take(tx, 19), one.renew(tx, 20)) == (True, False)
        one.release(tx)
        assert one.is_held(tx, 20)
        other.release(tx)
        assert not one.is_held(tx, 20)


def test_a_lease_from_a_clock_that_was_ahead_holds_nobody_up(db):
    with db.write() as tx:
        assert Lease("work", 10).take(tx, 10**6) and Lease("work", 10).take(tx, 0)


def test_a_job_runs_once_in_its_interval_and_never_twice_at_a_time(db):
    runs = []

    def run(now):
        runs.append(now)
        run_if_due(db, job, now + 1)

    job = Job("tidy", 100, run)
    for now in (0, 50, 100):
        run_if_due(db, job, now)
    assert runs == [0, 100]
