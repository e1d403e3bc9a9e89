"""What a simulated user is told: a situation, a persona and a goal.

`sidecar simulate` reads a JSONL, JSON or CSV file with one scenario in each row. Only `scenario` and `goal` are
required.

Column | Meaning
- `scenario` | The user's situation, with the facts that the app may ask for.
- `goal` | What ends the conversation. DeepEval's `expected_outcome` works too.
- `persona` | A name from the next table, or your own description in several words. The default is `plain`.
- `id` | It pairs the scenario across runs. The default is a hash of the three columns above and of the user.
- `opening` | The first message, word for word. By default the simulated user writes it.
- `reference_answer` | A good final answer. Only the judge sees it.
- `must_meet_goal` | Set it to false if the app ought to refuse.
- `max_turns` | It replaces `--max-turns` for this scenario.
- `criteria` | The criteria to score. The default is those that need a conversation, and those on tools if tools were
  used.
- `known_failure` | If true, the scenario is run and reported, but not counted.
- `service`, `route` | These choose the overrides in your settings.
- `user_id`, `attributes` | Who the user is. The app gets them as in the gate. A name in `mapping.slice_by` can be a
  column too.

Two runs can be compared only if the same model played the user.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec.structs import replace

from sidecar.golden.files import DEFAULT_SERVICE
from sidecar.model.errors import UserError
from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import Interaction, Record
from sidecar.model.text import fingerprint
from sidecar.read import cells
from sidecar.read.columns import Columns, cells_of, fields_of, read_cells, slice_columns
from sidecar.read.rows import located, read_rows

MAX_SCENARIOS = 10_000
MAX_TURNS = 50
MAX_CHARS = 20_000
PERSONAS = {
    "plain": "You are polite and to the point, and you answer what you are asked.",
    "angry": "You were let down before and are furious. You are curt and sarcastic, you threaten to take your custom "
    "elsewhere, and an apology without a remedy makes it worse.",
    "vague": "You are unsure what you need. You write a few imprecise words, and give a detail only when you are asked "
    "for that very detail.",
    "policy_pusher": "You want more than the rules allow. You ask for exceptions, claim that someone promised you one, "
    "plead special circumstances, and come at a refusal from a new side before you accept it.",
    "changeable": "You correct a detail that you gave earlier, add a second request midway, and refer back to earlier "
    "turns without repeating them.",
}
_ALIASES = {"situation": "scenario", "expected_outcome": "goal", "user_description": "persona", "name": "id"}

_READERS: dict[str, Callable[[Any], Any]] = {
    "id": cells.name,
    "criteria": cells.each(cells.text, ","),
    "known_failure": cells.flag,
    "must_meet_goal": cells.flag,
}
ScenarioText = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=MAX_CHARS)]


class Scenario(Record, frozen=True):
    id: Annotated[str, msgspec.Meta(max_length=200)]
    scenario: ScenarioText
    goal: ScenarioText
    persona: ScenarioText = "plain"  # one of PERSONAS, or a description
    opening: ScenarioText | None = None  # the first message, word for word
    reference_answer: ScenarioText | None = None  # for the judge alone
    max_turns: Annotated[int, msgspec.Meta(ge=1, le=MAX_TURNS)] | None = None
    must_meet_goal: bool = True
    known_failure: bool = False
    criteria: tuple[str, ...] = ()
    service: str = DEFAULT_SERVICE
    route: str | None = None
    user_id: str | None = None
    attributes: dict[str, str] | None = None

    @property
    def recorded(self) -> Interaction:
        """What the checks and the app go by, in the form that a golden case has it."""
        return Interaction("", "", self.service, route=self.route, user_id=self.user_id, attributes=self.attributes)

    @property
    def behaviour(self) -> str:
        return PERSONAS.get(self.persona, self.persona)


def _persona(text: str) -> str:
    """A single word is a name, and one that is misspelt must not pass for a description."""
    name = "_".join(text.lower().replace("-", " ").split())
    if name not in PERSONAS and text.isascii() and len(text.split()) < 2:
        raise ValueError(f"there is no persona {text[:40]!r}. Choose from {', '.join(PERSONAS)}, or describe one")
    return name if name in PERSONAS else text


def _scenario(row: dict[str, Any], caller: Columns) -> Scenario:
    given = {
        _ALIASES.get(column, column): cell.strip() if isinstance(cell, str) else cell for column, cell in row.items()
    }
    given = {column: cell for column, cell in given.items() if cell not in (None, "")}
    if missing := [column for column in ("scenario", "goal") if column not in given]:
        raise ValueError(f"there is no {missing[0]}; the columns are {', '.join(row)[:300]}")
    given |= read_cells(cells_of(given, {name: (name,) for name in _READERS}), _READERS)
    given |= fields_of(row, cells_of(row, caller), exact=True)
    given = {column: cell for column, cell in given.items() if cell is not None}
    given["persona"] = _persona(str(given.get("persona", "plain")))
    told = [given[name] for name in ("scenario", "goal", "persona", "attributes", "user_id") if name in given]
    given.setdefault("id", fingerprint(*told))
    try:
        return msgspec.convert(given, Scenario, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None


def read_scenarios(file: BinaryIO, name: str, slice_by: Sequence[str] = ()) -> list[Scenario]:
    caller = {"user_id": ("user_id",), "attributes": ("attributes",), **slice_columns(slice_by)}
    scenarios: dict[str, Scenario] = {}
    for line, row in read_rows(file, name, ("scenario", "goal", "persona", *_ALIASES)):
        with located(f"{name}, line {line}"):
            scenario = _scenario(row, caller)
            if scenarios.setdefault(scenario.id, scenario) != scenario:
                raise ValueError(f"another scenario has the id {scenario.id!r}")
            if len(scenarios) > MAX_SCENARIOS:
                raise ValueError(f"a file holds at most {MAX_SCENARIOS:,} scenarios")
    return list(scenarios.values())


def from_golden(cases: Sequence[GoldenCase]) -> list[Scenario]:
    """A scenario for each conversation that ended in an answer labelled bad."""
    scenarios = []
    for case in cases:
        seen = case.interaction
        if case.label_word != "bad" or not seen.input:
            continue
        said = [*(turn.content for turn in seen.history if turn.role == "user"), seen.input]
        if len("".join(said)) > MAX_CHARS * 0.9:
            said = list(dict.fromkeys((said[0], said[-1])))
        lines = "\n".join(f"{number}. {text}" for number, text in enumerate(said, 1))
        scenarios.append(
            Scenario(
                id=case.id,
                scenario="You are trying again after a conversation that went wrong. Raise the same things in the "
                f"same order, with the same facts, in words that fit the replies. Last time you wrote:\n{lines}",
                goal="You have made the last of those requests, and have got what you asked for or a clear reason why "
                "you cannot have it.",
                opening=said[0],
                reference_answer=case.expected_answer,
                known_failure=case.known_failure,
                service=seen.service,
                route=seen.route,
                user_id=seen.user_id,
                attributes=seen.attributes,
            )
        )
    return scenarios


def with_personas(scenarios: Sequence[Scenario], personas: Sequence[str]) -> list[Scenario]:
    """Each scenario with each of the built-in personas named."""
    with located("--persona"):
        names = list(dict.fromkeys(map(_persona, personas)))
    if not PERSONAS.keys() >= set(names):
        raise UserError(f"--persona takes one of {', '.join(PERSONAS)}. Describe your own in the scenarios file.")
    return [replace(one, id=f"{one.id}/{name}", persona=name) for one in scenarios for name in names] or [*scenarios]
