"""Who a case is replayed as: the user and the attributes that were recorded with it, as far as the app takes them."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sidecar.gate.apps import ATTRIBUTE, App, AppRequest, parameter_of
from sidecar.masking.masker import HASHED_ID, Masker
from sidecar.model.errors import UserError
from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import Interaction
from sidecar.model.text import fits_a_header

_HASHED_USER = "[MASKED_USER_ID_1]"


def _spellings(attribute: str) -> set[str]:
    return {ATTRIBUTE + attribute, ATTRIBUTE + parameter_of(attribute)}


def _given(recorded: Interaction) -> set[str]:
    """The names that this case can fill."""
    names = {spelling for attribute in recorded.attributes or () for spelling in _spellings(attribute)}
    return names | {"user_id"} if recorded.user_id else names


def slices_of(recorded: Interaction, masker: Masker) -> dict[str, str]:
    """Safe to show. The recorded model, prompt and release are left out, since the app under test has its own."""
    found = (recorded.attributes or {}) | ({"route": recorded.route} if recorded.route else {})
    # A hash keeps two private values apart, where a placeholder would make them one slice.
    hashed = Interaction("", "", "", attributes={name: masker.identifier(value) for name, value in found.items()})
    return masker.case(GoldenCase("", hashed)).interaction.attributes or {}


def is_another_caller(before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    """By the slices of a case in two runs. A hash need not be the same in both."""
    return any(after.get(name, value) != value and not HASHED_ID.fullmatch(value) for name, value in before.items())


class Callers:
    def __init__(self, app: App, cases: Sequence[Interaction]) -> None:
        """Raises UserError if the app needs something that no case has."""
        self._app = app
        self._needs: frozenset[str] = getattr(app, "needs", frozenset())
        attributes = sorted({name for case in cases for name in case.attributes or ()})
        if cases and (unfilled := self._needs.difference(*map(_given, cases))):
            had = f"Their attributes are {', '.join(attributes)[:300]}." if attributes else "They have no attributes."
            raise UserError(
                f"{app.name} needs {min(unfilled).removeprefix(ATTRIBUTE)}, which no case has. {had} "
                "A column of the file is an attribute if mapping.slice_by names it."
            )
        self.unsent = tuple(name for name in attributes if not self._takes(name))

    def _takes(self, attribute: str) -> bool:
        return not self._app.takes.isdisjoint({"attributes", *_spellings(attribute)})

    def request(self, request: AppRequest, recorded: Interaction) -> AppRequest:
        """The app would not know a hashed id, so each becomes a placeholder, which needs a substitute."""
        user = recorded.user_id if "user_id" in self._app.takes else None
        attributes = {
            name: f"[MASKED_{value.upper()}_1]" if HASHED_ID.fullmatch(value) else value
            for name, value in (recorded.attributes or {}).items()
            if self._takes(name)
        }
        return replace(
            request, user_id=_HASHED_USER if HASHED_ID.fullmatch(user or "") else user, attributes=attributes
        )

    def obstacle(self, filled: AppRequest, recorded: Interaction) -> str | None:
        """Why this case cannot be replayed as its own caller."""
        if missing := self._needs - _given(recorded):
            return f"it has no {min(missing).removeprefix(ATTRIBUTE)}, which the app needs"
        values = filled.values()
        for name in getattr(self._app, "in_headers", {}).values():
            if not fits_a_header(values[name]) or values[name] != values[name].strip():
                return f"its {name.removeprefix(ATTRIBUTE)} cannot go in a header, which holds only printable ASCII"
        return None
