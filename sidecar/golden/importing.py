"""Works out what a file adds to the set and changes in it.

An import reads [the same files and columns](#log-files) as `sidecar check`, and [the fields of a case](#golden-cases).
It lists the columns that it did not use.

- `label` takes good, pass or correct, and bad, fail or wrong. If your column holds yes and no, or 1 and 0, name it
  after what yes means: `good` or `bad`.
- `human_score` is one score for the whole answer.
- `expected_tools` takes names, or calls as DeepEval, Ragas or OpenAI write them.
- promptfoo's assertions `equals`, `factuality` and `similar` give the reference answer.

The row | What happens
- Has an `id` that is in the set | The fields that the row gives are set, even those that people have changed since. So
  a file with only `id` and `label` can label cases, and an old export sets its cases back. Look at the preview first.
- Has a known `id` but another question, and comes from another file | The import stops, because two files may both
  count from 1. `--overwrite` allows the change.
- Has no `id` | It gets one from its service, question, history, sources and answer. You can correct its label and
  import it again, but a corrected question makes a new case.
- Is in a file that was imported before | Nothing changes, even with another `--service`. To give two services the same
  cases, add a column `service`.
- Was exported with `--unreviewed` | It is imported only if it now has a label or a reference answer.
- Was exported for another tool | Its case is added if it is missing, and is never changed.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from sidecar.golden.batches import BatchPlan
from sidecar.golden.edits import edited
from sidecar.golden.files import DEFAULT_SERVICE, FileCase, add_once, new_case
from sidecar.masking.masker import Masker, notice
from sidecar.masking.placeholders import Fingerprints
from sidecar.model.golden import UNREVIEWED, CaseFields, FieldChange, GoldenCase, GoldenImport, flatten
from sidecar.model.golden_history import CaseBatch, CaseChange, Revised, StoredCase
from sidecar.read.rows import located
from sidecar.store import golden, masking
from sidecar.store.database import Tx

_OUR_ID = re.compile(r"([0-9a-f]{32}-)?[0-9a-f]{16}")  # random digits, which may look like a card number
_SHOWN = 50
_SAMPLE = 100


def masking_notice(given: CaseFields, case: GoldenCase) -> str | None:
    return notice(given, [value for name, value in flatten(case).items() if name in given])


def earlier_import(tx: Tx, file: str) -> CaseBatch | None:
    """`file` is the hash of its content."""
    return next((batch for batch in golden.batches(tx, _SAMPLE, file=file) if not batch.undone), None)


def service_in_ids(tx: Tx, entries: Sequence[FileCase], service: str | None) -> str | None:
    """A row with no id and no service got its id from the service that it first came in under. Finds that service."""
    unnamed = [entry for entry in entries if entry.is_unnamed]
    sample = unnamed[:: len(unnamed) // _SAMPLE + 1]

    def known(candidate: str | None) -> int:
        found = golden.get(tx, [entry.id(candidate) for entry in sample]).values()
        # Another service's file may ask the same questions, so its cases count only if no service was asked for.
        if not service and len(found) > len(sample) / 2:
            return len(found)
        return sum(kept.case.interaction.service == (service or DEFAULT_SERVICE) for kept in found)

    earlier = [batch.service for batch in golden.batches(tx, _SAMPLE)]
    largest = [name for name, _ in Counter(golden.sizes(tx)).most_common(_SAMPLE)]
    return max(dict.fromkeys([service, None, *earlier, *largest]), key=known)


class Importer:
    def __init__(self, masker: Masker, who: str | None, now: float, service: str | None, *, overwrite: bool) -> None:
        self.plan = BatchPlan()
        self._masker = masker
        self._change = CaseChange("import", who, now, self.plan.batch_id)
        self._service = service
        self._overwrite = overwrite

    def work_out(
        self, tx: Tx, entries: Sequence[FileCase], in_ids: str | None, notes: list[str], *, again: bool
    ) -> GoldenImport:
        """Fills `plan`, and says what it holds. A file that comes `again` undoes nothing that was done since."""
        named = (entry.id(in_ids) for entry in entries)
        forms = [(id_,) if _OUR_ID.fullmatch(id_) else self._masker.stored_forms(id_) for id_ in named]
        known = golden.get(tx, chain.from_iterable(forms))
        rows: dict[str, FileCase] = {}
        for each, entry in zip(forms, entries, strict=True):
            with located(entry.place):
                add_once(rows, next(filter(known.__contains__, each), each[0]), entry)
        fingerprints, histories = masking.fingerprints(tx, rows), golden.histories(tx, known)
        counts: Counter[str] = Counter()
        services: Counter[str] = Counter()
        questions, changes = [], []
        for id_, entry in rows.items():
            old, values = known.get(id_), fingerprints.get(id_, {})
            if _is_unreviewed(entry) and (not old or old.withdrawn) and not _says_what_is_right(entry):
                counts[UNREVIEWED] += 1
                continue
            if again and old and not old.withdrawn:
                counts["unchanged"] += 1
                continue
            with located(entry.place):
                one = self._updated(old, histories[id_], entry, values) if old else self._added(id_, entry, values)
            if one is None:
                counts["copies" if entry.is_copy else "unchanged"] += 1
                continue
            self.plan.add(one, values)
            case = one.new.case
            counts["masked"] += bool(values and masking_notice(entry.fields, case))
            if old is None or old.withdrawn:
                services[case.interaction.service] += 1
                counts["unlabelled"] += bool(case.interaction.output and not case.label and not case.reference_answer)
                questions.append(case.interaction.input or id_)
            else:
                counts["updated"] += 1
                changes += _field_changes(one, histories[id_])
        if counts["copies"]:
            notes.insert(0, "Rows from an export for another tool never change a case. Edit the JSONL or CSV export.")
        if counts["masked"]:
            notes.insert(0, f"Personal data or secrets were masked in {counts['masked']:,} of the cases.")
        return GoldenImport(
            added=services.total(),
            updated=counts["updated"],
            unchanged=counts["unchanged"] + counts["copies"],
            unreviewed=counts[UNREVIEWED],
            unlabelled=counts["unlabelled"],
            ignored_columns=tuple(sorted(set().union(*(entry.ignored for entry in entries)))[:_SHOWN]),
            version="",
            notes=tuple(notes[:_SHOWN]),
            plan=self.plan.digest,
            added_to=dict(services.most_common(_SHOWN)),
            changed_fields=dict(Counter(change.field for change in changes).most_common()),
            new_questions=tuple(question[:200] for question in questions[:5]),
            changes=tuple(sorted(changes, key=lambda change: change.who is None)[:_SHOWN]),
        )

    def _added(self, id_: str, entry: FileCase, values: Fingerprints) -> Revised:
        case = new_case(entry, id_, self._service)
        if _is_unreviewed(entry):
            difficulty = "past_failure" if case.label_word == "bad" else case.difficulty
            case = replace(case, source="import", flagged_by=(), difficulty=difficulty)
        case = replace(case, created_at=case.created_at or float(int(self._change.at)))
        return Revised(None, StoredCase(self._masker.case(case, values), 1), replace(self._change, added=True))

    def _updated(
        self, old: StoredCase, history: Sequence[CaseChange], entry: FileCase, values: Fingerprints
    ) -> Revised | None:
        given, row = entry.fields, old.row
        if entry.is_copy:
            given = {"label": given.get("label")} if old.withdrawn else {}
        elif _is_unreviewed(entry):  # nobody chose what the export left empty, or at its default
            given = {name: value for name, value in given.items() if value and name != "flagged_by"}
            if given.get("difficulty") == "typical":
                del given["difficulty"]
        for name in ("attributes", "scores"):  # only our own export has all of a case's slices and scores
            if given.get(name) is not None and "created_at" not in given:
                given = given | {name: (row.get(name) or {}) | given[name] or None}
        one = edited(old, history, given, self._change, self._masker, values)
        # Two unrelated files may both count their rows from 1.
        is_that_case = any(given.get(name) and given[name] == row.get(name) for name in ("created_at", "trace_id"))
        if one and "input" in one.change.after and entry.own_id and not (is_that_case or self._overwrite):
            raise ValueError(
                f"the set has a case {old.case.id!r} with another question. "
                "Give this row another id, or choose to overwrite questions"
            )
        return one


def _is_unreviewed(entry: FileCase) -> bool:
    return entry.fields.get("source") == UNREVIEWED


def _says_what_is_right(entry: FileCase) -> bool:
    return bool(entry.fields.get("label") or entry.fields.get("reference_answer"))


def _field_changes(one: Revised, history: Sequence[CaseChange]) -> list[FieldChange]:
    """`who` is set where a person's review or edit gave the old value."""
    by = {name: None if each.how == "import" else each.who or "someone" for each in history for name in each.after}
    case, before, after = one.new.case, one.change.before, one.change.after
    question = (before.get("input") or case.interaction.input or case.id)[:100]
    return [FieldChange(case.id, question, name, before[name], value, by.get(name)) for name, value in after.items()]
