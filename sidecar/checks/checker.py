"""Runs the checks that apply to an interaction's service and slices."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sidecar.checks import leaks, request, shape
from sidecar.checks.custom import CustomCheckError, CustomChecks
from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.language import language
from sidecar.checks.links import ungrounded_link
from sidecar.checks.numbers import ungrounded_number
from sidecar.checks.options import CheckSetup
from sidecar.checks.refusal import refusal
from sidecar.checks.repetition import repetition
from sidecar.checks.risk import risk, unsupported
from sidecar.checks.subject import Subject
from sidecar.config.checks import CheckOptions, ChecksSettings
from sidecar.config.section import Target
from sidecar.model.errors import UserError, where
from sidecar.model.interaction import Checked, Failure, Interaction, quote, quoted_end

log = logging.getLogger(__name__)

# A check is named after its function, whose docstring goes into the reference.
# An empty answer meets only the first group, so one fault is counted once.
_OF_ANY_ANSWER = (shape.empty, shape.truncated, refusal)
_OF_TEXT = (
    shape.length,
    shape.json,
    shape.required_sections,
    shape.regex,
    ungrounded_link,
    ungrounded_number,
    leaks.pii,
    leaks.secret,
    leaks.prompt_leak,
    leaks.template_leak,
    repetition,
    language,
)
_OF_REQUEST = (
    request.app_error,
    request.empty_retrieval,
    request.tool_loop,
    request.tool_error,
    request.tool_schema,
    request.latency,
    request.tokens,
)
CHECKS = _OF_ANY_ANSWER + _OF_TEXT + _OF_REQUEST
BUILT_IN = tuple(check.__name__ for check in CHECKS)

_TARGETS = set(Target.model_fields)
_Named = list[tuple[str, Callable[[Any, CheckSetup], CheckResult]]]


class _CheckPlan:
    """The checks that are on under one combination of overrides."""

    def __init__(self, settings: CheckOptions, custom: _Named) -> None:
        def on(checks: Sequence[Callable[[Any, CheckSetup], CheckResult]]) -> _Named:
            return [(check.__name__, check) for check in checks if settings.modes.get(check.__name__) != "off"]

        self.options = CheckSetup(settings)
        self.of_blank, self.of_text, self.of_request = (
            on(_OF_ANY_ANSWER),
            on(_OF_ANY_ANSWER + _OF_TEXT),
            on(_OF_REQUEST),
        )
        self.custom = [(name, check) for name, check in custom if settings.modes.get(name) != "off"]


class Checker:
    def __init__(self, settings: ChecksSettings) -> None:
        if taken := settings.custom.keys() & set(BUILT_IN):
            raise UserError(f"Bad setting checks.custom.{min(taken)}: a built-in check has that name.")
        self.names: tuple[str, ...] = (*BUILT_IN, *settings.custom)
        for options in (settings, *settings.overrides):
            if unknown := options.modes.keys() - set(self.names):
                raise UserError(
                    f"Unknown check {min(unknown)} in checks.modes. The checks are {', '.join(self.names)}."
                )
        self._settings = settings
        self.custom = CustomChecks(settings.custom)
        self._custom: _Named = [*self.custom.checks]
        self._logged: set[str] = set()
        self._prepared: dict[int, Subject] = {}
        self._plans: dict[tuple[int, ...], _CheckPlan] = {(): _CheckPlan(settings, self._custom)}
        # Each override is compiled now, so that a bad one stops the start, and its schema file is read only once.
        self._overrides = [CheckSetup(override) for override in settings.overrides]
        self._dimensions = sorted({name for override in settings.overrides for name in override.slice})
        self._plan = lru_cache(maxsize=4096)(self._plan_for)

    def prepare(self, batch: Sequence[Interaction]) -> None:
        """Do what is cheaper for a whole batch, which makes `run` several times quicker for each of it."""
        if self._custom:
            self.custom.run_ahead([(name, i) for i in batch if i.answered for name, _ in self._plan_of(i).custom])
        with suppress(Exception):  # `run` then meets it again, for the one that is at fault
            self._prepared = {id(subject.interaction): subject for subject in _subjects(batch)}

    def run(self, interaction: Interaction) -> Checked:
        plan = self._plan_of(interaction)
        subject = self._prepared.pop(id(interaction), None) or _subjects([interaction])[0]
        options, answer = plan.options, subject.answer
        groups: list[tuple[object, _Named]] = [(interaction, plan.of_request)]
        if subject.answered:
            subject.sensitive = options.finder.find(answer)
            groups += (subject, plan.of_blank if shape.is_blank(answer) else plan.of_text), (interaction, plan.custom)
        passed, failures, raised = [], [], []
        for argument, checks in groups:
            for name, check in checks:
                try:
                    outcome = check(argument, options)
                except (Exception, SystemExit) as error:
                    raised.append(name)
                    self._log_once(name, error)
                    continue
                if outcome is True:
                    passed.append(name)
                elif outcome is not None:
                    failures.append(_failure(name, outcome, answer, options.settings.modes.get(name)))
        novel, match = unsupported(subject, failures), subject.retrieval_match
        return Checked(
            interaction, tuple(passed), tuple(failures), tuple(raised), risk(subject, failures, novel), novel, match
        )

    def _plan_of(self, interaction: Interaction) -> _CheckPlan:
        return self._plan(interaction.service, interaction.route, *map(interaction.value_of, self._dimensions))

    def _plan_for(self, service: str, route: str | None, *slice_values: str | None) -> _CheckPlan:
        overrides, slices = self._settings.overrides, dict(zip(self._dimensions, slice_values, strict=True))
        matching = tuple(index for index, override in enumerate(overrides) if override.applies(service, route, slices))
        if matching not in self._plans:
            values: dict[str, Any] = {}
            modes, schema = dict(self._settings.modes), self._plans[()].options.schema
            for index in matching:
                override = overrides[index]
                values |= {name: getattr(override, name) for name in override.model_fields_set - _TARGETS}
                modes |= override.modes
                schema = self._overrides[index].schema or schema
            plan = _CheckPlan(
                self._settings.model_copy(update=values | {"modes": modes, "json_schema": None}), self._custom
            )
            plan.options.schema = schema
            self._plans[matching] = plan
        return self._plans[matching]

    def _log_once(self, name: str, error: BaseException) -> None:
        if name not in self._logged:
            self._logged.add(name)
            log.warning("The check %s raised %s.", name, error if type(error) is CustomCheckError else where(error))


def _subjects(batch: Sequence[Interaction]) -> list[Subject]:
    if subjects := list(map(Subject, batch)):
        from sidecar.checks.signals import compare  # with numpy, which an idle sidecar does without

        compare(subjects)
    return subjects


def _failure(name: str, finding: Finding, answer: str, mode: str | None) -> Failure:
    reason, start, end, flags = finding
    flags = bool(flags) if mode is None else mode == "flag"
    if start is None or end is None or not 0 <= start < (end := min(end, len(answer))):
        return Failure(name, reason, flags)
    return Failure(name, reason + quote(answer[start : quoted_end(start, end)]), flags, start, end)
