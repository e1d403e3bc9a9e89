import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.golden.golden_set import GoldenSet
from sidecar.model.errors import ConflictError, NotFoundError, UserError
from sidecar.model.golden import Label
from sidecar.model.review import CaseFilter
from sidecar.model.times import DAY
from sidecar.review import spreadsheet
from tests.support.records import checked
from tests.support.reviewing import Office, failing


def distinct(count):
    return [failing(f"check{n}", output=f"wrong {n}") for n in range(count)]


def test_about_half_of_what_is_served_is_audit_and_an_empty_lane_gives_way(sqlite):
    office = Office(sqlite)
    office.send(*distinct(60), *(checked() for _ in range(300)))
    flagged = ["wrong" in case.output for case in office.work()]
    assert 35 <= sum(flagged[:80]) <= 60
    assert len(flagged) == 360


def test_a_held_case_stays_with_its_reviewer_until_abandoned(db):
    office = Office(db)
    office.send(checked())
    mine = office.next("Ana")
    assert office.next(" ana ") == mine and office.next("ben") is None
    assert office.gauge("queue_cases", "shop", "in_review") == 1
    office.now += 31 * 60
    assert office.gauge("queue_cases", "shop", "waiting") == 1
    assert office.next("ben") == mine and office.next("ana") is None


def test_a_late_answer_still_counts_as_blind(sqlite):
    office = Office(sqlite)
    office.send(checked())
    case = office.next()
    office.now += DAY
    office.submit(case, bad=False)
    assert office.gauge("audits", "shop") == 1


def test_reviewers_at_once_never_get_the_same_case(db):
    office = Office(db)
    office.send(*distinct(8), *(checked() for _ in range(8)))
    with ThreadPoolExecutor(8) as pool:
        served = list(pool.map(office.next, map(str, range(16))))
    assert len({case.case_id for case in served}) == 16


def test_a_double_submit_counts_once(db):
    office = Office(db, reviewers_per_case=2)
    office.send(checked())
    case = office.next()
    first, second = (office.submit(case, bad=False, notes="Call +1 415 555 2671") for _ in range(2))
    assert first == second and second.state == "second_opinion"
    assert "2671" not in second.findings.reviews[0].answer.notes
    assert office.counter("reviews_total", "shop", "good") == 1 and len(office.golden()) == 1


def test_a_skipped_case_goes_to_someone_else_and_is_reported(db):
    office = Office(db)
    office.send(checked())
    case = office.next()
    office.do("skip", case.case_id, "ana")
    assert office.next() is None
    assert office.counter("reviews_total", "shop", "skipped") == 1 and office.do("trust", "shop").unanswered == 1
    assert office.do("summary").reviewers[0].skipped == 1
    assert any("skipped 1 of 1" in notice.text for notice in office.notices())
    assert office.work("ben") == [case] and office.do("trust", "shop").unanswered == 0


def test_undo_takes_the_answer_out_of_everything_and_gives_the_case_back(db):
    office = Office(db)
    office.send(checked(), checked())
    case = office.next()
    office.submit(case, bad=True)
    following = office.next()
    assert office.do("undo", case.case_id, "ana") == case == office.next()
    assert not office.golden() and office.gauge("audits", "shop") == 0
    assert office.next("ben") == following
    with pytest.raises(ConflictError):
        office.do("undo", case.case_id, "ana")


def test_second_thoughts_change_the_label_but_not_the_estimate(sqlite):
    office = Office(sqlite)
    office.send(checked())
    case = office.next()
    office.submit(case, bad=True)
    office.now += 3600
    with pytest.raises(ConflictError, match="too late"):
        office.do("undo", case.case_id, "ana")
    office.submit(case, bad=False)
    assert not office.golden()[0].label.bad and office.stage("checks").counts.missed == 1


def test_alone_an_apparent_miss_is_done_and_still_goes_to_a_later_colleague(db):
    office = Office(db, second_review_share=1)
    office.send(checked(output="wrong"), checked())
    assert len(office.work()) == 2 == len(office.golden())
    [miss] = office.do("trust", "shop").misses
    assert (miss.case.state, miss.confirmed, miss.stages) == ("done", False, ("checks",))
    assert office.gauge("queue_cases", "shop", "done") == 2 and office.do("case", miss.case.case_id, None).findings
    assert [case.output for case in office.work("ben")] == ["wrong"]
    assert office.do("trust", "shop").misses[0].confirmed
    assert office.do("agreement").pairs == 0


def test_in_a_team_an_apparent_miss_waits_unseen_but_not_for_ever(db):
    office = Office(db, second_review_share=0)
    office.send(checked())
    office.work("ben")
    office.send(checked(output="wrong"))
    office.work()
    assert [(entry.state, entry.bad) for entry in office.listed(label="none")] == [("second_opinion", None)]
    office.now += 91 * DAY
    office.reviewing.prune(office.now)
    assert len(office.listed(state="done", label="bad")) == 1 and office.next("ben") is None


@pytest.mark.parametrize("audit_share", [0, 1])
def test_a_flagged_answer_found_good_is_an_edge_case_from_either_lane(sqlite, audit_share):
    office = Office(sqlite, audit_share=audit_share)
    office.send(failing(output="flagged"), checked(output="passed"))
    office.work()
    found = {case.interaction.output: case.difficulty for case in office.golden()}
    assert found == {"flagged": "edge", "passed": "typical"}


def test_a_later_draw_does_not_bring_back_a_deleted_golden_case(sqlite):
    office = Office(sqlite, audit_share=0)
    office.send(failing(output="wrong"))
    office.work(limit=1)
    GoldenSet(sqlite, office.reviewing.masker).delete(office.golden()[0].id)
    assert office.next() is None and office.gauge("audits", "shop") == 1 and not office.golden()


def sheet(office, owner):
    with office.db.write() as tx:
        return [row[0] for row in spreadsheet.export(tx, office.reviewing, owner, None, 50, office.now)[1]]


def fill_in(office, reviewer, case_id, verdict):
    file = io.BytesIO(f"case_id,verdict\n{case_id},{verdict}".encode())
    with office.db.write() as tx:
        spreadsheet.apply(tx, office.reviewing, spreadsheet.read(file, "a.csv", reviewer), office.now)


def test_correcting_a_sheet_leaves_the_case_with_the_sheet_that_has_it_now(sqlite):
    office = Office(sqlite, reviewers_per_case=2)
    office.send(checked())
    [case_id] = sheet(office, "ana")
    fill_in(office, "ana", case_id, "good")
    assert sheet(office, "ben") == [case_id]
    fill_in(office, "ana", case_id, "bad")
    assert office.next("cy") is None


def test_a_sheet_with_no_name_does_not_bring_back_a_lone_reviewers_misses(sqlite):
    office = Office(sqlite)
    office.send(checked())
    [case_id] = sheet(office, None)
    fill_in(office, "ana", case_id, "bad")
    assert (sheet(office, None), sheet(office, "ben")) == ([], [case_id])


def test_a_disagreement_goes_to_a_third(db):
    office = Office(db)
    office.send(checked(output="wrong"))
    [case] = office.work()
    office.work("ben", is_bad=lambda _: False)
    assert office.gauge("queue_cases", "shop", "disputed") == 1 and not office.golden()
    assert office.stage("checks").counts.missed == 1
    assert office.next("ana") is None and office.next("ben") is None and office.next("cy") == case
    assert office.submit(case, False, "cy").findings.label.reviewers == ("ben", "cy")
    assert office.stage("checks").counts.missed == 0 and not office.golden()[0].label.bad
    assert [one.case_id for one in office.do("agreement").disagreements] == [case.case_id]


def test_a_team_gets_second_reviews_on_a_share_of_cases(sqlite):
    office = Office(sqlite, second_review_share=0.2)
    office.send(*(checked() for _ in range(151)))
    office.work("ben", limit=1)
    office.work()
    assert 15 < len(office.work("ben")) < 45


def test_kappa_with_its_warning(db):
    office = Office(db, reviewers_per_case=2)
    table = [(True, True)] * 4 + [(True, False)] + [(False, True)] * 2 + [(False, False)] * 3

    def review_twice():
        office.send(*(checked(input=str(row)) for row in range(10)))
        for side, reviewer in enumerate(("ana", "ben")):
            while case := office.next(reviewer):
                bad = table[int(case.input)][side]
                office.submit(case, bad, reviewer, scores={"accuracy": 1 if bad else 5})
        return office.do("agreement")

    found = review_twice()
    assert (found.pairs, found.agreed, len(found.disagreements)) == (10, 0.7, 3)
    assert found.kappa == found.score_kappas["accuracy"] == pytest.approx(0.4) and found.warning
    # Too few pairs to alert on.
    assert office.gauge("reviewer_kappa", "shop") is None and "kappa" not in str(office.notices())
    assert review_twice().warning in [notice.text for notice in office.notices()]
    assert office.gauge("reviewer_kappa", "shop") == pytest.approx(0.4)


def test_a_picked_review_joins_the_golden_set_and_no_estimate(db):
    office = Office(db)
    [stored] = office.send(checked())
    office.do("pick", stored.checked.interaction.trace_id, "ana", Label(True, reference_answer="On Monday."))
    assert [(case.source, case.reference_answer) for case in office.golden()] == [("picked", "On Monday.")]
    assert office.next() is None and office.gauge("audits", "shop") == 0
    # The audit drew it all the same, and owes it a blind answer.
    assert len(office.work("ben", is_bad=lambda _: True)) == 1 == office.gauge("audits", "shop")
    with pytest.raises(NotFoundError):
        office.do("pick", "b" * 32, "ana", Label(True))


def test_an_undone_pick_can_still_be_found(sqlite):
    office = Office(sqlite)
    [stored] = office.send(checked())
    view = office.do("pick", stored.checked.interaction.trace_id, "ana", Label(True))
    office.do("undo", view.case_id, "ana")
    assert not office.golden() and [(entry.kind, entry.state) for entry in office.listed()] == [("picked", "waiting")]


def test_browsing_tells_nothing_of_a_held_case_in_either_lane(db):
    office = Office(db, audit_share=0)
    office.send(failing(), checked())
    held = [office.next("ana"), office.next("ben")]
    assert not office.listed()
    for case in held:
        assert office.do("case", case.case_id, "ana").findings is None
        assert not office.do("about", case.trace_id).cases
    office.now += 3600
    assert [entry.case_id for entry in office.listed()] == [held[0].case_id]
    assert office.do("case", held[1].case_id, "cy").findings is None


def test_who_has_seen_the_findings_gives_no_blind_answer(sqlite):
    office = Office(sqlite)
    office.send(failing(output="wrong"))
    assert office.do("case", office.listed()[0].case_id, "ana").findings.flagged
    assert len(office.work()) == 1 and office.gauge("audits", "shop") == 0


def test_an_open_first_answer_is_not_shown_to_an_unnamed_visitor(sqlite):
    office = Office(sqlite, reviewers_per_case=2)
    office.send(failing())
    [case] = office.work()
    assert office.do("case", case.case_id, None).findings is None
    assert [(entry.bad, entry.lane) for entry in office.listed(label="none")] == [(None, None)]
    assert office.do("case", case.case_id, "ben").findings.reviews[0].reviewer == "ana"
    assert office.next("ben") is None and office.next("cy") == case


def test_filters_search_and_paging(db):
    office = Office(db)
    office.send(*distinct(5), failing("pii", input="Größe 100%", service="bank"))
    office.submit(office.listed(kind="check1")[0], bad=True)
    sizes = [
        len(office.listed(**wanted))
        for wanted in (
            {"service": "bank"},
            {"label": "bad"},
            {"state": "waiting"},
            {"kind": "check"},
            {"search": "GRÖSSE 0%"},
            {"search": "%"},
            {"search": "WRONG declines"},
        )
    ]
    assert sizes == [1, 1, 5, 0, 1, 1, 5]
    page = office.do("browse", CaseFilter(), offset=4, limit=4)
    assert page.total == 6 and page.cases == office.listed()[4:] and "pii" in page.kinds


@pytest.mark.parametrize(
    "details", [{"scores": {"accuracy": 6}}, {"scores": {"a": float("nan")}}, {"notes": "x" * 10_001}]
)
def test_a_bad_answer_is_refused_and_the_case_is_kept(sqlite, details):
    office = Office(sqlite)
    office.send(checked())
    case = office.next()
    with pytest.raises(UserError):
        office.submit(case, True, **details)
    assert office.next() == case
