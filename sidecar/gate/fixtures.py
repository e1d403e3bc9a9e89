"""Substitutes for masked values. The app gets them; the judge and the reports get the placeholders back.

A case from production holds placeholders such as `[EMAIL_1]`. The file for `--fixtures`, in TOML or JSON, gives the
values that the app gets in their place:

```toml
EMAIL_1 = "ada@example.com"
MASKED_USER_ID_1 = "test-user"  # for a user id that was stored as a hash

[cases."refund-17"]
EMAIL_1 = "closed-account@example.com"
```

For an attribute that was stored as a hash, the report gives the name to use. In an expected argument, a placeholder
with no substitute matches any value.

Only the app sees a substitute. It becomes the placeholder again before any text goes to the judge or into a report.
This also works if the app changes its letter case, escapes it, or regroups its digits. A part of a value is not
recognised, except for the words of a name.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

import msgspec
from msgspec.structs import replace

from sidecar.masking.finder import Finder
from sidecar.masking.forms import words_of_a_name
from sidecar.masking.view import PLACEHOLDER
from sidecar.model.errors import UserError

T = TypeVar("T")

MAX_VALUES = 1000
MIN_CHARS = 3
_OF_ANOTHER_CASE = "[MASKED_SUBSTITUTE_1]"
_NOT_CONTENT = ("id", "trace_id", "span_id", "role", "gap", "difficulty", "finish_reason")
_NUMBER = re.compile(r"[\d ()+.-]{7,}")
_SEPARATORS = "[ ().-]{0,2}"


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, msgspec.Struct):
        fields = {name: getattr(value, name) for name in value.__struct_fields__ if name not in _NOT_CONTENT}
        return replace(value, **{k: _each_text(v, change) for k, v in fields.items() if not isinstance(v, int | float)})
    if isinstance(value, dict):
        return {_each_text(key, change): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_each_text(item, change) for item in value)
    if type(value) is int:  # a phone number among a tool's arguments
        return value if (changed := change(str(value))) == str(value) else changed
    return value


def placeholders(value: object) -> set[str]:
    return set(PLACEHOLDER.findall(msgspec.json.encode(value).decode()))


def _key(text: str) -> str:
    return re.sub(r"\D", "", text) if _NUMBER.fullmatch(text) else text.casefold()


class _Spellings:
    """Finds values as an app may write them back: in another case, escaped for JSON or a URL, or regrouped."""

    def __init__(self, given: Iterable[tuple[str, str]]) -> None:
        """Takes placeholders with their values. Each word of a name stands for the name, as it does in masking."""
        forms: dict[str, str] = {}
        for placeholder, value in given:
            forms = dict.fromkeys(words_of_a_name(value), value) | forms if placeholder.startswith("[NAME_") else forms
            forms |= dict.fromkeys((json.dumps(value)[1:-1], quote(value, safe=""), quote_plus(value), value), value)
        self._values = {_key(form): value for form, value in forms.items()}
        patterns = map(self._pattern, sorted(forms, key=len, reverse=True))
        self._any = re.compile("|".join([PLACEHOLDER.pattern, *patterns]), re.IGNORECASE)

    @staticmethod
    def _pattern(form: str) -> str:
        if _NUMBER.fullmatch(form) and len(digits := _key(form)) >= 7:
            return rf"(?<!\d)[+(]?{_SEPARATORS.join(digits)}(?!\d)"
        # "Ann" is not to be found in "cannot".
        return re.escape(form) if len(form) >= 8 else rf"(?<![a-z0-9]){re.escape(form)}(?![a-z0-9])"

    def replaced(self, text: str, by_value: Mapping[str, str]) -> str:
        def placeholder(match: re.Match[str]) -> str:
            if PLACEHOLDER.fullmatch(match[0].upper()):
                return match[0]
            return by_value.get(self._values.get(_key(match[0]), ""), _OF_ANOTHER_CASE)

        return self._any.sub(placeholder, text)


class Substitutes:
    """Those of one case."""

    def __init__(self, values: Mapping[str, str], spellings: Iterable[_Spellings] = ()) -> None:
        self.values = dict(values)
        self._spellings = list(spellings)

    def obstacle(self, sent: object) -> str | None:
        """Why this cannot go to the app."""
        missing = sorted(placeholders(sent) - self.values.keys())
        return f"--fixtures has no substitute for {', '.join(missing)}" if missing else None

    def fill(self, value: T) -> T:
        def filled(text: str) -> str:
            return PLACEHOLDER.sub(lambda match: self.values.get(match[0], match[0]), text)

        return cast(T, _each_text(value, filled)) if self.values else value

    def hide(self, value: T) -> T:
        by_value = {text: placeholder for placeholder, text in self.values.items()}
        for spellings in self._spellings:
            value = _each_text(value, lambda text, known=spellings: known.replaced(text, by_value))  # type: ignore[misc]
        return value

    def learn(self, text: str, finder: Finder) -> None:
        """Give the private values in a text placeholders that can be filled again, which the masker's cannot."""
        text = self.hide(text)
        taken, new = placeholders(text) | self.values.keys(), {}
        for value, kind in {text[found.start : found.end]: found.kind for found in finder.find(text)}.items():
            names = (f"[{kind.upper()}_{number}]" for number in range(1, len(taken) + 2))
            taken.add(name := next(name for name in names if name not in taken))
            new[name] = value
            if len(self.values) + len(new) >= MAX_VALUES:
                break  # the masker takes the rest
        if new and len(self.values) < MAX_VALUES:
            self.values |= new
            self._spellings.append(_Spellings(new.items()))


class Fixtures:
    """A table of placeholders for every case, and under `cases` one for each case that needs its own."""

    def __init__(self, table: Mapping[str, Any] | None = None, name: str = "fixtures") -> None:
        shared = dict(table or {})
        cases = shared.pop("cases", {})
        if not isinstance(cases, dict) or not all(isinstance(own, dict) for own in cases.values()):
            raise UserError(f"{name}: `cases` must hold a table of substitutes for each case id.")
        self._shared = _checked({}, shared, name)
        self._cases = {id_: _checked(self._shared, own, f"{name}, case {id_}") for id_, own in cases.items()}
        values = dict.fromkeys(pair for own in (self._shared, *self._cases.values()) for pair in own.items())
        if len({value for _, value in values}) > MAX_VALUES:
            raise UserError(f"{name} has more than {MAX_VALUES:,} different substitutes.")
        self._spellings = [_Spellings(values)] if values else []

    def of(self, *ids: str) -> Substitutes:
        """Those of the first of these cases that has its own."""
        return Substitutes(next((self._cases[id_] for id_ in ids if id_ in self._cases), self._shared), self._spellings)


def _checked(shared: Mapping[str, str], table: Mapping[str, Any], place: str) -> dict[str, str]:
    """Its messages never repeat a value, or a key that may be one."""
    values = dict(shared)
    for number, (key, value) in enumerate(table.items(), 1):
        if not PLACEHOLDER.fullmatch(placeholder := f"[{key.strip('[] ').upper()}]"):
            raise UserError(f"{place}: key {number} is not a placeholder such as EMAIL_1.")
        if type(value) not in (str, int) or len(text := str(value).strip()) < MIN_CHARS or not text.isprintable():
            raise UserError(f"{place}: {placeholder} needs one line of text, of {MIN_CHARS} characters or more.")
        values[placeholder] = text
    if len(set(map(_key, values.values()))) < len(values):
        raise UserError(f"{place}: two placeholders have the same substitute. They stand for different values.")
    return values


def read_fixtures(path: Path | None) -> Fixtures:
    if path is None:
        return Fixtures()
    is_json = path.suffix.lower() == ".json"
    try:
        table = (json.loads if is_json else tomllib.loads)(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not {'JSON' if is_json else 'TOML'} in UTF-8: {error}.") from None
    if not isinstance(table, dict):
        raise UserError(f'{path} must hold one object, such as {{"EMAIL_1": "ada@example.com"}}.')
    return Fixtures(table, str(path))
