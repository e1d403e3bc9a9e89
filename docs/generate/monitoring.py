"""The metrics, the alerts and the dashboards."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from docs.generate.markdown import blocks, codes, from_docstring, meaning_of, table
from sidecar.model.losses import LOSSES
from sidecar.model.metrics import METRICS, PREFIX

_RULES = Path(__file__).parents[2] / "alerts" / "rules.yml"
_MEAN_SCORE = f"""```promql
sum by (service, criterion) (increase({PREFIX}score_weighted_total[1d]))
/
sum by (service, criterion) (increase({PREFIX}score_weight_total[1d]))
```"""
_FIRST_METRICS = {
    "info": "Receiving traces",
    "responses_total": "Checked answers",
    "judge_configured": "Verdicts and scores",
    "slice_responses_total": "Figures by slice",
    "app_latency_answers_total": "The app's usage",
    "queued_total": "Reviews and feedback",
    "miss_ratio": "Trust in the evaluation",
    "drift_alarm": "Alarms and incidents",
    "job_last_success_timestamp_seconds": "Background work",
}


_ABOUT_ALERTS = """
- Each alert has the annotations `summary`, `description` and `runbook`. Most also have a `link` to the sidecar's pages.
- Targets that share the labels `job`, `namespace` and `cluster` count as one fleet. If your Prometheus uses another
  name, such as `kubernetes_namespace`, relabel it.
- In its first week, `LLMQualityTrafficStopped` has no earlier week to compare with. So an app that is silent on
  weekends raises it on its first weekend. A holiday can raise it too.
- When a Prometheus first scrapes a sidecar that has counted a leak or an unsafe answer before, it alerts on those once.
- `alerts/alertmanager.yml` sends critical alerts to the receiver `on-call`, and the others to `team`. It holds back
  alerts that only follow from another, such as a low score while the judge has changed.
"""


def metrics() -> Iterator[str]:
    yield f"""## Metrics

    `GET /metrics` serves these, each with the prefix `{PREFIX}`. None holds a question or an answer. Counters survive a
    restart, and each replica has its own, so add them with `sum`. Gauges are the same on every replica unless they say
    "this instance", so take their `max`. A figure that is not known yet is absent, and is never 0 or NaN."""
    yield """This query gives the mean score over any range. Do not use a range in which the judge version changed: the
    metric `judge_version_timestamp_seconds` says when that was. For each tenant's score, use the metrics
    `slice_score_weighted_total` and `slice_score_weight_total` with `{dimension="tenant"}`, and sum by `value` too."""
    yield _MEAN_SCORE
    groups: dict[str, list[tuple[str, ...]]] = {}
    for name, metric in METRICS.items():
        if name in _FIRST_METRICS:
            rows = groups[_FIRST_METRICS[name]] = []
        meaning, kind = meaning_of(metric.help, name), "counter" if name.endswith("_total") else "gauge"
        if "le" in metric.labels:  # it is exported together with its sum
            continue
        if name.endswith("latency_seconds_total"):
            name, kind = name.removesuffix("_total"), "histogram"
        elif metric.known and "reason" not in metric.labels:
            meaning += f" `{metric.labels[-1]}` is one of {codes(metric.known)}."
        rows.append((f"`{name}`", kind, codes(metric.labels), meaning))
    for title, rows in groups.items():
        yield f"### {title}"
        yield table("Metric|Type|Labels|Meaning", rows)
    yield "### Which values keep their names"
    yield from from_docstring("sidecar.service.traffic")
    yield "### Reasons"
    yield "These are the values of the label `reason`. `sidecar status` shows the same advice for those that occur."
    reasons = [(name, *item) for name, (_, fixes) in LOSSES.items() for item in fixes.items()]
    rows = [(f"`{name}`", f"`{reason}`", fix) for name, reason, fix in reasons if "reason" in METRICS[name].labels]
    yield table("Metric|Reason|What happened, and what to do", rows)


def alerts() -> Iterator[str]:
    yield """## Alerts

    These are the Prometheus rules in [`alerts/rules.yml`](../alerts/rules.yml), which `sidecar monitoring` writes out.
    To change a threshold, edit that file. An alert fires when its condition has held for the time under "Waits". Its
    name links to its section in the runbook."""
    text = _RULES.read_text(encoding="utf-8")
    # An annotation would go out with every alert, so the meaning is the comment under the rule's name.
    comments = {name: re.sub(r"\n *#", "", lines) for name, lines in re.findall(r"- alert: (\w+)((?:\n *#.*)*)", text)}
    rules = [rule for group in yaml.safe_load(text)["groups"] for rule in group["rules"] if "alert" in rule]
    rows = []
    for rule in rules:
        name, labels, section = rule["alert"], rule["labels"], rule["annotations"]["runbook"]
        link = f"[`{name}`](../alerts/{'runbook.md#incidents' if '{{' in section else section})"
        severity = labels.get("severity", "critical or warning")
        rows.append((link, labels["area"], severity, rule.get("for", ""), meaning_of(comments[name], name)))
    yield table("Alert|Area|Severity|Waits|Condition", rows)
    yield from blocks(_ABOUT_ALERTS)
    yield "### Webhook messages"
    yield from from_docstring("exporters.webhook")
    yield "### Evaluation events"
    yield from from_docstring("exporters.events")
    yield "### Dashboards"
    yield from from_docstring("grafana")
