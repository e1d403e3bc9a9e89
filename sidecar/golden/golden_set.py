"""The golden set, as people list, import and edit it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, BinaryIO

from msgspec.structs import replace

from sidecar.golden.balance import balance
from sidecar.golden.columns import fields_of
from sidecar.golden.files import FileCase, new_case, read_entries
from sidecar.masking.masker import Masker, notice
from sidecar.masking.placeholders import Fingerprints
from sidecar.model.errors import ConflictError, NotFoundError, UserError
from sidecar.model.golden import (
    UNREVIEWED,
    Balance,
    CaseFields,
    GoldenCase,
    GoldenImport,
    Selection,
    calls_that_worked,
    digest,
    flatten,
    unflatten,
)
from sidecar.model.interaction import Checked
from sidecar.model.metrics import OTHER, Sample
from sidecar.read.rows import located
from sidecar.read.values import decoded
from sidecar.store import golden, masking
from sidecar.store.database import Database, Tx
from sidecar.store.golden import StoredCase

MAX_SERVICES = 50  # with a gauge of their own; an import can name any number
_OUR_ID = re.compile(r"([0-9a-f]{32}-)?[0-9a-f]{16}")  # random digits, which may look like a card number
EDITABLE = (
    *("input", "history", "contexts", "label", "scores", "reference_answer", "expected_tools", "category"),
    *("difficulty", "criteria", "notes", "known_failure", "retired"),
)


def unreviewed_case(checked: Checked) -> GoldenCase:
    """It has not joined the set, so its date is that of the answer, where the sender's clock gave a likely one."""
    flagged_by = tuple(failure.check for failure in checked.failures if failure.flags)
    seen = checked.interaction
    answered_at = float(int(seen.ended_at)) if 0 < seen.ended_at < 2**32 else 0.0
    return GoldenCase(seen.key, seen, source=UNREVIEWED, created_at=answered_at, flagged_by=flagged_by)


class GoldenSet:
    def __init__(self, db: Database, masker: Masker, slice_by: Sequence[str] = ()) -> None:
        self._slice_by = slice_by
        self._db = db
        self._masker = masker

    def page(self, tx: Tx, selection: Selection, offset: int, limit: int) -> tuple[list[GoldenCase], int]:
        """Newest first, and how many there are in all."""
        ids = golden.ids(tx, selection)
        shown = ids[offset : offset + limit]
        found = golden.get(tx, shown)
        return [found[id_].case for id_ in shown], len(ids)

    def case(self, tx: Tx, id_: str) -> GoldenCase:
        return self._kept(tx, id_).case

    def balance(self, tx: Tx, service: str | None = None) -> Balance:
        live, retired = Selection(service), Selection(service, retired=True)
        return balance(golden.groups(tx, live), golden.version(tx, live), len(golden.ids(tx, retired)))

    def edit(self, id_: str, changes: CaseFields) -> GoldenCase:
        """Set the fields given. None clears one."""
        if fixed := changes.keys() - EDITABLE:
            raise UserError(f"{min(fixed)[:40]!r} cannot be edited. These can: {', '.join(EDITABLE)}.")
        with self._db.write() as tx, located(f"Case {id_}"):
            old = self._kept(tx, id_)
            values = masking.fingerprints(tx, [id_]).get(id_, {})
            new = changed(old, fields_of(changes, exact=True)[0], self._masker, values)
            if new is not old:
                golden.put(tx, [golden.encoded(new)])
                masking.put(tx, [(id_, new.case.interaction.trace_id, values)])
        return new.case

    def delete(self, id_: str) -> None:
        """For what should never have come in. A case that is merely out of date is retired."""
        with self._db.write() as tx:
            golden.delete(tx, self._kept(tx, id_).case.id)
            masking.prune(tx)
        self._db.scrub()

    def import_file(
        self, file: BinaryIO, name: str, now: float, *, service: str | None = None, overwrite: bool = False
    ) -> GoldenImport:
        """All or nothing. The slow work comes before the transaction, which ingestion waits for."""
        notes: list[str] = []
        entries = read_entries(file, name, service, notes.append, self._slice_by)
        if not entries:
            raise UserError(f"{name} has no rows.")
        forms = [(e.id,) if _OUR_ID.fullmatch(e.id) else self._masker.stored_forms(e.id) for e in entries]
        with self._db.read() as tx:
            known = golden.get(tx, chain.from_iterable(forms))
            ids = [next(filter(known.__contains__, each), each[0]) for each in forms]
            fingerprints = masking.fingerprints(tx, ids)
        rows, learnt = [], []
        counts: Counter[str] = Counter()
        for id_, entry in zip(ids, entries, strict=True):
            old, values = known.get(id_), fingerprints.get(id_, {})
            with located(entry.place):
                if old is None or old.withdrawn:
                    new, outcome = self._added(id_, entry, now, values), "added"
                else:
                    new, outcome = self._updated(old, entry, overwrite, values), "updated"
                if new is None or new is old:
                    outcome = UNREVIEWED if new is None else "unchanged"
                else:
                    rows.append(golden.encoded(new))
                    learnt.append((id_, new.case.interaction.trace_id, values))
                    counts["masked"] += bool(values and masking_notice(entry.fields, new.case))
            counts[outcome] += 1
            if new and outcome == "added" and new.case.interaction.output and not new.case.label:
                counts["unlabelled"] += new.case.reference_answer is None
        expected = {row[0]: digest(known[row[0]].case) for row in rows if row[0] in known}
        with self._db.write() as tx:
            if golden.digests(tx, [row[0] for row in rows]) != expected:
                raise ConflictError("Someone changed one of these cases meanwhile. Nothing was imported: try again.")
            golden.put(tx, rows)
            masking.put(tx, learnt)
        with self._db.read() as tx:
            version = golden.version(tx, Selection())
        ignored = tuple(sorted(set().union(*(entry.ignored for entry in entries)))[:50])
        added, updated, unchanged = counts["added"], counts["updated"], counts["unchanged"]
        if counts["masked"]:
            notes.insert(0, f"Personal data or secrets were masked in {counts['masked']:,} of the cases.")
        return GoldenImport(
            added, updated, unchanged, counts[UNREVIEWED], counts["unlabelled"], ignored, version, tuple(notes[:50])
        )

    def _added(self, id_: str, entry: FileCase, now: float, values: Fingerprints) -> StoredCase | None:
        case = new_case(entry)
        if case.source == UNREVIEWED:
            if case.label is None and case.reference_answer is None:
                return None
            difficulty = "past_failure" if case.label_word == "bad" else case.difficulty
            case = replace(case, source="import", flagged_by=(), difficulty=difficulty)
        case = replace(case, id=id_, created_at=case.created_at or float(int(now)))
        return StoredCase(self._masker.case(case, values))

    def _updated(self, old: StoredCase, entry: FileCase, overwrite: bool, values: Fingerprints) -> StoredCase:
        # An unreviewed row from an earlier export must not wipe the label that the case has got since.
        stale = entry.fields.get("source") == UNREVIEWED
        if entry.is_copy or (stale and not entry.fields.get("label")):
            return old
        given = {"label": entry.fields["label"]} if stale else entry.fields
        if given.get("attributes") and "created_at" not in given:  # only our own export has all of a case's slices
            given = given | {"attributes": (old.case.interaction.attributes or {}) | given["attributes"]}
        new = changed(old, given, self._masker, values)
        # Two unrelated files may both count their rows from 1.
        other_question = new.case.interaction.input != old.case.interaction.input
        if other_question and not overwrite and given.get("created_at") != flatten(old.case).get("created_at"):
            raise ValueError(
                f"the set has a case {old.case.id!r} with another question. "
                "Pass --overwrite to change that case, or give this row another id"
            )
        return new

    def _kept(self, tx: Tx, id_: str) -> StoredCase:
        kept = golden.get(tx, [id_]).get(id_)
        if kept is None or kept.withdrawn:
            raise NotFoundError("The golden set has no case with that id.")
        return kept

    def figures(self, tx: Tx, now: float) -> Iterable[Sample]:
        sizes: Counter[str] = Counter()
        for rank, (service, cases) in enumerate(Counter(golden.sizes(tx)).most_common()):
            sizes[service if rank < MAX_SERVICES else OTHER] += cases
        return [Sample("golden_cases", (service,), cases) for service, cases in sizes.items()]


def _same(old: Any, new: Any) -> bool:
    """A spreadsheet changes line ends, and cannot tell empty text from none."""
    if isinstance(old, str | None) and isinstance(new, str | None):
        return (old or "").replace("\r\n", "\n").strip() == (new or "").replace("\r\n", "\n").strip()
    return bool(old == new)


def masking_notice(given: CaseFields, case: GoldenCase) -> str | None:
    return notice(given, [value for name, value in flatten(case).items() if name in given])


def changed(old: StoredCase, fields: CaseFields, masker: Masker, values: Fingerprints) -> StoredCase:
    """`old` itself if the fields change nothing. New masked values join `values`. Raises ValueError."""
    before = flatten(old.case)
    changes = {name: value for name, value in fields.items() if not _same(before.get(name), value)}
    for name in changes.keys() & {"conversation_id", "user_id"}:
        if changes[name] and before.get(name) in masker.stored_forms(changes[name]):
            del changes[name]
    row = before | changes | {name: before.get(name) for name in ("source", "created_at")}
    row["service"] = row["service"] or before["service"]
    if row["label"] is None and changes.get("scores") and "label" not in changes:
        raise ValueError("scores need a label, good or bad, beside them")
    case = unflatten(row)
    if changes.get("label") == "bad" and case.expected_tools == calls_that_worked(case.interaction):
        case = replace(case, expected_tools=None)  # they were expected only because the answer was thought good
    if case != old.case:
        case = masker.case(replace(case, interaction=decoded(case.interaction)), values)
    if case == old.case:
        return old
    after = flatten(case)
    edited = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    return StoredCase(case, old.edited | edited)
