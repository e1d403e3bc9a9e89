"""Reads a row of someone's golden set, whatever tool it came from, as the fields of ours."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from sidecar.model.golden_row import FIELDS, CaseFields
from sidecar.read.cells import as_text, content, function, is_nothing, message, structure, tool_call
from sidecar.read.logs import COLUMNS as LOG_COLUMNS
from sidecar.read.rows import column_name

# Each field, and the columns that may hold it, best first.
COLUMNS = {name: LOG_COLUMNS.get(name, (name,)) for name in sorted(FIELDS)} | {
    "id": ("id", "golden_id", "case_id", "test_id", "request_id"),
    "reference_answer": (
        *("reference_answer", "reference", "expected_output", "expected_answer", "expected_response", "expected"),
        *("ground_truth", "ground_truths", "ideal", "ideal_answer", "golden_answer", "correct_answer"),
    ),
    "expected_tools": ("expected_tools", "expected_tool_calls", "reference_tool_calls"),
    "label": ("label", "human_label", "human_verdict", "verdict", "human"),
    "bad": ("bad", "is_bad"),
    "good": ("good", "is_good", "correct", "is_correct", "pass", "passed"),
    "human_score": ("human_score",),
    "reviewers": ("reviewers", "reviewer"),
    "notes": ("notes", "note", "comments", "comment"),
}
_FREE_TEXT = {"id", "service", "category", "input", "reference_answer"}
_NESTS = ("vars", "additional_metadata", "metadata")  # promptfoo and DeepEval
_REFERENCE_ASSERTIONS = ("equals", "factuality", "similar")


def _meanings(**words: str) -> dict[str, str]:
    return {word: meaning for meaning, line in words.items() for word in (meaning, *line.split())}


_LABELS = _meanings(good="pass passed correct ok approved accepted", bad="fail failed incorrect wrong rejected")
_FLAGS = _meanings(yes="true y x 1 1.0", no="false n 0 0.0")
_DIFFICULTIES = _meanings(typical="easy medium normal", edge="edge_case hard", past_failure="failure regression")


def fields_of(row: CaseFields) -> tuple[CaseFields, set[str]]:
    """The fields that the row gives, and the columns that mean nothing to us. Raises ValueError."""
    cells = _unnested(row)
    given: CaseFields = {}
    used = set()
    for field, columns in COLUMNS.items():
        # `prompt` is the question only where nothing else is.
        present = [column for column in columns if column in cells and column not in used]
        if not present:
            continue
        column = next((column for column in present if cells[column] not in (None, "")), present[0])
        used.add(column)
        read: Callable[[Any], Any] = _READERS.get(field) or as_text
        try:
            given[field] = None if _is_blank(field, cells[column]) else read(cells[column])
        except ValueError as error:
            raise ValueError(f"cannot read {column}: {error}") from None
    _split_transcript(given)
    for flag, if_set, if_not in (("bad", "bad", "good"), ("good", "good", "bad")):
        if (value := given.pop(flag, None)) is not None:
            word = if_set if value else if_not
            if given.get("label") not in (None, word):
                raise ValueError(f"the columns label and {flag} disagree")
            given["label"] = word
    if (overall := given.pop("human_score", None)) is not None:
        given["scores"] = (given.get("scores") or {}) | {"overall": overall}
    return given, {column for column in cells.keys() - used if cells[column] is not None}


def _is_blank(field: str, value: Any) -> bool:
    """Where free text is expected, "n/a" may be the very answer."""
    return value is None or (is_nothing(value) and field in _READERS and field not in _FREE_TEXT)


def _unnested(row: CaseFields) -> CaseFields:
    cells = dict(row)
    for nest in _NESTS:
        if isinstance(inner := structure(cells.get(nest)) if nest in cells else None, dict):
            del cells[nest]
            cells = {column_name(key): value for key, value in inner.items()} | cells
    if isinstance(checks := cells.get("assert"), list):
        for check in checks:
            if isinstance(check, dict) and check.get("type") in _REFERENCE_ASSERTIONS:
                cells.setdefault("reference_answer", check.get("value"))
                del cells["assert"]
                break
    return cells


def _split_transcript(given: CaseFields) -> None:
    """Messages that end with the question, or with the question and its answer, as OpenAI Evals and chat logs have."""
    if isinstance(given.get("input"), list):
        given["history"] = given.pop("input")
    elif "input" in given or not given.get("history"):
        return
    turns = [turn for turn in given["history"] if turn["role"] != "system"]
    if system := "\n".join(turn["content"] for turn in given["history"] if turn["role"] == "system"):
        given["system_prompt"] = system
    asked = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=None)
    if asked is not None:
        given["input"] = turns[asked]["content"]
        if turns[-1]["role"] == "assistant":
            given.setdefault("output", turns[-1]["content"])
    given["history"] = turns[:asked]


def _name(value: Any) -> str | None:
    return as_text(value).strip() or None


def _each(read: Callable[[Any], Any], separator: str | None = None) -> Callable[[Any], list[Any] | None]:
    """A reader of a list. Plain text is a list of one, or of the names between separators."""

    def read_all(value: Any) -> list[Any] | None:
        items = structure(value)
        if separator and isinstance(items, str):
            items = [item.strip() for item in items.split(separator) if item.strip()]
        return None if items is None else list(map(read, items if isinstance(items, list) else [items]))

    return read_all


def _turn(turn: Any) -> CaseFields:
    if not isinstance(turn, dict):
        raise ValueError('write the turns as [{"role": "user", "content": "..."}]')
    return asdict(message(turn))


def _question(value: Any) -> str | list[CaseFields]:
    is_chat = value and isinstance(value, list) and all(isinstance(turn, dict) and "content" in turn for turn in value)
    return list(map(_turn, value)) if is_chat else as_text(value)


def _reference(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(answer, str) for answer in value):
        return next(iter(value), None)  # OpenAI Evals lists the answers that will do
    return as_text(value) or None


def _call(value: Any) -> CaseFields:
    return asdict(tool_call(value))


def _one_of(meanings: dict[str, str], value: Any, hint: str = "") -> str:
    word = "_".join(as_text(value).lower().replace("-", " ").split())
    if word not in meanings:
        raise ValueError(f"{as_text(value)[:40]!r} is not {' or '.join(dict.fromkeys(meanings.values()))}{hint}")
    return meanings[word]


def _flag(value: Any) -> bool:
    return _one_of(_FLAGS, value) == "yes"


def _label(value: Any) -> str:
    value = structure(value)
    if isinstance(value, dict) and "bad" in value:
        return "bad" if _flag(value["bad"]) else "good"
    # 1 means a good answer in some data sets and a hallucination in others.
    hint = ". For yes and no, or 1 and 0, name the column after what yes means: good or bad"
    return _one_of(_LABELS, value, hint if as_text(value).strip().lower() in _FLAGS else "")


def _score(value: Any) -> float:
    try:
        if 1 <= (score := float(as_text(value).replace(",", "."))) <= 5:
            return score
    except ValueError:
        pass
    raise ValueError(f"{as_text(value)[:40]!r} is not a score from 1 to 5")


def _scores(value: Any) -> dict[str, float]:
    if not isinstance(scores := structure(value), dict):
        raise ValueError('write them as {"faithfulness": 4}')
    return {criterion: _score(score) for criterion, score in scores.items() if not _is_blank("scores", score)}


def moment(value: Any) -> datetime:
    """An ISO date or time, in UTC unless it says otherwise, or Unix seconds."""
    try:
        is_number = isinstance(value, int | float)
        time = datetime.fromtimestamp(value, UTC) if is_number else datetime.fromisoformat(as_text(value).strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{as_text(value)[:40]!r} is not a date such as 2026-03-31 or 2026-03-31T09:30:00Z") from None


_READERS: dict[str, Callable[[Any], Any]] = {
    "input": _question,
    "reference_answer": _reference,
    "history": _each(_turn),
    "contexts": _each(content),
    "tools": _each(function),
    "label": _label,
    "scores": _scores,
    "human_score": _score,
    "difficulty": lambda value: _one_of(_DIFFICULTIES, value),
    "created_at": lambda value: moment(value).isoformat().replace("+00:00", "Z"),
    **dict.fromkeys(("id", "service", "category", "trace_id"), _name),
    **dict.fromkeys(("tool_calls", "expected_tools"), _each(_call, ",")),
    **dict.fromkeys(("criteria", "reviewers", "flagged_by"), _each(as_text, ",")),
    **dict.fromkeys(("output_schema", "attributes"), structure),
    **dict.fromkeys(("bad", "good", "known_failure", "retired", "expects_json", "partial"), _flag),
}
