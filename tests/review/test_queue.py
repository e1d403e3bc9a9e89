import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.golden.golden_set import GoldenSet
from sidecar.model.errors import ConflictError, NotFoundError, UserError
from sidecar.model.golden import Label
from sidecar.model.golden_history import CaseChange, revised
from sidecar.model.review import CaseFilter
from sidecar.model.times import DAY
from sidecar.review import spreadsheet
from sidecar.store import golden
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


def test_in_a_team_an_apparent_miss_waits_but_not_for_ever(db):
    office = Office(db, second_review_share=0)
    office.send(checked())
    office.work("ben")
    office.send(checked(output="wrong"))
    office.work()
    assert [(entry.state, entry.bad) for entry in office.listed(label="bad")] == [("second_opinion", True)]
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
    GoldenSet(sqlite, office.reviewing.masker).delete([office.golden()[0].id])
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


def test_a_picked_review_joins_the_golden_set_and_no_estimate(db):
    office = Office(db)
    [stored] = office.send(checked())
    office.do("pick", stored.checked.interaction.trace_id, "ana", Label(True, reference_answer="On Monday."))
    assert [(case.source, case.reference_answer) for case in office.golden()] == [("picked", "On Monday.")]
    # The audit draws it all the same, and asks for a verdict.
    case = office.next()
    assert case and office.gauge("audits", "shop") == 0
    office.do("skip", case.case_id, "ana")
    assert office.next() is None and office.golden()[0].reference_answer == "On Monday."
    assert len(office.work("ben", is_bad=lambda _: True)) == 1 == office.gauge("audits", "shop")
    with pytest.raises(NotFoundError):
        office.do("pick", "b" * 32, "ana", Label(True))


def test_an_undone_pick_can_still_be_found(sqlite):
    office = Office(sqlite)
    [stored] = office.send(checked())
    view = office.do("pick", stored.checked.interaction.trace_id, "ana", Label(True))
    office.do("undo", view.case_id, "ana")
    assert not office.golden() and [(entry.kind, entry.state) for entry in office.listed()] == [("picked", "waiting")]


def test_lists_show_held_cases_and_disputes_of_either_lane(db):
    office = Office(db, audit_share=0)
    office.send(failing(), checked(output="wrong"))
    _, audit = office.next("ben"), office.next("ana")
    assert [entry.kind for entry in office.listed(state="in_review")] == ["refusal", None]
    assert office.do("case", audit.case_id, None).findings.lane == "audit"
    office.submit(audit, True)
    office.submit(office.next("cy"), False, "cy")
    assert office.next("di") == audit
    assert [(entry.state, entry.bad) for entry in office.do("agreement").disagreements] == [("in_review", None)]


def test_an_audit_that_is_reviewed_once_has_the_source_audit(sqlite):
    office = Office(sqlite)
    office.send(checked())
    office.work()
    assert office.golden()[0].source == "audit"


def test_undo_does_not_take_a_case_from_its_next_reviewer(db):
    office = Office(db, reviewers_per_case=2)
    office.send(checked())
    [case] = office.work()
    assert office.next("ben") == case
    with pytest.raises(ConflictError, match="Somebody else"):
        office.do("undo", case.case_id, "ana")
    assert office.next("ana") is None and office.next("ben") == case and len(office.golden()) == 1


def test_a_further_answer_keeps_what_it_leaves_blank_and_a_stale_page_is_refused(sqlite):
    office = Office(sqlite)
    office.send(checked())
    case = office.next()
    office.submit(case, True, notes="Late.", reference_answer="On Monday.", scores={"accuracy": 2})
    with pytest.raises(ConflictError, match="already labelled"):
        office.do("submit", case.case_id, "ana", Label(False), again=False)
    label = office.submit(case, True, category="date").findings.label
    assert label == Label(True, ("ana",), {"accuracy": 2}, "date", "On Monday.", "Late.")


def test_filters_search_and_paging(db):
    office = Office(db)
    office.send(*distinct(5), failing("pii", input="Größe 100%", service="bank"))
    office.submit(office.listed(kind="check1")[0], bad=True, notes="word " * 1000 + "Outdated.")
    sizes = [
        len(office.listed(**wanted))
        for wanted in (
            {"service": "bank"},
            {"label": "bad"},
            {"state": "waiting"},
            {"kind": "check"},
            {"search": "GRÖSSE 0%"},
            {"search": "%"},
            {"search": "outdated"},
            {"search": "WRONG declines"},
        )
    ]
    assert sizes == [1, 1, 5, 0, 1, 1, 1, 5]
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


def test_a_review_does_not_replace_what_a_colleague_saved_while_it_was_typed(db):
    office = Office(db, reviewers_per_case=2, audit_share=0)
    office.send(failing())
    office.submit(office.next(), True)
    case = office.next("li")
    (kept,) = office.golden()
    with db.write() as tx:
        old = golden.get(tx, [kept.id])[kept.id]
        edit = CaseChange("edit", "ana", office.now + 1, given={"notes": "Hers."})
        golden.put(tx, [golden.encoded(revised(old, edit.given, edit))])
    office.now += 2
    saved = office.submit(case, True, "li", notes="His.", category="tone")
    assert "that ana saved meanwhile, “Hers.”, and not yours, “His.”" in saved.notice
    assert [(one.notes, one.category, one.label.reviewers) for one in office.golden()] == [
        ("Hers.", "tone", ("ana", "li"))
    ]
    assert saved.findings.reviews[-1].answer.notes == "His."
