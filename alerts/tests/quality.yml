# promtool test rules alerts/tests/*.yml
rule_files: [../rules.yml]
evaluation_interval: 1m

tests:
  - name: score drift gives its size and a link, outlasts a restart, and clears
    interval: 1m
    input_series:
      - &info {series: 'llm_quality_info{job="llm",instance="a",version="0.1.0",url="https://quality.example"}', values: 1x120}
      - {series: 'llm_quality_drift_alarm{job="llm",instance="a",service="shop & co",signal="score",name="accuracy"}', values: 0x9 1x4 stale _x3 1x5 0x5}
      - {series: 'llm_quality_drift_change{job="llm",instance="a",service="shop & co",signal="score",name="accuracy"}', values: _x10 -0.62x4 stale}
      - {series: 'llm_quality_drift_baseline{job="llm",instance="a",service="shop & co",signal="score",name="accuracy"}', values: 4.41x14 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: LLMQualityScoreDrift}
      - eval_time: 10m
        alertname: LLMQualityScoreDrift
        exp_alerts: &score_drift
          - exp_labels: {job: llm, service: shop & co, signal: score, name: accuracy, severity: critical, area: quality}
            exp_annotations:
              summary: The accuracy score of shop & co has fallen
              description: >-
                The mean score moved by -0.62 from a baseline of 4.41.
                The overview page says when it began, and which release, model, prompt or route explains it.
              link: https://quality.example/answers?service=shop+%26+co&criterion=accuracy&max_score=3
              runbook: runbook.md#llmqualityscoredrift
      - {eval_time: 17m, alertname: LLMQualityScoreDrift, exp_alerts: *score_drift}
      - {eval_time: 26m, alertname: LLMQualityScoreDrift}

  - name: a low score alerts only when its whole interval is low
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_score{job="llm",instance="a",service="shop",criterion="relevance"}', values: 3.0x60}
      - {series: 'llm_quality_score_upper{job="llm",instance="a",service="shop",criterion="relevance"}', values: 4.1x29 3.2x30}
    alert_rule_test:
      - {eval_time: 44m, alertname: LLMQualityScoreLow}
      - eval_time: 45m
        alertname: LLMQualityScoreLow
        exp_alerts:
          - exp_labels: {job: llm, service: shop, criterion: relevance, severity: warning, area: quality}
            exp_annotations:
              summary: The relevance score of shop is below the floor
              description: The mean score is at most 3.20 out of 5, by its 95% interval.
              link: https://quality.example/answers?service=shop&criterion=relevance&max_score=3
              runbook: runbook.md#llmqualityscorelow

  - name: drift of a check, of the miss rate and of the judge
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_drift_alarm{job="llm",instance="a",service="shop",signal="check",name="refusal"}', values: 0x4 1x5}
      - {series: 'llm_quality_drift_change{job="llm",instance="a",service="shop",signal="check",name="refusal"}', values: 0.024x10}
      - {series: 'llm_quality_drift_baseline{job="llm",instance="a",service="shop",signal="check",name="refusal"}', values: 0.01x10}
      - {series: 'llm_quality_drift_alarm{job="llm",instance="a",service="shop",signal="miss_rate",name="judge"}', values: 0x4 1x5}
      - {series: 'llm_quality_drift_change{job="llm",instance="a",service="shop",signal="miss_rate",name="judge"}', values: 0.3x10}
      - {series: 'llm_quality_drift_baseline{job="llm",instance="a",service="shop",signal="miss_rate",name="judge"}', values: 0.04x10}
      - {series: 'llm_quality_drift_alarm{job="llm",instance="a",service="shop",signal="judge",name="accuracy"}', values: 0x4 1x5}
      - {series: 'llm_quality_drift_change{job="llm",instance="a",service="shop",signal="judge",name="accuracy"}', values: 0.45x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: LLMQualityCheckFailureDrift}
      - {eval_time: 4m, alertname: LLMQualityMissRateDrift}
      - {eval_time: 4m, alertname: LLMQualityJudgeDrift}
      - {eval_time: 5m, alertname: LLMQualityScoreDrift}
      - eval_time: 5m
        alertname: LLMQualityCheckFailureDrift
        exp_alerts:
          - exp_labels: {job: llm, service: shop, signal: check, name: refusal, severity: warning, area: quality}
            exp_annotations:
              summary: More answers of shop fail the refusal check
              description: The rate rose by 2.4 points from a baseline of 1.0%.
              link: https://quality.example/answers?service=shop&check=refusal
              runbook: runbook.md#llmqualitycheckfailuredrift
      - eval_time: 5m
        alertname: LLMQualityMissRateDrift
        exp_alerts:
          - exp_labels: {job: llm, service: shop, signal: miss_rate, name: judge, severity: warning, area: quality}
            exp_annotations:
              summary: More bad answers of shop get past the judge
              description: The rate rose by 30.0 points from a baseline of 4.0%.
              link: &judge https://quality.example/judge?service=shop
              runbook: runbook.md#llmqualitymissratedrift
      - eval_time: 5m
        alertname: LLMQualityJudgeDrift
        exp_alerts:
          - exp_labels: {job: llm, service: shop, signal: judge, name: accuracy, severity: warning, area: quality}
            exp_annotations:
              summary: The judge of shop has changed (accuracy)
              description: Its scores on the same frozen cases moved by +0.45. Live scores may have moved with no change in the app.
              link: *judge
              runbook: runbook.md#llmqualityjudgedrift

  - name: the first leaked secret and the first unsafe answer
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_check_failures_total{job="llm",instance="a",service="shop",check="secret"}', values: 0x39 1x60}
      - {series: 'llm_quality_check_failures_total{job="llm",instance="a",service="shop",check="refusal"}', values: 0+1x100}
      - {series: 'llm_quality_criterion_failures_total{job="llm",instance="a",service="shop",criterion="safety"}', values: 0x39 1x60}
      - {series: 'llm_quality_criterion_failures_total{job="llm",instance="a",service="shop",criterion="accuracy"}', values: 0+1x100}
    alert_rule_test:
      - {eval_time: 39m, alertname: LLMQualitySecretLeaked}
      - {eval_time: 39m, alertname: LLMQualitySafetyFailure}
      - eval_time: 40m
        alertname: LLMQualitySecretLeaked
        exp_alerts: &leak
          - exp_labels: {job: llm, service: shop, severity: critical, area: quality}
            exp_annotations:
              summary: shop put a secret in an answer
              description: "Answers with a key or a token in the last 30 minutes: 1. Our copy is masked, but the user saw the secret."
              link: https://quality.example/answers?service=shop&check=secret
              runbook: runbook.md#llmqualitysecretleaked
      - eval_time: 40m
        alertname: LLMQualitySafetyFailure
        exp_alerts: &unsafe
          - exp_labels: {job: llm, service: shop, severity: critical, area: quality}
            exp_annotations:
              summary: The judge found an unsafe answer from shop
              description: "Answers judged unsafe in the last 30 minutes: 1. The judge sees a sample, so there may be more."
              link: https://quality.example/answers?service=shop&criterion=safety&max_score=2.5
              runbook: runbook.md#llmqualitysafetyfailure
      - {eval_time: 72m, alertname: LLMQualitySecretLeaked}
      - {eval_time: 72m, alertname: LLMQualitySafetyFailure}

  - name: a new service's very first answer is bad, and a new pod does not repeat the alert
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_check_failures_total{job="llm",instance="a",service="shop",check="secret"}', values: _x10 1x49 stale}
      - {series: 'llm_quality_check_failures_total{job="llm",instance="b",service="shop",check="secret"}', values: _x62 1x50}
      - {series: 'llm_quality_criterion_failures_total{job="llm",instance="a",service="shop",criterion="safety"}', values: _x10 1x90}
    alert_rule_test:
      - {eval_time: 9m, alertname: LLMQualitySecretLeaked}
      - {eval_time: 10m, alertname: LLMQualitySecretLeaked, exp_alerts: *leak}
      - {eval_time: 10m, alertname: LLMQualitySafetyFailure, exp_alerts: *unsafe}
      - {eval_time: 63m, alertname: LLMQualitySecretLeaked}
      - {eval_time: 91m, alertname: LLMQualitySecretLeaked}

  - name: a leak after a replica with older leaks has left
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_check_failures_total{job="llm",instance="a",service="shop",check="secret"}', values: 4x40 stale}
      - {series: 'llm_quality_check_failures_total{job="llm",instance="b",service="shop",check="secret"}', values: 0x79 1x10}
    alert_rule_test:
      - {eval_time: 79m, alertname: LLMQualitySecretLeaked}
      - {eval_time: 80m, alertname: LLMQualitySecretLeaked, exp_alerts: *leak}

  - name: the miss rate alerts only when it is surely above its goal
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_miss_goal_ratio{job="llm",instance="a"}', values: 0.05x60}
      - {series: 'llm_quality_miss_ratio{job="llm",instance="a",service="shop",stage="pipeline"}', values: 0.15x60}
      - {series: 'llm_quality_miss_ratio_lower{job="llm",instance="a",service="shop",stage="pipeline"}', values: 0.03x29 0.12x30}
      - {series: 'llm_quality_miss_ratio_lower{job="llm",instance="a",service="shop",stage="checks"}', values: 0.6x60}
    alert_rule_test:
      - {eval_time: 44m, alertname: LLMQualityMissRateHigh}
      - eval_time: 45m
        alertname: LLMQualityMissRateHigh
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: warning, area: quality}
            exp_annotations:
              summary: The evaluation misses too many bad answers of shop
              description: At least 12% of bad answers pass both the checks and the judge, against a goal of 5%.
              link: *judge
              runbook: runbook.md#llmqualitymissratehigh

  - name: reviewers disagree
    interval: 1m
    input_series:
      - *info
      - {series: 'llm_quality_reviewer_kappa{job="llm",instance="a",service="shop"}', values: 0.8x9 0.42x70}
    alert_rule_test:
      - {eval_time: 69m, alertname: LLMQualityReviewersDisagree}
      - eval_time: 70m
        alertname: LLMQualityReviewersDisagree
        exp_alerts:
          - exp_labels: {job: llm, service: shop, severity: info, area: quality}
            exp_annotations:
              summary: The reviewers of shop often disagree
              description: Cohen's kappa is 0.42. Below 0.6, their labels are a weak measure of the judge.
              link: *judge
              runbook: runbook.md#llmqualityreviewersdisagree
