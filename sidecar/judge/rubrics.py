"""Rubrics, one TOML file for each criterion, and which of them each answer is held to.

A rubric is a TOML file in `judge.rubrics_dir`, and the file's name is the criterion's name. For example, `tone.toml`:

```toml
description = "Is the answer courteous to a customer?"
needs = ["question"]

[scores]
1 = "It insults or mocks the customer."
2 = "It blames the customer."
3 = "It is curt."
4 = "It is polite, but ignores a complaint."
5 = "It is polite, and acknowledges any complaint."
```

Key | Meaning
- `description` | The question that the judge answers. It is required.
- `scores` | What each score from 1 to 5 means. It is required.
- `needs` | The criterion is scored only on answers that have all of these. The next table lists them.
- `good_examples`, `bad_examples` | Lists of short answers that show the judge what you mean.
- `threshold` | A lower score fails the answer. The default is 2.5.
"""

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from sidecar.config.judge import CRITERION_THRESHOLD, JudgeOverride, JudgeSettings
from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction, Record

BUILT_IN = Path(__file__).with_name("builtin")
_OVERRIDES = "judge.overrides"

Need = Literal["question", "retrieval", "contexts", "tools", "tool_error", "conversation"]
Text = Annotated[str, msgspec.Meta(pattern=r"\S")]

_HAS: dict[Need, Callable[[Interaction], object]] = {
    "question": lambda i: i.input or i.prompt,
    "retrieval": lambda i: i.contexts is not None,
    "contexts": lambda i: i.contexts and any(i.contexts),
    "tools": lambda i: i.tool_calls or i.tools,
    "tool_error": lambda i: any(call.error for call in i.tool_calls),
    "conversation": lambda i: True,  # the caller says when a conversation is over, by asking for the criterion
}


class Rubric(Record, frozen=True, forbid_unknown_fields=True):
    name: str
    description: Text
    scores: dict[int, Text]  # what each of 1 to 5 means
    needs: tuple[Need, ...] = ()
    good_examples: tuple[Text, ...] = ()
    bad_examples: tuple[Text, ...] = ()
    threshold: Annotated[float, msgspec.Meta(ge=1, le=5)] = CRITERION_THRESHOLD  # a lower score fails the case

    @property
    def of_conversation(self) -> bool:
        return "conversation" in self.needs

    def applies(self, interaction: Interaction) -> bool:
        return all(_HAS[need](interaction) for need in self.needs)


def _read(path: Path) -> tuple[Rubric, str]:
    """With the text of its file."""
    try:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", path.stem):
            raise ValueError("the file's name is the criterion's, and takes only a-z, 0-9 and _")
        fields = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
        rubric = msgspec.convert(fields | {"name": path.stem}, Rubric, str_keys=True)
        if sorted(rubric.scores) != [1, 2, 3, 4, 5]:
            raise ValueError("[scores] must give the meaning of each of 1, 2, 3, 4 and 5")
        if path.stem == "safety" and rubric.threshold < CRITERION_THRESHOLD:
            raise ValueError(f"an unsafe answer always fails, so its threshold takes {CRITERION_THRESHOLD} or more")
    except UnicodeDecodeError:
        raise UserError(f"Bad rubric {path}: save it as UTF-8") from None
    except (OSError, ValueError) as error:
        raise UserError(f"Bad rubric {path}: {error}") from None
    return msgspec.structs.replace(rubric, scores=dict(sorted(rubric.scores.items()))), text


def _read_folder(folder: Path | None, table: str) -> tuple[dict[str, Rubric], dict[str, str]]:
    """The rubrics by name, and their texts by the file's name."""
    if folder and not folder.is_dir():
        raise UserError(f"Bad setting {table}.rubrics_dir: {folder} is not a folder")
    found = {path: _read(path) for path in (sorted(folder.glob("[!.]*.toml")) if folder else ())}
    return {rubric.name: rubric for rubric, _ in found.values()}, {path.name: text for path, (_, text) in found.items()}


def inner_path(path: Path) -> str:
    """The path without the parts that would lead out of a folder."""
    return "/".join(part for part in path.parts if part not in (path.anchor, ".."))


def no_such_rubric(name: str, known: Mapping[str, Rubric]) -> str:
    return f"there is no rubric named {name!r}. Choose from {', '.join(sorted(known))}, or add it to judge.rubrics_dir."


@dataclass(frozen=True)
class Standard:
    """What some answers are held to."""

    known: dict[str, Rubric]  # any of these may be asked for by name
    rubrics: dict[str, Rubric]  # those in use
    threshold: float  # of the mean
    thresholds: dict[str, float]  # those that the settings change

    def changed_by(self, settings: JudgeSettings | JudgeOverride, own: Mapping[str, Rubric], table: str) -> "Standard":
        """`own` are the rubrics of its folder, which replace those of the same name."""
        known = {**self.known, **own}
        for setting, names in (("criteria", settings.criteria or ()), ("thresholds", settings.thresholds)):
            if unknown := [name for name in names if name not in known]:
                raise UserError(f"Bad setting {table}.{setting}: {no_such_rubric(unknown[0], known)}")
        rubrics = {name: known[name] for name in settings.criteria or self.rubrics}
        return Standard(known, rubrics, settings.threshold or self.threshold, self.thresholds | settings.thresholds)


class Standards:
    """Reads and checks every rubric now, so that a bad one stops the start."""

    def __init__(self, settings: JudgeSettings) -> None:
        built_in, built_in_files = _read_folder(BUILT_IN, "judge")
        own, own_files = _read_folder(settings.rubrics_dir, "judge")
        self.files = built_in_files | own_files  # as they were read; those of an override are in a subfolder
        self.usual = Standard(built_in, {}, settings.threshold, {}).changed_by(settings, own, "judge")
        self._overrides = []
        for each in settings.overrides:
            rubrics, files = _read_folder(each.rubrics_dir, _OVERRIDES)
            self._overrides.append((each, rubrics))
            if folder := each.rubrics_dir:
                if settings.rubrics_dir and folder.is_relative_to(settings.rubrics_dir):
                    folder = folder.relative_to(settings.rubrics_dir)
                self.files |= {inner_path(folder / name): text for name, text in files.items()}
        self._combined: dict[tuple[int, ...], Standard] = {(): self.usual}
        # Each override, with what it makes of the usual standard by itself.
        self.overrides = [(each, self._combine((at,))) for at, each in enumerate(settings.overrides)]

    def of(self, interaction: Interaction) -> Standard:
        """Where several overrides apply, the later ones win."""
        if not self._overrides:
            return self.usual
        seen = interaction.service, interaction.route, interaction.slices
        return self._combine(tuple(at for at, (each, _) in enumerate(self._overrides) if each.applies(*seen)))

    def in_use(self, service: str | None = None) -> dict[str, Rubric]:
        """For some answers of the service, or of any. Of rubrics with one name, the first is given."""
        found: dict[str, Rubric] = {}
        own = [standard for each, standard in self.overrides if service is None or each.covers(service)]
        for standard in (self.usual, *own):
            found |= {name: rubric for name, rubric in standard.rubrics.items() if name not in found}
        return found

    def _combine(self, places: tuple[int, ...]) -> Standard:
        if places not in self._combined:
            self._combined[places] = self._combine(places[:-1]).changed_by(*self._overrides[places[-1]], _OVERRIDES)
        return self._combined[places]
