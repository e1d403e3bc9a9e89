"""Explains an incident: its slice from the tallies, and its kind from a bounded sample of the retained answers.

It loads NumPy, so import it late.
"""

from collections.abc import Sequence
from math import inf
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.drift import quotes, suspects
from sidecar.drift.like_questions import LikeQuestions, Placed, SampledAnswer, match_lost, sample
from sidecar.drift.like_texts import excess
from sidecar.drift.suspects import ChangeTallies, Where
from sidecar.explore.tallies import SliceTallies
from sidecar.model.alarm import Alarm
from sidecar.model.incident import DEPLOYED, POOR_SCORE, FigureChange, Incident, IncidentKind, Quote, figure_of
from sidecar.model.scope import TrafficScope
from sidecar.model.search import AnswerFilter, Bounds
from sidecar.model.slices import COMPLAINED, OTHER_VALUES, USAGE, SliceFigure
from sidecar.model.times import DAY, HOUR
from sidecar.stats.blame import has_values, worse_than
from sidecar.store.database import Tx

_BEFORE_DAYS = 7
_BEFORE, _SINCE, _FAILING = 1200, 400, 100  # answers in each sample
_FEW = 30  # answers from before, below which nothing can be compared
_MOST_FIGURES = 4
_SURE = 4.0  # chance does as much with a probability of exp(-this)
_NEW_EVENT = 8.0  # more, since an alarm dates its change where the contrast is greatest
_LOOP = 5  # calls of one tool in a request
_OF_TOOLS = {"tool_loop", "tool_error", "tool_schema", "tool_correctness"}
_OF_RETRIEVAL = {"retrieval_match", "empty_retrieval", "context_relevance"}
_TELLING = ("score", "check", "signal", "complaints")


class Diagnosis(NamedTuple):
    incident: Incident
    quotes: list[Quote] | None  # None if the answers to compare are gone, so that the earlier ones stand
    settled: bool  # False if a few more answers may well change it


def _figures(alarms: Sequence[Alarm]) -> list[SliceFigure]:
    """Those of quality first, and in each kind the one that moved most."""

    def rank(alarm: Alarm, figure: SliceFigure) -> tuple[bool, int, float]:
        size = abs(alarm.level - alarm.baseline) / figure.tolerance(alarm.baseline)
        return figure.name in USAGE, _TELLING.index(figure.kind), -size

    ranked = sorted((rank(alarm, figure), figure) for alarm in alarms if (figure := figure_of(alarm)))
    return list(dict.fromkeys(figure for _, figure in ranked))


def is_of_judge(alarms: Sequence[Alarm]) -> bool:
    """Whether the judge has moved, and nothing shows that the app has too."""
    of_app = any(alarm.cause == "app" or alarm.signal in ("check", "signal", "feedback") for alarm in alarms)
    return not of_app and any(alarm.cause == "judge" for alarm in alarms)


def _is_watered_down(new: Incident, told: Incident) -> bool:
    """While a change lasts, further answers add to the evidence for it. Those that come after its end take from it."""
    if not (new.figures and told.figures and told.told_at and new.slice == told.slice):
        return False
    now, then = new.figures[0], told.figures[0]
    if now.before is None or (now.kind, now.name) != (then.kind, then.name) or not _FEW <= then.count <= now.count:
        return False
    return (now.since - now.before) ** 2 * now.count < (then.since - now.before) ** 2 * then.count


class Diagnoser:
    """One look at one incident, in a reading transaction."""

    def __init__(
        self, tx: Tx, tallies: SliceTallies, incident: Incident, others: Sequence[Incident], now: float
    ) -> None:
        """`others` are incidents about the same figures. A later one ends the time that this one is judged by."""
        starts = [one.began_at for one in others if one.id > incident.id and one.began_at > incident.raised_at]
        self._until = min(starts, default=None)
        blamed = [one.slice for one in others if one.id < incident.id and one.ended_at is None]
        began = median_low([a.began_at for a in incident.alarms if a.began_at <= incident.raised_at] or [now])
        self._tx, self._dimensions, self._now = tx, tallies.dimensions, now
        self._incident = incident = replace(incident, began_at=min(began, incident.raised_at, now))
        began, self._raised = incident.began_at, min(incident.raised_at, now)
        past = tallies.period(tx, incident.service, (began - _BEFORE_DAYS * DAY) // DAY * DAY, began, now)
        first = float(past.sums([], keep=lambda _: False)["first"].min(initial=began))
        # The change may be older than its alarm thinks, so "before" ends well before it.
        self._cut = began - min(2 * (self._raised - began) + HOUR / 6, (began - first) / 4)
        figures = _figures(incident.alarms)[:_MOST_FIGURES]
        self._change = ChangeTallies(
            past.within(past.since, self._cut), past.within(began, self._until), figures, blamed
        )

    def explain(self) -> Diagnosis:
        incident, change = self._incident, self._change
        figures = _figures(incident.alarms)
        if is_of_judge(incident.alarms) or not figures:
            kind: IncidentKind = "judge" if is_of_judge(incident.alarms) else "unknown"
            return Diagnosis(replace(incident, kind=kind, slice={}, share=None, figures=(), arrived={}), [], True)
        if self._has_eased():  # further healthy answers would only water down its figures
            return Diagnosis(replace(incident, eased=True), None, True)
        incident = replace(incident, eased=False)
        where, settled = self._suspect(figures, self._dimensions)
        if figures[0].name in USAGE or figures[0] == COMPLAINED:
            figures = [*self._unalarmed_falls(where), *figures]
        reading = _AnswerSamples(self._tx, change, self._scopes(where), figures)
        kind = reading.kind(incident.kind) or incident.kind  # what was sure once stands until something else is
        if kind == "questions" and where.keys() & set(DEPLOYED):  # it answers the old questions as well as ever
            where, _ = self._suspect(figures, [name for name in self._dimensions if name not in DEPLOYED])
        share = self._answers(1, where) / total if (total := self._answers(1, {})) else None
        if share and kind == "questions":
            share = share * reading.new_share() if reading.questions else incident.share
        incident = replace(
            incident,
            kind=kind,
            slice=where,
            share=share and round(share, 4),
            arrived={} if kind == "questions" or where.keys() & set(DEPLOYED) else self._arrived(where),
            figures=tuple(filter(None, (self._moved(figure, where) for figure in figures[:_MOST_FIGURES]))),
            checks=self._failed_checks(where),
        )
        if _is_watered_down(incident, told := self._incident):
            incident = replace(incident, figures=told.figures, checks=told.checks)
        if (quoted := reading.quotes(kind)) is not None:
            incident = replace(incident, prompt_changed=any(quote.role.startswith("prompt") for quote in quoted))
        return Diagnosis(incident, quoted, settled and kind != "unknown")

    def _has_eased(self) -> bool:
        """Whether the last quarter of its time is mostly as before, or its release or prompt was withdrawn."""
        incident, end = self._incident, self._until or self._now
        if not (incident.told_at and incident.figures) or (told := incident.figures[0]).before is None:
            return False
        start = end - (end - incident.began_at) / 4
        if any(alarm.raised_at >= start and alarm.ended_at is None for alarm in incident.alarms):
            return False
        lately = self._change.during(start, self._until)
        found = self._moved(SliceFigure(told.kind, told.name), incident.slice, lately)
        if found is None and incident.share and incident.slice.keys() & set(DEPLOYED):
            own = lately.sums(1, incident.slice).where(incident.slice)["answers"].sum()
            return bool(not own and lately.sums(1, ())["answers"].sum() * incident.share >= _FEW)
        if found is None or found.count < _FEW:
            return False
        return (found.since - told.before) / ((told.since - told.before) or inf) < 1 / 4

    def is_another_event(self, alarm: Alarm) -> bool:
        """Whether its figure took a step of its own, after this incident was raised.

        It is tested inside and outside the incident's slice, since a rollout that goes on makes steps in the whole.
        """
        incident, within = self._incident, dict(alarm.within)
        if (figure := figure_of(alarm)) is None:
            return False
        if any(within.get(name, value) != value for name, value in incident.slice.items()):
            return True
        since = self._change.since
        step = ChangeTallies(since.within(since.since, alarm.began_at), since.within(alarm.began_at, None), [figure])
        scale, apart = self._change.scale(figure), len(within | incident.slice) <= 2
        steps, whole = (
            change.split(figure, incident.slice, within) if apart else [change.of(figure, within)]
            for change in (step, self._change)
        )
        for (meanwhile, latest), (before, _) in zip(steps, whole, strict=True):
            sure = worse_than(latest, meanwhile, scale, scale.tolerance / 2)
            # Less is enough if the figure stayed healthy for long after the incident began.
            stayed = sure and has_values(before) and meanwhile.n >= 2 * latest.n
            stayed = stayed and meanwhile.mean - before.mean < (latest.mean - before.mean) / 4
            if sure >= (_SURE - 1 if stayed else _NEW_EVENT):
                return True
        return False

    def _suspect(self, figures: Sequence[SliceFigure], dimensions: Sequence[str]) -> suspects.BlamedSlice:
        incident = self._incident
        hints = list({alarm.within: dict(alarm.within) for alarm in incident.alarms[:5] if alarm.within}.values())
        # An alarm may date its change too early, and the judge looks harder once a series leans.
        later = self._change.during((incident.began_at + self._raised) / 2, self._until)
        return suspects.find([self._change, later], figures[:_MOST_FIGURES], dimensions, hints, incident.slice)

    def _answers(self, side: int, where: Where) -> float:
        return float(self._change.sums(side, where).where(where)["answers"].sum())

    def _unalarmed_falls(self, where: Where) -> list[SliceFigure]:
        """Figures of quality that have surely fallen, although their own series have not alarmed yet."""
        known = self._change.since.sums([]).figures
        own = [f for f in known if f.kind == "score" or (f.kind == "check" and f.name not in USAGE)]
        return [figure for figure in own if self._change.rise(figure, where) >= _NEW_EVENT]

    def _scopes(self, where: Where) -> tuple[TrafficScope, TrafficScope]:
        """Where to sample before and since. The second stays near the start, or a recovery would change the kind."""
        incident = self._incident
        lasting = {name: value for name, value in where.items() if name not in DEPLOYED}
        earlier = next((each for each in (where, lasting) if self._answers(0, each) >= 3 * _FEW), {})
        end = self._until or self._now + 1
        pace = max(self._answers(1, where), 1) / max(end - incident.began_at, 1)
        until = min(self._raised + 0.75 * _SINCE / pace, end)
        return (
            TrafficScope(incident.service, None, self._cut, dict(earlier)),
            TrafficScope(incident.service, incident.began_at, until, dict(where)),
        )

    def _moved(self, figure: SliceFigure, where: Where, change: ChangeTallies | None = None) -> FigureChange | None:
        change = change or self._change
        (before, since), rest = change.split(figure, where)
        if not has_values(since):
            return None
        top = figure.scale[1] if figure.scale and figure.worse < 0 else None
        then, now, beside = (
            round(side.mean if top is None else top - side.mean, 5) if has_values(side) else None
            for side in (before if has_values(before) else rest.before, since, rest.since)
        )
        return FigureChange(figure.kind, figure.name, then, now or 0.0, beside, int(since.n))

    def _failed_checks(self, where: Where) -> tuple[FigureChange, ...]:
        sums = self._change.since.sums([], where, keep=lambda name: name.startswith(("ran:", "failed:")))
        failed = sorted((-sums.total(figure).wx, figure) for figure in sums.figures if figure.kind == "check")
        return tuple(filter(None, (self._moved(figure, where) for count, figure in failed[:_MOST_FIGURES] if count)))

    def _arrived(self, where: Where) -> dict[str, str]:
        """What had little or none of the traffic before, and has most of the traffic since."""
        found = {}
        for name in DEPLOYED if len(where) < 2 else ():
            sums = self._change.sums(1, {name, *where}).where(where)
            for value, count in zip(sums.values(name), sums["answers"].tolist(), strict=True):
                most = count > sums["answers"].sum() / 2 and value not in ("", OTHER_VALUES)
                if most and self._answers(0, {**where, name: value}) < self._answers(0, where) / 10:
                    found[name] = value
        return found


class _AnswerSamples:
    """What samples of the answers before and since say."""

    def __init__(
        self, tx: Tx, change: ChangeTallies, scopes: tuple[TrafficScope, TrafficScope], figures: Sequence[SliceFigure]
    ) -> None:
        self._tx, self._change, self._figures, self._lead = tx, change, figures, figures[0]
        self._earlier, self._where = scopes[0].slices, scopes[1].slices
        self._before, self._since = (
            sample(tx, AnswerFilter(scope), most) for scope, most in zip(scopes, (_BEFORE, _SINCE), strict=True)
        )
        self._poor = self._poor_answers(replace(scopes[1], until=change.since.until + 1e-3))
        asked = [[one for one in side if one.question] for side in (self._before, self._since)]
        asked[1] = asked[1][: max(len(asked[0]) // 2, 1)]
        self.questions: LikeQuestions | None = None
        self._usual: list[Placed] = []
        self._failing: list[Placed] = []
        if len(asked[0]) >= _FEW and asked[1]:
            failing = [one for one in sample(tx, self._poor, _FAILING) if one.question]
            self.questions = LikeQuestions(asked[0], asked[1], failing, self._is_poor)
            self._usual = [self.questions.place(one) for one in asked[1]]
            self._failing = [self.questions.place(one) for one in failing]

    def _poor_answers(self, scope: TrafficScope) -> AnswerFilter:
        kind, name = lead = self._lead
        if kind == "score":
            return AnswerFilter(scope, score=Bounds(name, high=POOR_SCORE))
        if kind != "signal":
            return AnswerFilter(scope, check=name) if kind == "check" else AnswerFilter(scope, liked=False)
        values = sorted(lead.worse * value for one in self._before if (value := one.signals[name]) is not None)
        edge = values[int(0.95 * len(values))] + 1e-6 if values else -inf
        bounds = Bounds(name, low=edge) if lead.worse > 0 else Bounds(name, high=max(-edge, 0.0))
        return AnswerFilter(scope, signal=bounds)

    def kind(self, told: IncidentKind) -> IncidentKind | None:
        """The kind that people were told stays on half the evidence, or it would come and go with chance."""
        names = {figure.name for figure in self._figures}
        if names & _OF_TOOLS or self._tools_went_wrong():
            return "tools"
        if self._lead.name in USAGE:
            return "usage"
        is_new = self._questions_are_new(0.5 if told == "questions" else 1)
        if is_new:
            return "questions"
        if is_new is None and told == "questions":
            return None
        if self._retrieval_fell(0.5 if told == "retrieval" else 1) or (names & _OF_RETRIEVAL and is_new is False):
            return "retrieval"
        # Users also complain of prices and rules, so complaints alone do not show that the answers are worse.
        return "answers" if is_new is False and self._lead != COMPLAINED else None

    def _tools_went_wrong(self) -> bool:
        """A loop may pass the check for one, as when each call asks for a further page."""
        before, since = (
            [one.repeats >= _LOOP or bool(one.failed & _OF_TOOLS) for one in side]
            for side in (self._before, self._since)
        )
        usual = (sum(before) + 1) / (len(before) + 2)
        return sum(since) > 2 * usual * len(since) and excess(sum(since), len(since), usual) >= _SURE

    def _share_of_failures_added(self) -> float:
        """The rest would have failed anyway, and their questions are the old ones."""
        if (bounds := self._poor.signal) and bounds.name:
            before, since = (
                sum(bounds.admit(one.signals[bounds.name]) for one in side) / len(side)
                for side in (self._before, self._since)
            )
        else:
            sides = self._change.of(self._lead, self._earlier).before, self._change.of(self._lead, self._where).since
            before, since = (side.mean if has_values(side) else 0.0 for side in sides)
        return 1 - before / since if since > before else 0.0

    def _questions_are_new(self, bar: float) -> bool | None:
        """Whether the added failures are on new questions, and the old ones go as before. None if that is not sure."""
        if len(self._failing) < 3:
            return None
        failed = {one.answer.id for one in self._failing}
        others = [one for one in self._usual if one.answer.id not in failed and not self._is_poor(one.answer)]
        new, count = sum(one.is_new for one in self._failing), len(self._failing)
        usual = (sum(one.is_new for one in others) + 0.5) / (len(others) + 5)
        if new > count / 2 and sum(not one.is_new for one in others) < 3:  # no old question is seen to go well
            return True if self._where and not self._where.keys() & set(DEPLOYED) else None
        if (new / count - usual) / (1 - usual) < bar * max(0.25, 0.45 * self._share_of_failures_added()):
            return False
        return True if excess(new, count, usual) >= _SURE else None

    def _is_poor(self, answer: SampledAnswer) -> bool:
        poor = self._poor
        return poor.check in answer.failed or bool(poor.signal and poor.signal.admit(answer.signals[self._lead.name]))

    def _retrieval_fell(self, bar: float) -> bool:
        """In the old questions as a whole, or by far in those that fail."""
        for placed, least in ((self._usual, 0.07), (self._failing, 0.25)):
            lost, error = match_lost([one for one in placed if not one.is_new])
            if lost >= bar * max(least, 3 * error):
                return True
        return False

    def new_share(self) -> float:
        return sum(one.is_new for one in self._usual) / len(self._usual)

    def quotes(self, kind: IncidentKind) -> list[Quote] | None:
        if not self.questions:
            return None
        return quotes.choose(self._tx, self._lead, self._before, self._failing, kind)
