"""How a settled review becomes a golden case."""

from msgspec.structs import replace

from sidecar.model.golden import Difficulty, GoldenCase, Label, calls_that_worked, flatten, unflatten
from sidecar.model.interaction import Interaction
from sidecar.store import golden
from sidecar.store.database import Tx
from sidecar.store.golden import StoredCase


def accept(tx: Tx, interaction: Interaction, label: Label, source: str, now: float, *, suspected: bool = False) -> None:
    """Add a reviewed case, or bring it up to date. Its text is already masked. A person's edits stay."""
    # A good answer that something flagged is the hard kind to tell from a bad one.
    difficulty: Difficulty = "past_failure" if label.bad else "edge" if suspected else "typical"
    case = GoldenCase(
        id=interaction.key,
        interaction=interaction,
        label=label,
        reference_answer=label.reference_answer or None,
        expected_tools=None if label.bad else calls_that_worked(interaction),
        category=label.category or None,
        notes=label.notes or None,
        difficulty=difficulty,
        source=source,
        created_at=float(int(now)),
    )
    row, edited = flatten(case), frozenset[str]()
    if old := golden.get(tx, [case.id]).get(case.id):
        before, edited = flatten(old.case), old.edited
        row |= {name: before.get(name) for name in (*edited, "created_at")}
    golden.put(tx, [golden.encoded(StoredCase(unflatten(row), edited))])


def withdraw(tx: Tx, key: str) -> None:
    """Take out a case whose label was undone or is disputed. Any edits come back with it."""
    old = golden.get(tx, [key]).get(key)
    if old is not None and old.edited:
        golden.put(tx, [golden.encoded(replace(old, withdrawn=True))])
    else:
        golden.delete(tx, key)
