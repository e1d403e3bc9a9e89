import io

import pytest
from msgspec.structs import replace

from exporters.golden import FORMATS
from sidecar.config.checks import MaskingSettings
from sidecar.golden.files import content_version, read_cases
from sidecar.golden.golden_set import GoldenSet, unreviewed_case
from sidecar.masking.masker import Masker
from sidecar.model.errors import ConflictError, NotFoundError, UserError
from sidecar.model.golden import Label, Selection
from sidecar.model.interaction import Checked, Failure, ToolCall
from sidecar.review.to_golden import accept, withdraw
from sidecar.store import erasure, golden
from tests.support.golden import jsonl, varied_cases
from tests.support.records import interaction

NOW = 1_800_000_000.5


class Set(GoldenSet):
    def __init__(self, db):
        super().__init__(db, Masker(MaskingSettings()))
        self.db = db

    def cases(self, **selection):
        with self.db.read() as tx:
            return golden.select(tx, Selection(**selection))

    def accept(self, seen, suspected=False, now=NOW, **label):
        with self.db.write() as tx:
            accept(tx, seen, Label(**{"bad": False} | label), "audit", now, suspected=suspected)

    def withdraw(self, seen):
        with self.db.write() as tx:
            withdraw(tx, seen.key)

    def add(self, *rows, **options):
        return self.import_file(jsonl(*rows), "cases.jsonl", NOW, **options)

    def load(self, name, data):
        return self.import_file(io.BytesIO(data), FORMATS[name].file_name, NOW + 99)


@pytest.fixture
def kept(sqlite):
    return Set(sqlite)


def test_a_review_becomes_a_case_and_an_undo_takes_it_out(db):
    kept, seen = (
        Set(db),
        interaction(tool_calls=(ToolCall("find", {"a": 1}, error=True), ToolCall("find", {"a": 2}, "ok"))),
    )
    kept.accept(seen, suspected=True)
    (good,) = kept.cases()
    assert (good.id, good.difficulty, good.expected_tools) == (seen.key, "edge", (ToolCall("find", {"a": 2}),))
    kept.accept(seen, now=NOW + 500, bad=True, reference_answer=seen.output, category="wrong_fact", notes="Friday")
    (bad,) = kept.cases()
    assert (bad.difficulty, bad.category, bad.notes, bad.created_at) == (
        "past_failure",
        "wrong_fact",
        "Friday",
        NOW - 0.5,
    )
    assert (bad.reference_answer, bad.expected_answer, bad.expected_tools) == (None, None, None)
    kept.withdraw(seen)
    assert kept.cases(retired=None) == []


def test_edits_survive_a_dispute_and_a_new_label(kept):
    seen = interaction()
    kept.accept(seen, category="first")
    kept.edit(seen.key, {"reference_answer": "Ask ana@example.com.", "difficulty": "edge", "category": "first"})
    kept.withdraw(seen)
    assert kept.cases(retired=None) == []
    with pytest.raises(NotFoundError):
        kept.edit(seen.key, {"retired": True})
    kept.accept(seen, bad=True, category="second", reference_answer="Another.")
    (case,) = kept.cases()
    assert (case.label.bad, case.category) == (True, "second")
    assert (case.reference_answer, case.difficulty) == ("Ask [EMAIL_1].", "edge")


def test_a_retired_case_stays_retired(kept):
    seen = interaction()
    kept.accept(seen)
    backup = FORMATS["jsonl"].write(kept.cases())
    kept.edit(seen.key, {"retired": True})
    kept.accept(seen)
    kept.load("jsonl", backup)
    assert (len(kept.cases()), len(kept.cases(retired=True))) == (0, 1)
    assert not kept.edit(seen.key, {"retired": False}).retired


def test_an_answer_relabelled_as_bad_is_expected_no_more(kept):
    seen = interaction(tool_calls=(ToolCall("refund"),))
    kept.accept(seen, reference_answer=seen.output)
    case = kept.edit(seen.key, {"label": "bad"})
    assert (case.expected_answer, case.reference_answer, case.expected_tools) == (None, None, None)
    assert kept.edit(seen.key, {"expected_tools": []}).expected_tools == ()


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"output": "x"}, "cannot be edited"), ({"label": "meh"}, "good or bad"), ({"scores": {"a": 9}}, "1 to 5")],
)
def test_a_bad_edit_is_refused(kept, changes, named):
    kept.accept(seen := interaction())
    with pytest.raises(UserError, match=named):
        kept.edit(seen.key, changes)


def test_jsonl_gives_back_the_same_set_and_version(db):
    source = [replace(case, created_at=NOW) for case in varied_cases()]
    odd = interaction(input=None, output=None, error="500", contexts=(), attributes={"Plan": "a\0b"}, started_at=1.25)
    source.append(replace(source[1], id="z", interaction=odd, known_failure=True, criteria=("safety",), notes="n"))
    data, kept = FORMATS["jsonl"].write(source), Set(db)
    assert read_cases(io.BytesIO(data), "golden.jsonl") == source
    done = kept.load("jsonl", data)
    assert (done.added, done.ignored_columns, done.version) == (len(source), (), content_version(reversed(source)))
    assert kept.cases() == source
    kept.edit("z", {"category": "other"})
    assert content_version(kept.cases()) != done.version


@pytest.mark.parametrize("name", FORMATS)
def test_importing_our_own_export_changes_nothing(kept, name):
    kept.load("jsonl", FORMATS["jsonl"].write(varied_cases()))
    kept.add({"input": "Mail bo@example.com\r\nnow ", "output": "", "label": "bad", "reference": "Sent."})
    kept.accept(interaction(output=None, error="timeout"), bad=True, reviewers=("ana@example.com",))
    before, form = kept.cases(), FORMATS[name]
    done = kept.load(name, form.write(list(filter(form.fits, before))))
    assert (done.added, done.updated) == (0, 0)
    assert kept.cases() == before


@pytest.mark.parametrize("name", FORMATS)
def test_each_export_can_start_another_set(kept, name):
    kept.load(name, FORMATS[name].write(varied_cases()[:2]))
    found = [(case.id, case.interaction.input, case.label.bad, case.expected_answer) for case in kept.cases()]
    assert found == [
        ("a-good", "When does my order arrive?", False, "It arrives on Tuesday."),
        ("b-corrected", "When does my order arrive?", True, "On Friday."),
    ]


def test_a_spreadsheet_edits_and_clears_cells(kept):
    kept.add({"id": "a", "input": "Q", "reference": "Old", "category": "billing", "route": "/chat"})
    kept.load("csv", FORMATS["csv"].write(kept.cases()).replace(b"Old", b"'=New").replace(b"billing", b""))
    (case,) = kept.cases()
    assert (case.reference_answer, case.category, case.interaction.route) == ("=New", None, "/chat")


def test_a_file_of_labels_changes_only_what_it_gives(kept):
    kept.add(*({"id": id_, "input": "Q", "output": "A", "label": "good", "category": "kept"} for id_ in "ab"))
    done = kept.load("csv", b"ID;Label;Category;Colour\na;Fail;;red\nb;;;\n")
    assert (done.updated, done.unchanged, done.ignored_columns) == (1, 1, ("colour",))
    assert [(case.label.bad, case.category) for case in kept.cases()] == [(True, "kept"), (False, "kept")]


def test_an_import_is_all_or_nothing_and_repeatable(db):
    kept, rows = Set(db), [{"question": f"Q{n}", "ground_truth": "A"} for n in range(3)]
    with pytest.raises(UserError, match=r"cases.jsonl, line 4: .*no case 'x'"):
        kept.add(*rows, {"id": "x", "label": "bad"})
    assert kept.cases() == []
    assert kept.add(*rows, rows[0]).added == 3
    done = kept.add(*rows[:2], rows[2] | {"ground_truth": "B"})
    assert (done.added, done.updated, done.unchanged) == (0, 1, 2)


def test_an_answer_is_expected_only_once_it_has_a_label(kept):
    row = {"question": "Q", "answer": "n/a", "label": "n/a", "expected_tools": "-", "human_score": "NaN"}
    assert kept.add(row).unlabelled == 1
    assert [(case.expected_answer, case.expected_tools) for case in kept.cases()] == [(None, None)]
    kept.add(row | {"label": "good"})
    assert [case.expected_answer for case in kept.cases()] == ["n/a"]


def test_two_files_that_count_from_one_do_not_overwrite_each_other(kept):
    kept.add({"id": 1, "input": "First"})
    with pytest.raises(UserError, match="another question"):
        kept.add({"id": 1, "input": "Second"})
    kept.add({"id": 1, "input": "Second"}, overwrite=True)
    kept.load("jsonl", FORMATS["jsonl"].write(kept.cases()).replace(b"Second", b"Third"))
    assert kept.cases()[0].interaction.input == "Third"


def test_an_edit_during_an_import_is_not_lost(kept, monkeypatch):
    kept.add({"id": "a", "input": "Q"})
    write = kept.db.write

    def edit_first():
        monkeypatch.undo()
        kept.edit("a", {"notes": "Mine"})
        return write()

    monkeypatch.setattr(kept.db, "write", edit_first)
    with pytest.raises(ConflictError):
        kept.add({"id": "a", "category": "billing"})
    assert kept.cases()[0].notes == "Mine"


def test_imported_text_is_masked_alike_in_every_field(kept):
    row = {
        "id": "bo@example.com",
        "input": "I am al@example.com. Write to bo@example.com.",
        "reference": "I wrote to bo@example.com.",
        "notes": "al@example.com complained",
        "expected_tools": [{"name": "send", "arguments": {"to": "bo@example.com"}}],
    }
    kept.add(row)
    (case,) = kept.cases()
    assert "@" not in repr(case)
    assert case.interaction.input == "I am [EMAIL_1]. Write to [EMAIL_2]."
    assert (case.reference_answer, case.expected_tools[0].arguments) == ("I wrote to [EMAIL_2].", {"to": "[EMAIL_2]"})
    assert kept.add(row).unchanged == 1


def test_an_unreviewed_row_joins_the_set_only_with_a_label(kept):
    flagged = [Checked(interaction(), failures=(Failure("refusal", ""),)) for _ in range(3)]
    lines = FORMATS["jsonl"].write(list(map(unreviewed_case, flagged))).splitlines(keepends=True)
    kept.accept(flagged[2].interaction, bad=True)
    done = kept.load("jsonl", lines[0].replace(b'"label": null', b'"label": "bad"') + lines[1] + lines[2])
    assert (done.added, done.unreviewed, done.unchanged) == (1, 1, 1)
    assert {(case.label.bad, case.source) for case in kept.cases()} == {(True, "import"), (True, "audit")}


def test_filters_search_and_pages(db):
    kept = Set(db)
    kept.add(
        {"id": "a", "input": "100% Größe", "label": "bad", "service": "shop", "created_at": "2026-01-01"},
        {"id": "B", "input": "100 sizes", "label": "good", "category": "size", "created_at": "2026-02-01"},
        {"id": "c", "input": "nul\0byte", "created_at": "2026-03-01T12:00:00+02:00"},
    )
    february = 1_769_904_000
    for selection, ids in [
        ({}, "Bac"),
        ({"service": "shop"}, "a"),
        ({"label": "none"}, "c"),
        ({"category": "size"}, "B"),
        ({"difficulty": "past_failure"}, "a"),
        ({"since": february}, "Bc"),
        ({"until": february}, "a"),
        ({"search": "GRÖSSE 100%"}, "a"),
        ({"search": "1_0"}, ""),
    ]:
        assert "".join(case.id for case in kept.cases(**selection)) == ids
        assert "".join(case.id for case in kept.cases() if Selection(**selection).admits(case)) == ids
    with db.read() as tx:
        cases, total = kept.page(tx, Selection(), 1, 5)
        assert ([case.id for case in cases], total) == (["B", "a"], 3)
        assert {sample.labels: sample.value for sample in kept.figures(tx, NOW)} == {("default",): 2, ("shop",): 1}
        assert [case.id for case in golden.labelled(tx)] == []  # none has an answer


def test_balance(db):
    kept = Set(db)
    kept.add(*({"input": f"Q{n}", "output": "A", "label": "bad" if n < 2 else "good"} for n in range(40)))
    with db.read() as tx:
        found = kept.balance(tx)
    assert (found.cases, found.with_expected_answer, found.labels) == (40, 38, {"good": 38, "bad": 2, "none": 0})
    assert [line.split(":")[0] for line in found.advice[:3]] == [
        "Add 160 more to reach 200 cases.",
        "To reach 20%, add about 10 edge cases",
        "To reach 10%, add about 3 past failures",
    ]
    kinds = ["typical"] * 7 + ["edge"] * 2 + ["past_failure"]
    rows = [{"input": f"Q{n}", "reference": "R", "label": "bad", "difficulty": kinds[n % 10]} for n in range(200)]
    kept.add(*rows, service="balanced")
    with db.read() as tx:
        assert kept.balance(tx, "balanced").advice == ()


def test_erasure_reaches_hidden_cases_too(db):
    kept, seen = Set(db), interaction(conversation_id="talk")
    kept.add({"input": "Imported, with no trace"})
    kept.accept(seen)
    kept.edit(seen.key, {"notes": "Mine"})
    kept.withdraw(seen)
    with db.write() as tx:
        erasure.erase_traces(tx, [*erasure.traces_of_conversation(tx, "talk"), ""])
        assert tx.value("SELECT COUNT(*) FROM golden_cases") == 1
