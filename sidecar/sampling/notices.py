"""What `sidecar status` says about the judge."""

from collections.abc import Iterator

from sidecar.judge.calls import PASSING
from sidecar.judge.judge import Judge
from sidecar.model.losses import remedy
from sidecar.model.metrics import Notice
from sidecar.model.times import DAY
from sidecar.sampling import records
from sidecar.sampling.budget import Ledger, Pace
from sidecar.sampling.records import JudgeState
from sidecar.sampling.sampler import ServiceShare
from sidecar.store import counters, judge_jobs
from sidecar.store.database import Tx

_LONG_WAIT = 300
_RECENT = 3600
_LEAST_INPUT = 2000  # tokens set aside for the default rubrics and a short case


def about(tx: Tx, judge: Judge, now: float) -> Iterator[Notice]:
    yield from _faults(records.load(tx, JudgeState), judge, now)
    yield from _sample(tx, judge, now)
    used = {sample.labels for _, sample in counters.by_hour(tx, "responses_total", now - DAY)}
    for service, model in sorted(used):
        if judge.wrote(model):
            text = f"The judge is the model that wrote the answers ({model}), and may favour them."
            yield Notice("warning", text, "Set judge.model to a model of another family.", service)


def _faults(condition: JudgeState, judge: Judge, now: float) -> Iterator[Notice]:
    if (fault := condition.fault) and condition.faults:
        lasting = fault.reason not in PASSING or condition.faults > 1
        text = f"The judge gives no verdict ({fault.reason}): {fault.detail}. Sampled cases wait for it."
        yield Notice("error" if lasting else "warning", text, remedy(fault.reason))
    elif fault:  # it may be the fault of one case
        fix = remedy(fault.reason) if fault.reason in PASSING else "Nothing to do yet. The case is tried again."
        yield Notice("warning", f"The last call to the judge failed ({fault.reason}): {fault.detail}.", fix)
    if (lost := condition.lost) and now - condition.lost_at < _RECENT:
        text = f"A case in the last hour got no verdict ({lost.reason}): {lost.detail}."
        yield Notice("warning", text, remedy(lost.reason))
    if now - condition.withheld_at < _RECENT:
        yield Notice(
            "warning",
            "Some cases were not scored against their sources, which were cut in the trace or for the judge.",
            "Raise judge.max_input_chars, or the attribute limits of the app's OpenTelemetry SDK.",
        )
    if condition.version not in ("", judge.version):
        yield Notice(
            "warning",
            f"This replica has judge version {judge.version}, but the scores are those of {condition.version}.",
            "Give all replicas the same judge settings and rubrics. During a deploy this passes by itself.",
        )


def _sample(tx: Tx, judge: Judge, now: float) -> Iterator[Notice]:
    settings = judge.settings
    if not settings.sample_rate and not settings.min_per_day:
        yield Notice("info", "No traffic is sampled for the judge.", "Raise judge.sample_rate or judge.min_per_day.")
    if not Ledger().reply_cap(settings, "sample", _LEAST_INPUT, now):
        yield Notice(
            "error",
            "The judge's limits cannot pay for one call, which sets aside about 2,500 tokens until it is over.",
            "Raise judge.max_calls_per_hour and the daily limits on tokens and cost.",
        )
    backlog, oldest_wait = judge_jobs.waiting(tx, now)
    if oldest_wait > _LONG_WAIT:
        yield Notice(
            "warning",
            f"{backlog:,} sampled cases wait for the judge, the oldest for {oldest_wait / 60:.0f} minutes.",
            "If the judge is up, raise judge.concurrency or its limits, or lower judge.sample_rate.",
        )
    for service, seen_at in records.load(tx, Pace).seen.items():
        share = records.load(tx, ServiceShare, service)
        if now - seen_at < _RECENT and share.granted < 0.9 * share.wanted:
            granted, wanted = (f"{100 * part / share.seen:.3g}%" for part in (share.granted, share.wanted))
            yield Notice(
                "info" if share.granted else "warning",
                f"The budget lowers the judge's sample from {wanted} to {granted} of the traffic.",
                "For narrower intervals, raise judge.max_calls_per_hour and the daily limits on tokens and cost.",
                service,
            )
