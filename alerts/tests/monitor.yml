rule_files: [../rules.yml]
evaluation_interval: 1m

tests:
  - name: the sidecar goes down, while the demo's end and another job's target raise nothing
    interval: 1m
    input_series:
      - {series: 'llm_quality_ready{job="llm",instance="a"}', values: 1x9 stale}
      - {series: 'up{job="llm",instance="a"}', values: 1x9 0x30}
      - {series: 'llm_quality_ready{job="llm-quality-demo",instance="demo"}', values: 1 stale}
      - {series: 'up{job="node",instance="host"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 14m, alertname: LLMQualitySidecarDown}
      - eval_time: 15m
        alertname: LLMQualitySidecarDown
        exp_alerts:
          - exp_labels: {job: llm, severity: critical, area: monitor}
            exp_annotations:
              summary: No sidecar of llm answers
              description: No answer is being checked, and the quality alerts cannot fire.
              runbook: runbook.md#llmqualitysidecardown
      - {eval_time: 30m, alertname: LLMQualityReplicaDown}

  - name: no sidecar was ever scraped
    interval: 1m
    alert_rule_test:
      - {eval_time: 4m, alertname: LLMQualitySidecarDown}
      - eval_time: 5m
        alertname: LLMQualitySidecarDown
        exp_alerts:
          - exp_labels: {severity: critical, area: monitor}
            exp_annotations:
              summary: No sidecar answers
              description: No answer is being checked, and the quality alerts cannot fire.
              runbook: runbook.md#llmqualitysidecardown

  - name: one replica goes down, and another is scaled away
    interval: 1m
    input_series:
      - {series: 'llm_quality_ready{job="llm",instance="a"}', values: 1x30}
      - {series: 'llm_quality_ready{job="llm",instance="failing"}', values: 1x9 stale}
      - {series: 'up{job="llm",instance="failing"}', values: 1x9 0x20}
      - {series: 'llm_quality_ready{job="llm",instance="removed"}', values: 1x2 stale}
      - {series: 'up{job="llm",instance="removed"}', values: 1x2 stale}
    alert_rule_test:
      - {eval_time: 19m, alertname: LLMQualityReplicaDown}
      - {eval_time: 20m, alertname: LLMQualitySidecarDown}
      - eval_time: 20m
        alertname: LLMQualityReplicaDown
        exp_alerts:
          - exp_labels: {job: llm, instance: failing, severity: warning, area: monitor}
            exp_annotations:
              summary: The sidecar failing does not answer
              description: Other replicas do. Traces in its spool wait until it is back.
              runbook: runbook.md#llmqualityreplicadown

  - name: the store goes away
    interval: 1m
    input_series:
      - {series: 'llm_quality_store_up{job="llm",instance="a"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: LLMQualityStoreDown}
      - eval_time: 15m
        alertname: LLMQualityStoreDown
        exp_alerts:
          - exp_labels: {job: llm, severity: critical, area: monitor}
            exp_annotations:
              summary: A sidecar of llm cannot use its store
              description: Traces wait unchecked in the spool, and are refused once it is full.
              runbook: runbook.md#llmqualitystoredown

  - name: a busy service stops on its first day
    interval: 1m
    input_series:
      - &info {series: 'llm_quality_info{job="llm",instance="a",version="0.1.0",url="https://quality.example"}', values: 1x200}
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="shop",model="m"}', values: 0+10x60 600x60}
    alert_rule_test:
      - {eval_time: 95m, alertname: LLMQualityTrafficStopped}
      - eval_time: 101m
        alertname: LLMQualityTrafficStopped
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: warning, area: monitor}
            exp_annotations:
              summary: No traces come from shop
              description: None came in a span of time that usually brings about 300 answers.
              link: &overview https://quality.example/
              runbook: runbook.md#llmqualitytrafficstopped

  - name: content capture is off for one service, and cut now and then for another
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="shop",model="m"}', values: 0+10x150}
      - {series: 'llm_quality_no_content_total{job="llm",instance="a",service="shop",reason="not_captured"}', values: 0x59 0+10x90}
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="search",model="m"}', values: 0+20x150}
      - {series: 'llm_quality_no_content_total{job="llm",instance="a",service="search",reason="cut_telemetry"}', values: 0+1x150}
    alert_rule_test:
      - {eval_time: 80m, alertname: LLMQualityContentNotCaptured}
      - eval_time: 130m
        alertname: LLMQualityContentNotCaptured
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: warning, area: monitor}
            exp_annotations:
              summary: Traces of shop come without the answer
              description: 100% of the last hour's answers had no text to check or judge.
              link: *overview
              runbook: runbook.md#llmqualitycontentnotcaptured

  - name: a judge that is behind but moving is fine, and one that stops is not
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_judge_oldest_wait_seconds{job="llm",instance="a"}', values: 1200x60}
      - {series: 'llm_quality_judged_total{job="llm",instance="a",service="shop"}', values: 0+5x30 150x30}
    alert_rule_test:
      - {eval_time: 45m, alertname: LLMQualityJudgeStalled}
      - eval_time: 51m
        alertname: LLMQualityJudgeStalled
        exp_alerts:
          - exp_labels: {job: llm, severity: warning, area: monitor}
            exp_annotations:
              summary: The judge of llm has stalled
              description: No verdict came for 15 minutes, and a sampled answer has waited for 20m 0s.
              link: *overview
              runbook: runbook.md#llmqualityjudgestalled

  - name: the judge's calls fail
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_judge_calls_total{job="llm",instance="a",purpose="sample"}', values: 0+10x90}
      - {series: 'llm_quality_judge_errors_total{job="llm",instance="a",service="shop",reason="timeout"}', values: 0+1x90}
      - {series: 'llm_quality_judge_errors_total{job="llm",instance="a",service="shop",reason="auth"}', values: 0x39 0+7x50}
    alert_rule_test:
      - {eval_time: 40m, alertname: LLMQualityJudgeFailing}
      - eval_time: 80m
        alertname: LLMQualityJudgeFailing
        exp_alerts:
          - exp_labels: {job: llm, severity: warning, area: monitor}
            exp_annotations:
              summary: Calls to the judge of llm are failing
              description: 80% of the last 30 minutes' calls gave no verdict. The commonest reason is auth.
              link: *overview
              runbook: runbook.md#llmqualityjudgefailing

  - name: coverage counts once the sample is more than a handful
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_judge_coverage_ratio{job="llm",instance="a",service="shop"}', values: 0.8x90}
      - {series: 'llm_quality_sampled_total{job="llm",instance="a",service="shop"}', values: 5x49 50x40}
    alert_rule_test:
      - {eval_time: 79m, alertname: LLMQualityJudgeCoverageLow}
      - eval_time: 80m
        alertname: LLMQualityJudgeCoverageLow
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: warning, area: monitor}
            exp_annotations:
              summary: The score of shop leaves out part of its sample
              description: Only 80% of the weighted sample got a verdict. Errors cluster on long inputs, so the score may be biased.
              link: *overview
              runbook: runbook.md#llmqualityjudgecoveragelow

  - name: the budget starves one service, and merely caps a busy one
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_sample_ratio{job="llm",instance="a",service="shop"}', values: 0.002x90}
      - {series: 'llm_quality_sample_wanted_ratio{job="llm",instance="a",service="shop"}', values: 0.05x90}
      - {series: 'llm_quality_judge_skipped_total{job="llm",instance="a",service="shop",reason="budget"}', values: 0+1x90}
      - {series: 'llm_quality_judged_total{job="llm",instance="a",service="shop"}', values: 0x44 2x45}
      - {series: 'llm_quality_sample_ratio{job="llm",instance="a",service="busy"}', values: 0.004x90}
      - {series: 'llm_quality_sample_wanted_ratio{job="llm",instance="a",service="busy"}', values: 0.05x90}
      - {series: 'llm_quality_judge_skipped_total{job="llm",instance="a",service="busy",reason="budget"}', values: 0+95x90}
      - {series: 'llm_quality_judged_total{job="llm",instance="a",service="busy"}', values: 0+8x90}
    alert_rule_test:
      - {eval_time: 60m, alertname: LLMQualityBudgetStarvesSample}
      - eval_time: 75m
        alertname: LLMQualityBudgetStarvesSample
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: warning, area: monitor}
            exp_annotations:
              summary: The judge's budget starves the sample of shop
              description: It pays for 4% of the wanted sample, and under 4 verdicts an hour. A drop in quality would take days to show.
              link: *overview
              runbook: runbook.md#llmqualitybudgetstarvessample

  - name: a sender with the wrong token, after one stray request
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_requests_refused_total{job="llm",instance="a",reason="undecodable"}', values: 0x9 1x80}
      - {series: 'llm_quality_requests_refused_total{job="llm",instance="a",reason="unauthorized"}', values: 0x39 0+2x50}
    alert_rule_test:
      - {eval_time: 39m, alertname: LLMQualityDataRefused}
      - eval_time: 80m
        alertname: LLMQualityDataRefused
        exp_alerts:
          - exp_labels: {job: llm, reason: unauthorized, severity: warning, area: monitor}
            exp_annotations:
              summary: llm refuses traces (unauthorized)
              description: "Export requests refused in the last 30 minutes: 60."
              link: *overview
              runbook: runbook.md#llmqualitydatarefused

  - name: each real loss alerts, and the drops that are meant do not
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="shop",model="m"}', values: 0+10x60}
      - {series: 'llm_quality_traces_dropped_total{job="llm",instance="a",reason="no_model_call"}', values: 0+50x60}
      - {series: 'llm_quality_interactions_dropped_total{job="llm",instance="a",service="shop",reason="duplicate"}', values: 0+9x60}
      - {series: 'llm_quality_traces_dropped_total{job="llm",instance="a",reason="set_aside"}', values: 0x39 1x20}
      - {series: 'llm_quality_spans_dropped_total{job="llm",instance="a",reason="invalid"}', values: 0x39 1x20}
      - {series: 'llm_quality_requests_refused_total{job="llm",instance="a",reason="too_large"}', values: 0x39 1x20}
      - {series: 'llm_quality_interactions_dropped_total{job="llm",instance="a",service="shop",reason="open_tool_call"}', values: 0x19 10x19 110x20}
    alert_rule_test:
      - {eval_time: 39m, alertname: LLMQualityDataDropped}
      - eval_time: 45m
        alertname: LLMQualityDataDropped
        exp_alerts:
          - exp_labels: {job: llm, reason: set_aside, severity: warning, area: monitor}
            exp_annotations:
              summary: llm drops data (set_aside)
              description: &one_lost "Spans, traces or requests lost in the last 30 minutes: 1."
              link: *overview
              runbook: &dropped runbook.md#llmqualitydatadropped
          - exp_labels: {job: llm, reason: invalid, severity: warning, area: monitor}
            exp_annotations: {summary: llm drops data (invalid), description: *one_lost, link: *overview, runbook: *dropped}
          - exp_labels: {job: llm, reason: too_large, severity: warning, area: monitor}
            exp_annotations: {summary: llm drops data (too_large), description: *one_lost, link: *overview, runbook: *dropped}
          - exp_labels: {job: llm, reason: open_tool_call, severity: warning, area: monitor}
            exp_annotations:
              summary: llm drops data (open_tool_call)
              description: "Spans, traces or requests lost in the last 30 minutes: 110."
              link: *overview
              runbook: *dropped

  # The test's clock starts at 0, so a time before it is negative.
  - name: reviews go stale, but not those of a retired service
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_last_audit_timestamp_seconds{job="llm",instance="a",service="shop"}', values: -1209000x120}
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="shop",model="m"}', values: 0+1x120}
      - {series: 'llm_quality_last_audit_timestamp_seconds{job="llm",instance="a",service="retired"}', values: -9000000x120}
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="retired",model="m"}', values: 500x120}
    alert_rule_test:
      - {eval_time: 70m, alertname: LLMQualityReviewsStale}
      - eval_time: 71m
        alertname: LLMQualityReviewsStale
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: info, area: monitor}
            exp_annotations:
              summary: The miss rate of shop rests on old reviews
              description: The last audit case was reviewed 14d 1h 1m 0s ago.
              link: https://quality.example/review
              runbook: runbook.md#llmqualityreviewsstale

  - name: a job stops, while a daily one is not yet due
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_job_last_success_timestamp_seconds{job="llm",instance="a",task="retention"}', values: 0+60x10 600x90}
      - {series: 'llm_quality_job_interval_seconds{job="llm",instance="a",task="retention"}', values: 30x100}
      - {series: 'llm_quality_job_last_success_timestamp_seconds{job="llm",instance="a",task="calibration"}', values: 0x100}
      - {series: 'llm_quality_job_interval_seconds{job="llm",instance="a",task="calibration"}', values: 86400x100}
    alert_rule_test:
      - {eval_time: 81m, alertname: LLMQualityJobNotRunning}
      - eval_time: 82m
        alertname: LLMQualityJobNotRunning
        exp_alerts:
          - exp_labels: {job: llm, task: retention, severity: warning, area: monitor}
            exp_annotations:
              summary: The scheduled job retention of llm is not running
              description: It last succeeded 1h 12m 0s ago.
              link: *overview
              runbook: runbook.md#llmqualityjobnotrunning

  - name: a message is given up on
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_outbound_failures_total{job="llm",instance="a",target="webhook"}', values: 0x39 1x10}
    alert_rule_test:
      - {eval_time: 44m, alertname: LLMQualityOutboundFailing}
      - eval_time: 45m
        alertname: LLMQualityOutboundFailing
        exp_alerts:
          - exp_labels: {job: llm, target: webhook, severity: info, area: monitor}
            exp_annotations:
              summary: llm cannot deliver to its webhook receiver
              description: "Messages given up on in the last 30 minutes: 1."
              link: *overview
              runbook: runbook.md#llmqualityoutboundfailing

  - name: a check that fails now and then is fine, and one that keeps hanging is not
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_check_errors_total{job="llm",instance="a",service="shop",check="sql"}', values: 0x9 2x29 2+2x60}
    alert_rule_test:
      - {eval_time: 38m, alertname: LLMQualityCheckSkipped}
      - eval_time: 80m
        alertname: LLMQualityCheckSkipped
        exp_alerts:
          - exp_labels: {job: llm, service: shop, check: sql, severity: warning, area: monitor}
            exp_annotations:
              summary: The sql check of shop raises or hangs
              description: "Answers that it skipped in the last 30 minutes: 60."
              link: *overview
              runbook: runbook.md#llmqualitycheckskipped

  - name: new services stay without a name of their own
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_responses_total{job="llm",instance="a",service="other",model="m"}', values: 0+10x150}
    alert_rule_test:
      - {eval_time: 110m, alertname: LLMQualityTooManyServices}
      - eval_time: 130m
        alertname: LLMQualityTooManyServices
        exp_alerts:
          - exp_labels: {job: llm, severity: warning, area: monitor}
            exp_annotations:
              summary: llm has no room for more service names
              description: 'Answers counted as "other" in the last 30 minutes: 300.'
              link: *overview
              runbook: runbook.md#llmqualitytoomanyservices

  - name: a clock jumps two days ahead
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_clock_timestamp_seconds{job="llm",instance="a"}', values: 2+60x9 173400+60x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: LLMQualityClockWrong}
      - eval_time: 15m
        alertname: LLMQualityClockWrong
        exp_alerts:
          - exp_labels: {job: llm, severity: warning, area: monitor}
            exp_annotations:
              summary: The clock of a sidecar of llm is wrong
              description: It differs from the clock of Prometheus by 2d 0h 0m 0s.
              link: *overview
              runbook: runbook.md#llmqualityclockwrong
