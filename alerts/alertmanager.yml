# An Alertmanager set-up for rules.yml. It runs as it is, and shows the alerts on Alertmanager's own page.
# To be told of them, give the two receivers a destination, such as the one under "Slack" in docs/guide/incident.md.
route:
  receiver: team
  group_by: [alertname, cluster, namespace, job, service, incident]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity = critical]
      receiver: on-call
    - matchers: [severity = info]
      repeat_interval: 4d

receivers:
  - name: on-call
  - name: team

inhibit_rules:
  # When the judge has moved, a lower score says nothing about the app.
  - source_matchers: [alertname = LLMQualityIncident, kind = judge]
    target_matchers: [alertname = LLMQualityScoreLow]
    equal: [cluster, namespace, job, service]
  - source_matchers: ['alertname =~ "LLMQualitySidecarDown|LLMQualityStoreDown"']
    target_matchers: [area = monitor, severity != critical]
    equal: [cluster, namespace, job]
  - source_matchers: [alertname = LLMQualityJudgeFailing]
    target_matchers: ['alertname =~ "LLMQualityJudgeStalled|LLMQualityJudgeCoverageLow"']
    equal: [cluster, namespace, job]
