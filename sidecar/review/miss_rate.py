"""The miss rate and its companions, for a scrape, for the drift monitor and for people."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from sidecar.config.quality import ReviewSettings
from sidecar.masking.masker import Masker
from sidecar.model.alarm import AuditedMiss
from sidecar.model.calibration import Mistake
from sidecar.model.figures import Confusion, Estimate
from sidecar.model.metrics import Notice, Sample
from sidecar.model.review import AuditedRate, CarryOver, Evidence, Miss, StageTrust, Trust, TrustHeadline
from sidecar.model.times import DAY
from sidecar.model.verdict import Verdict
from sidecar.review import agreement, views
from sidecar.review.carrying import Carried, as_judged
from sidecar.review.strata import StageStrata, Window, frame_of
from sidecar.sampling.editions import ServiceJudge, decided, pause
from sidecar.stats import missrate
from sidecar.stats.missrate import Stratum
from sidecar.store import alarms, cases, golden, kept_verdicts, reviews
from sidecar.store.audit import Drawn
from sidecar.store.database import Tx

_LISTED = 100
_DOUBT = (
    "Scores have fallen, and it is not known yet whether the app or the judge changed. The judge's rates are shown "
    "again when the frozen cases show which one changed, or when the alarm ends."
)
_FEW_WAITING = 0.02  # of the audits
# The reviewers' verdict and the machine's, in the order of Confusion's fields.
_QUADRANTS = ((True, True), (True, False), (False, True), (False, False))
_WORDS = {True: "bad", False: "good"}


def _against(rate: AuditedRate, goal: float) -> Literal["met", "missed", "undecided"]:
    return "met" if rate.upper <= goal else "missed" if rate.lower > goal else "undecided"


def _shares(strata: Sequence[Stratum]) -> list[float] | None:
    cells = [missrate.total(strata, bad=bad, flagged=flagged).value for bad, flagged in _QUADRANTS]
    return [cell / sum(cells) for cell in cells] if sum(cells) else None


def _gauges(name: str, labels: tuple[str, ...], share: Estimate) -> Iterator[Sample]:
    if missrate.is_known(share) and share.value is not None:
        yield Sample(name, labels, share.value)
    yield Sample(f"{name}_lower", labels, share.lower)
    yield Sample(f"{name}_upper", labels, share.upper)


def judge_in_doubt(tx: Tx, service: str) -> bool:
    return any(alarm.signal == "score" and alarm.cause == "unknown" for alarm in alarms.ongoing(tx, service))


class MissRates:
    """One service's, at one moment. With no audit behind it, a stage's interval is 0 to 1."""

    def __init__(
        self, tx: Tx, service: str, judge: ServiceJudge | None, masker: Masker, first_day: int, now: float
    ) -> None:
        self._service, self._judge, self._masker, self._first_day = service, judge, masker, first_day
        self._window = window = Window(tx, service, first_day)
        self._answered = {draw.case_id: draw.answered_at for draw in window.labelled(window.frames)}
        carrying = window.has_other_than(judge.frame if judge else None)
        self._in_doubt = judge is not None and judge_in_doubt(tx, service)
        changed = carrying or self._in_doubt
        self.stages = {"checks": window.checks(changed=changed)}
        self.traffic = sum(one.mass for one in self.stages["checks"].strata)
        self._carry_over, self._waiting, flags = None, 0, None
        if judge and carrying:
            carried = Carried(tx, window, judge, first_day)
            flags, self._waiting, state = carried.flags(), len(carried.waiting), carried.state
            stopped = state.fault if self._waiting and state.used[-1:] == (judge.frame,) else None
            if carried.earlier or carried.examples:
                counts = len(carried.earlier), self._waiting, carried.unscored, len(carried.examples)
                stop = pause(tx, judge.judge, stopped, max(now, state.next_try), now) if stopped else None
                self._carry_over = CarryOver(*counts, stop)
        for stage in ("judge", "pipeline") if judge else ():
            if (view := window.judged(stage, flags, changed=changed)).strata:
                self.stages[stage] = view

    def _is_own(self, draw: Drawn) -> bool:
        return self._judge is not None and frame_of(draw.stratum) == self._judge.frame

    def _share(self, view: StageStrata, of: Callable[[Sequence[Stratum]], Estimate]) -> Estimate:
        doubted = self._in_doubt and view is not self.stages["checks"]
        return of(view.strata) if view.audits and not doubted else Estimate(None, 0.0, 1.0)

    def _rate(self, view: StageStrata, of: Callable[[Sequence[Stratum]], Estimate]) -> AuditedRate:
        share = self._share(view, of)
        if missrate.is_known(share):
            return AuditedRate(share.value, share.lower, share.upper)
        judged = view is not self.stages["checks"]
        needed = None if judged and (self._waiting or self._in_doubt) else missrate.audits_needed(view.strata, of)
        if needed is not None and judged:
            needed = round(needed / self._window.sample_share())
        return AuditedRate(None, share.lower, share.upper, needed)

    def _confusion(self, stage: str) -> list[float] | None:
        strata = self.stages[stage].strata
        # Shares have no interval to show how much of them is a guess.
        guessed = stage != "checks" and (self._in_doubt or self._waiting > _FEW_WAITING * len(self._answered))
        return _shares(strata) if missrate.is_known(missrate.bad(strata)) and not guessed else None

    def figures(self) -> Iterator[Sample]:
        service = self._service
        yield Sample("audits", (service,), len(self._answered))
        if self._answered:
            yield Sample("last_audit_timestamp_seconds", (service,), max(self._answered.values()))
        for stage, view in self.stages.items():
            if not view.audits:
                continue
            yield from _gauges("miss_ratio", (service, stage), self._share(view, missrate.miss))
            yield from _gauges("false_alarm_ratio", (service, stage), self._share(view, missrate.false_alarm))
            for (bad, flagged), share in zip(_QUADRANTS, self._confusion(stage) or (), strict=False):
                yield Sample("confusion_ratio", (service, stage, _WORDS[bad], _WORDS[flagged]), share)
            if stage == "checks":
                yield from _gauges("bad_ratio", (service,), missrate.bad(view.strata))

    def notice(self, settings: ReviewSettings) -> Notice:
        stage = "pipeline" if "pipeline" in self.stages else "checks"
        miss, false_alarm = (self._rate(self.stages[stage], of) for of in (missrate.miss, missrate.false_alarm))
        subject = "the checks and the judge" if stage == "pipeline" else "the checks"
        text = (
            f"Miss rate of {subject}: {_words(miss)}. False alarms: {_words(false_alarm)}. "
            f"From {len(self._answered):,} audits in {settings.window_days} days."
        )
        if not self._answered:
            text = "The miss rate is not known yet, because no audit has been reviewed."
        goals = (_against(miss, settings.miss_goal), _against(false_alarm, settings.false_alarm_goal))
        if "missed" in goals:
            fix = f"The goals are {settings.miss_goal:.0%} and {settings.false_alarm_goal:.0%}. See the judge page."
            return Notice("warning", text, fix, self._service)
        if self._in_doubt and stage != "checks":
            return Notice("info", text, _DOUBT, self._service)
        if (carry_over := self._carry_over) and carry_over.waiting:
            done = f"{carry_over.audits - carry_over.waiting:,} of {carry_over.audits:,}"
            text += f" The judge has changed, and has judged {done} earlier audits again."
            stop = carry_over.pause
            return Notice("info", text, f"{stop.told} {stop.fix}" if stop else "", self._service)
        needed = miss.audits_needed or false_alarm.audits_needed
        fix = f"To measure it, label about {needed:,} more audits on the review page, as time allows." if needed else ""
        return Notice("info", text, fix, self._service)

    def audited_misses(self) -> list[AuditedMiss]:
        """Of the judge's stages, only what it let through in production: a verdict given later is no news of that."""
        found: dict[tuple[str, str], AuditedMiss] = {}
        for stage, view in self.stages.items():
            for draw, weight, flagged in view.audits:
                if draw.bad and weight and (stage == "checks" or self._is_own(draw)):
                    # A case that both frames drew is one piece of evidence.
                    weight += twin.weight if (twin := found.get((stage, draw.case_id))) else 0.0
                    miss = AuditedMiss(draw.interaction_id, self._service, stage, not flagged, weight, draw.answered_at)
                    found[stage, draw.case_id] = miss
        return sorted(found.values(), key=lambda miss: (miss.reviewed_at, miss.interaction_id))

    def _stage(self, stage: str, settings: ReviewSettings) -> StageTrust:
        view = self.stages[stage]
        miss, false_alarm = self._rate(view, missrate.miss), self._rate(view, missrate.false_alarm)
        verdicts = list({draw.case_id: (bool(draw.bad), flagged) for draw, _, flagged in view.audits}.values())
        shares = self._confusion(stage)
        return StageTrust(
            stage=stage,
            audits=len(verdicts),
            miss=miss,
            false_alarm=false_alarm,
            miss_goal=_against(miss, settings.miss_goal),
            false_alarm_goal=_against(false_alarm, settings.false_alarm_goal),
            confusion=Confusion(*shares) if shares else None,
            counts=Confusion(*map(verdicts.count, _QUADRANTS)),
        )

    def _mistakes(self, tx: Tx, stage: str, now: float, *, bad: bool) -> Iterator[Miss]:
        wrong = {
            name: {draw.case_id for draw, _, flagged in view.audits if draw.bad == bad and flagged != bad}
            for name, view in self.stages.items()
        }
        newest = sorted(wrong[stage], key=lambda case_id: (self._answered[case_id], case_id), reverse=True)[:_LISTED]
        found = cases.many(tx, newest)
        copies = {cases.id_of(copy.interaction): copy for copy in cases.copies(tx, newest)}
        verdicts = self._verdicts(tx, copies)
        edited = golden.get(tx, [copy.interaction.key for copy in copies.values()])
        votes = reviews.votes(tx, newest, bad=bad)
        for case in (found[case_id] for case_id in newest):
            seen = copies[case.id].interaction
            kept = edited[seen.key].case if seen.key in edited else None
            # Its review and its golden case can each be changed, but the estimates keep the verdict from the queue.
            corrected = (not bad) in (case.label, kept.label.bad if kept and kept.label else None)
            detail = Mistake.of(seen.key, seen, bad, verdicts.get(case.id), kept.notes if kept else None)
            stages = tuple(name for name, ids in wrong.items() if case.id in ids)
            yield Miss(views.summary(case, seen, now), stages, votes[case.id] > 1, replace(detail, corrected=corrected))

    def _verdicts(self, tx: Tx, copies: dict[str, Evidence]) -> dict[str, Verdict]:
        """The judge's, as they are counted."""
        if (judge := self._judge) is None:
            return {}
        keys = {id_: kept_verdicts.digest(as_judged(self._masker, copy.interaction)) for id_, copy in copies.items()}
        kept = kept_verdicts.of_cases(tx, ((key, judge.edition) for key in keys.values()))
        found = {}
        for id_, key in keys.items():
            if verdict := kept_verdicts.first_verdict(kept.get(key, ())):
                found[id_] = decided(judge.judge, copies[id_].interaction, verdict)
        return found

    def headline(self, settings: ReviewSettings) -> TrustHeadline:
        """The last stage alone, and no cases."""
        stage, bad = self._stage(list(self.stages)[-1], settings), self._rate(self.stages["checks"], missrate.bad)
        return TrustHeadline(settings.window_days, settings.miss_goal, settings.false_alarm_goal, (stage,), bad)

    def record(self, tx: Tx, settings: ReviewSettings, now: float, stage: str | None = None) -> Trust:
        """It lists the mistakes of `stage`, or else those of the last one."""
        listed = stage if stage in self.stages else list(self.stages)[-1]
        drawn = {draw.case_id for draws in self._window.draws.values() for draw in draws}
        return Trust(
            service=self._service,
            window_days=settings.window_days,
            judge_version=self._judge.version if self._judge else None,
            miss_goal=settings.miss_goal,
            false_alarm_goal=settings.false_alarm_goal,
            audits=len(self._answered),
            unanswered=len(drawn) - len(self._answered),
            last_audit_at=max(self._answered.values(), default=None),
            stages=tuple(self._stage(stage, settings) for stage in self.stages),
            bad=self._rate(self.stages["checks"], missrate.bad),
            listed=listed,
            misses=tuple(self._mistakes(tx, listed, now, bad=True)),
            false_alarms=tuple(self._mistakes(tx, listed, now, bad=False)),
            carry_over=self._carry_over,
            doubt=_DOUBT if self._in_doubt and len(self.stages) > 1 else None,
            agreement=agreement.report(tx, self._service, float(self._first_day * DAY), now),
            not_blind=reviews.not_blind(tx, self._service, self._first_day),
        )


def _words(rate: AuditedRate) -> str:
    interval = f"between {rate.lower:.1%} and {rate.upper:.1%}"
    if rate.value is not None:
        return f"{rate.value:.1%} ({interval})"
    return "not known yet" if (rate.lower, rate.upper) == (0, 1) else f"not known yet, but {interval}"
