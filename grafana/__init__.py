"""The Grafana dashboards as code. `python -m grafana` writes them to grafana/dashboards.

The [three dashboards](guide/watch.md#use-grafana) have these variables. To edit a dashboard in Grafana, import a copy
and make it editable in its settings.

Variable | What to choose
- Job, Namespace, Instance | All, by default. If staging and production have a service of the same name, choose one job
  or namespace.
- Service | One service, since the scores of two services cannot be added.
- Criterion | The scores to draw and compare.
- Dimension, Value | The slices to show, such as tenants. A panel shows ten at most.
- Stage | `pipeline` is the checks and the judge together. With no judge, choose `checks`.

- A score is green from 4, orange from 3.5, and red below that. So a score can be green during an incident.
- "Score now" covers the latest verdicts, whatever the time range. The bars by slice, model and release cover the time
  range, and are blank if the judge version changed within it.
- `(other)` and `other` stand for all values that have no name in the metrics. `unknown` stands for answers that name no
  model or release.
- Counts are Prometheus's estimates, and miss what a new slice counted before its first scrape. `sidecar status` has
  exact totals.
"""
