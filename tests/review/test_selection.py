import time

import pytest

from sidecar.model.errors import UserError
from sidecar.model.search import SelectionResult
from sidecar.review.selection import to_golden_set, to_review
from sidecar.store import interactions
from tests.support.records import checked
from tests.support.reviewing import Office, failing


def office_with(db, *batch, **review):
    office = Office(db, **review)
    office.now = time.time()
    office.send(*batch)
    return office, [one.interaction.key for one in batch]


def test_selected_answers_come_before_the_rest_of_triage_and_are_not_folded(db):
    office, keys = office_with(db, failing(output="No."), checked(), checked(), audit_share=0)
    gone = "ab" * 16 + "-" + "cd" * 8
    assert to_review(db, office.reviewing, [*keys[1:], keys[1], gone]) == SelectionResult(added=2, gone=1)
    assert to_review(db, office.reviewing, keys[1:]) == SelectionResult(already=2)
    assert [case.output for case in office.work(limit=3)] == ["It arrives on Tuesday."] * 2 + ["No."]
    assert to_review(db, office.reviewing, keys) == SelectionResult(already=3)


def test_a_full_queue_is_reported_and_only_what_stayed_counts_as_added(sqlite):
    office, keys = office_with(sqlite, failing(), *(checked() for _ in range(3)), max_queue=2)
    assert to_review(sqlite, office.reviewing, keys[1:]) == SelectionResult(added=2, dropped=2)
    assert [case.kind for case in office.listed()] == ["picked", "picked"]
    with pytest.raises(UserError, match="At most 500"):
        to_review(sqlite, office.reviewing, [f"{number:032x}-" for number in range(501)])


def test_a_held_case_is_left_alone_and_is_counted_alike_in_both_lanes(sqlite):
    office, keys = office_with(sqlite, failing(output="No."), checked(output="Yes."), audit_share=0)
    assert {office.next(name).output for name in ("ana", "ben")} == {"No.", "Yes."}  # from triage and from the audit
    assert to_review(sqlite, office.reviewing, keys) == SelectionResult(in_review=2)
    assert to_golden_set(sqlite, office.reviewing, keys, True, "ana") == SelectionResult(in_review=2)
    assert office.golden() == []


def test_the_golden_set_takes_them_with_no_label_or_as_a_picked_review_and_keeps_earlier_reviews(db):
    office, keys = office_with(db, failing(), checked(), checked(), audit_share=0)
    office.submit(office.next(), True, notes="Mine")
    assert to_golden_set(db, office.reviewing, keys, None, None) == SelectionResult(added=2, already=1)
    assert to_golden_set(db, office.reviewing, keys, None, None) == SelectionResult(already=3)
    assert to_golden_set(db, office.reviewing, keys[:2], False, "Ana") == SelectionResult(added=1, already=1)
    found = {case.id: (case.label_word, case.source, case.notes) for case in office.golden()}
    assert [found[key] for key in keys] == [("bad", "triage", "Mine"), ("good", "picked", None), (None, "picked", None)]
    assert office.do("trust", "shop").audits == 0
    with pytest.raises(UserError, match="needs a name"):
        to_golden_set(db, office.reviewing, keys, True, None)


def test_a_case_can_be_selected_after_retention_has_removed_its_answer(sqlite):
    office, keys = office_with(sqlite, failing(), checked())
    with sqlite.write() as tx:
        interactions.prune_contents(tx, office.now + 1, 0, 10)
    assert to_golden_set(sqlite, office.reviewing, keys, True, "ana") == SelectionResult(added=1, gone=1)
