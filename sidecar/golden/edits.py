"""What a person's edit, or a row of a file, makes of a case.

Reviews, edits and imports change a case by the same rules:

- The latest change to a field wins. If someone has saved the same field since you opened the form, you see both values
  and choose one.
- A blank value changes nothing. To clear a field, delete its text in the form, send null in JSON, or write `[clear]` in
  a CSV cell.
- If you change the question, the history or the sources, `prompt` is dropped and the old sources are cut out of
  `system_prompt`. `output` and `tool_calls` stay as they were.
- A review sets the label to that of most reviewers. If a reviewer undoes a review or is outvoted, what they wrote is
  taken back.
- No edit changes the miss rate.
- The history of a case keeps every earlier value, including text that you removed. It is deleted with the case.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from sidecar.golden.columns import is_blank
from sidecar.masking.masker import Masker
from sidecar.masking.placeholders import Fingerprints
from sidecar.model.errors import ConflictError
from sidecar.model.golden import PROMPTS, CaseFields, GoldenCase, calls_that_worked, flatten, unflatten
from sidecar.model.golden_history import CaseChange, Revised, StoredCase, differences, revised
from sidecar.model.text import composed
from sidecar.read.values import decoded

_IN_THE_PROMPTS = {"input", "history", "contexts"}
_PASSAGE_CHARS = 20  # a shorter text may be in a system prompt by chance


class ChangedMeanwhileError(ConflictError):
    """Each of `conflicts` has a `field`, the values `theirs` and `yours`, and `who` saved theirs `at` what time."""

    def __init__(self, conflicts: list[CaseFields], revision: int) -> None:
        fields = ", ".join(conflict["field"].replace("_", " ") for conflict in conflicts)
        super().__init__(f"Not saved. Someone has changed this case since you opened it: {fields}.")
        self.conflicts, self.revision = conflicts, revision


def _same(old: Any, new: Any) -> bool:
    """A spreadsheet changes line ends and how accents are encoded, and cannot tell empty text from none."""
    if isinstance(old, str | None) and isinstance(new, str | None):
        old, new = (composed(text or "").replace("\r\n", "\n").strip() for text in (old, new))
    return bool(old == new)


def edited(
    old: StoredCase,
    history: Sequence[CaseChange],
    fields: CaseFields,
    change: CaseChange,
    masker: Masker,
    values: Fingerprints,
) -> Revised | None:
    """None if the fields change nothing. New masked values join `values`. Raises ValueError."""
    before = flatten(old.case)
    changes = {
        name: value for name, value in fields.items() if not is_blank(value) and not _same(before.get(name), value)
    }
    for name in changes.keys() & {"conversation_id", "user_id"}:
        if changes[name] and before.get(name) in masker.stored_forms(changes[name]):
            del changes[name]
    changes = {name: value for name, value in changes.items() if name not in ("source", "created_at")}
    if not changes and not old.withdrawn:
        return None
    case = unflatten(before | changes | {"service": changes.get("service") or before["service"]})
    case = masker.case(replace(case, interaction=decoded(case.interaction)), values)
    given = differences(before, flatten(case))
    if "label" in given and "reviewers" not in fields:
        given["reviewers"] = (change.who,) if change.who and case.label else ()
    worked = case.expected_tools and case.expected_tools == calls_that_worked(case.interaction)
    if worked and fields.get("label") == "bad" and given.keys() & {"label", "expected_tools"}:
        given["expected_tools"] = None  # they were expected only because the answer was thought good
    if given.keys() & _IN_THE_PROMPTS:
        given = _prompts_after_edit(old.case, case) | given
    else:  # a file that is older than such an edit does not bring the old prompts back
        for name in PROMPTS:
            if given.get(name) and any(
                given[name] == each.before.get(name) for each in history if each.after.keys() & _IN_THE_PROMPTS
            ):
                del given[name]
    if given.get("label") or change.how == "import":
        given["withdrawn"] = False  # it is in the set on this word, whatever becomes of its reviews
    result = revised(old, given, replace(change, given=given))
    return result if result.change.after else None


def _prompts_after_edit(old: GoldenCase, new: GoldenCase) -> CaseFields:
    """Nobody knows how the app would word them now. So the prompt goes, and the system prompt loses the old texts."""
    was, now = (
        {i.input, *(i.contexts or ()), *(turn.content for turn in i.history)}
        for i in (old.interaction, new.interaction)
    )
    system = new.interaction.system_prompt
    for text in sorted(filter(None, was - now), key=lambda text: (-len(text), text)):
        if system and len(text) >= _PASSAGE_CHARS:
            system = system.replace(text, "")
    return {"prompt": None, "system_prompt": system or None}


def refuse_if_outdated(old: StoredCase, history: Sequence[CaseChange], yours: CaseFields, revision: int | None) -> None:
    """`revision` is the one that the person saw. Others' changes to other fields are no obstacle."""
    theirs = old.row
    since = (each for each in history if revision is not None and each.revision > revision)
    newer = {name: each for each in since for name in (filter(theirs.get, theirs) if each.added else each.after)}
    if old.withdrawn:  # a review that has come and gone is in nobody's way
        newer = {name: each for name, each in newer.items() if theirs.get(name)}
    conflicts = [
        {"field": name, "theirs": theirs.get(name), "yours": value, "who": newer[name].who, "at": newer[name].at}
        for name, value in yours.items()
        if name in newer and not is_blank(value) and not _same(theirs.get(name) or None, value or None)
    ]
    if conflicts:
        raise ChangedMeanwhileError(conflicts, old.revision)
