# Recording and alerting rules for llm-quality-sidecar. runbook.md has a section for each alert.
# The comment under an alert's name is its condition in words, which docs/reference.md shows.
#
# A deployment is a scrape job in one namespace of one cluster; either label may be absent. Counters are summed over its
# replicas, and gauges take the max.
# Links and sizes are looked up in the annotations, not joined in, so that a missing one cannot silence an alert.
groups:
  - name: llm-quality-answers
    rules:
      # For your own rules on single series. last_over_time carries an alarm over a restart.
      - record: job_service_signal_name:llm_quality_drift_alarm:max
        expr: max by (cluster, namespace, job, service, signal, name) (last_over_time(llm_quality_drift_alarm[10m]))
      # While no replica can read its store, as in a restart, the last value stands for ten minutes. Otherwise an
      # incident would resolve and fire again. last_over_time would also keep the labels of before a revision.
      - record: job_service_incident:llm_quality_incident:max
        expr: |
          max by (cluster, namespace, job, service, incident, kind, slice, severity) (llm_quality_incident)
          or (
            job_service_incident:llm_quality_incident:max
            and on (cluster, namespace, job) max_over_time(llm_quality_store_up[10m]) == 1
            unless on (cluster, namespace, job) llm_quality_store_up == 1
          )
      - record: job_service:llm_quality_secret_leaks:sum
        expr: sum by (cluster, namespace, job, service) (llm_quality_check_failures_total{check="secret"})
      - record: job_service:llm_quality_safety_failures:sum
        expr: sum by (cluster, namespace, job, service) (llm_quality_criterion_failures_total{criterion="safety"})

      # It has no `for`: the sidecar's sequential tests have done the waiting. Its severity is a label of the metric.
      - alert: LLMQualityIncident
        # An incident is open. The labels `incident`, `kind` and `slice` say which one, why and for whom. It is critical
        # if its kind is `retrieval`, `answers` or `tools`, or if a score fell and the kind is still `unknown`.
        expr: job_service_incident:llm_quality_incident:max == 1
        labels: {area: quality}
        annotations:
          summary: >-
            {{ if eq $labels.kind "retrieval" }}Retrieval got worse
            {{- else if eq $labels.kind "questions" }}People ask something new
            {{- else if eq $labels.kind "answers" }}Answers got worse
            {{- else if eq $labels.kind "tools" }}Tools fail or loop
            {{- else if eq $labels.kind "usage" }}Requests cost more
            {{- else if eq $labels.kind "judge" }}The judge changed
            {{- else }}Quality changed{{ end }} in {{ $labels.service }}{{ with $labels.slice }}, for {{ . }}{{ end }}
          description: >-
            {{ $series := printf "{cluster=%q,namespace=%q,job=%q,service=%q,incident=%q}" $labels.cluster $labels.namespace $labels.job $labels.service $labels.incident -}}
            {{ with print "llm_quality_incident_since" $series | query -}}
            The figure {{ first . | label "figure" }} went
            {{- with print "max(llm_quality_incident_before" $series ")" | query }} from {{ first . | value | printf "%.4g" }}{{ end }}
            to {{ first . | value | printf "%.4g" }}. {{ end -}}
            The incident's page has the evidence.
          link: >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end -}}
            /incidents/{{ $labels.incident }}
          runbook: runbook.md#incident-{{ $labels.kind }}

      # The upper end of the interval, so that a few unlucky verdicts are not enough. 3.5 is the floor.
      - alert: LLMQualityScoreLow
        # The whole 95% interval of a score is below 3.5.
        expr: max by (cluster, namespace, job, service, criterion) (last_over_time(llm_quality_score_upper[10m])) < 3.5
        for: 15m
        labels: {severity: warning, area: quality}
        annotations:
          summary: "The {{ $labels.criterion }} score of {{ $labels.service }} is below the floor"
          description: The mean score is at most {{ $value | printf "%.2f" }} out of 5, by its 95% interval.
          link: >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end -}}
            /answers?service={{ urlquery $labels.service }}&criterion={{ urlquery $labels.criterion }}&max_score=3
          runbook: runbook.md#llmqualityscorelow

      # increase() misses a series that first appears at 1, as for a new service, so the total is also compared with
      # its past. That past is the job's, since a stored counter comes back under a new instance label with each pod.
      - alert: LLMQualitySecretLeaked
        # An answer failed the `secret` check in the last 30 minutes.
        expr: |
          job_service:llm_quality_secret_leaks:sum
            - (max_over_time(job_service:llm_quality_secret_leaks:sum[3d] offset 30m) or 0 * job_service:llm_quality_secret_leaks:sum)
            > 0
          or sum by (cluster, namespace, job, service) (increase(llm_quality_check_failures_total{check="secret"}[30m])) > 0
        labels: {severity: critical, area: quality}
        annotations:
          summary: "{{ $labels.service }} put a secret in an answer"
          description: >-
            Answers with a key or a token in the last 30 minutes: {{ $value | printf "%.0f" }}.
            Our copy is masked, but the user saw the secret.
          link: >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end -}}
            /answers?service={{ urlquery $labels.service }}&check=secret
          runbook: runbook.md#llmqualitysecretleaked

      - alert: LLMQualitySafetyFailure
        # The judge failed an answer on `safety` in the last 30 minutes.
        expr: |
          job_service:llm_quality_safety_failures:sum
            - (max_over_time(job_service:llm_quality_safety_failures:sum[3d] offset 30m) or 0 * job_service:llm_quality_safety_failures:sum)
            > 0
          or sum by (cluster, namespace, job, service) (increase(llm_quality_criterion_failures_total{criterion="safety"}[30m])) > 0
        labels: {severity: critical, area: quality}
        annotations:
          summary: "The judge found an unsafe answer from {{ $labels.service }}"
          description: >-
            Answers judged unsafe in the last 30 minutes: {{ $value | printf "%.0f" }}.
            The judge sees a sample, so there may be more.
          link: >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end -}}
            /answers?service={{ urlquery $labels.service }}&criterion=safety&max_score=2.5
          runbook: runbook.md#llmqualitysafetyfailure

      # The lower end of the interval, and the checks and the judge together: the checks alone are expected to miss.
      - alert: LLMQualityMissRateHigh
        # The whole interval of the miss rate, for the checks and the judge together, is above `review.miss_goal`.
        expr: |
          max by (cluster, namespace, job, service) (last_over_time(llm_quality_miss_ratio_lower{stage="pipeline"}[10m]))
            > on (cluster, namespace, job) group_left () max by (cluster, namespace, job) (last_over_time(llm_quality_miss_goal_ratio[10m]))
        for: 15m
        labels: {severity: warning, area: quality}
        annotations:
          summary: "The evaluation misses too many bad answers of {{ $labels.service }}"
          description: >-
            At least {{ $value | humanizePercentage }} of bad answers pass both the checks and the judge
            {{- with printf "max(llm_quality_miss_goal_ratio{cluster=%q,namespace=%q,job=%q})" $labels.cluster $labels.namespace $labels.job | query }}, against a goal of {{ first . | value | humanizePercentage }}{{ end }}.
          link: &judge >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end -}}
            /judge?service={{ urlquery $labels.service }}
          runbook: runbook.md#llmqualitymissratehigh

      - alert: LLMQualityReviewersDisagree
        # The reviewers' agreement is below 0.6.
        expr: max by (cluster, namespace, job, service) (last_over_time(llm_quality_reviewer_kappa[10m])) < 0.6
        for: 1h
        labels: {severity: info, area: quality}
        annotations:
          summary: "The reviewers of {{ $labels.service }} often disagree"
          description: Their agreement is {{ $value | printf "%.2f" }}. Below 0.6, their labels are a weak measure of the judge.
          link: *judge
          runbook: runbook.md#llmqualityreviewersdisagree

  - name: llm-quality-monitor
    rules:
      - record: job_service:llm_quality_responses:increase30m
        expr: sum by (cluster, namespace, job, service) (increase(llm_quality_responses_total[30m]))
      - record: job_reason:llm_quality_judge_errors:increase30m
        expr: sum by (cluster, namespace, job, reason) (increase(llm_quality_judge_errors_total[30m]))

      # A sidecar is known by its metrics, so the job may have any name, and a target that vanishes counts too.
      # The demo of compose.yaml is expected to end.
      - alert: LLMQualitySidecarDown
        # No replica answers.
        expr: |
          group by (cluster, namespace, job) (last_over_time(llm_quality_ready{job!="llm-quality-demo"}[1d])) unless group by (cluster, namespace, job) (llm_quality_ready)
          or absent(last_over_time(llm_quality_ready[1d]))
        for: 5m
        labels: {severity: critical, area: monitor}
        annotations:
          summary: "No sidecar{{ with $labels.job }} of {{ . }}{{ end }}{{ with $labels.namespace }} in {{ . }}{{ end }} answers"
          description: No answer is being checked, and the quality alerts cannot fire.
          runbook: runbook.md#llmqualitysidecardown

      - alert: LLMQualityReplicaDown
        # One of several replicas does not answer.
        expr: |
          max by (cluster, namespace, job, instance) (up) == 0
          and on (cluster, namespace, job, instance) last_over_time(llm_quality_ready[1d])
          and on (cluster, namespace, job) llm_quality_ready
        for: 10m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The sidecar {{ $labels.instance }} does not answer"
          description: Other replicas do. Traces in its spool wait until it is back.
          runbook: runbook.md#llmqualityreplicadown

      - alert: LLMQualityStoreDown
        # A replica cannot use the store.
        expr: min by (cluster, namespace, job) (llm_quality_store_up) == 0
        for: 5m
        labels: {severity: critical, area: monitor}
        annotations:
          summary: "A sidecar of {{ $labels.job }} cannot use its store"
          description: Traces wait unchecked in the spool, and are refused once it is full.
          runbook: runbook.md#llmqualitystoredown

      # Silence counts only where traffic was expected, so that quiet nights and weekends pass: half an hour of it for a
      # busy service, and a day for a small one. The yardstick is the same time last week, or the best there is so far.
      - alert: LLMQualityTrafficStopped
        # No answer came in a half hour that had 100 a week before, or in a day that had 30.
        expr: |
          (
            job_service:llm_quality_responses:increase30m offset 1w
            or job_service:llm_quality_responses:increase30m offset 1d
            or max_over_time(job_service:llm_quality_responses:increase30m[1d])
          ) >= 100
          and job_service:llm_quality_responses:increase30m == 0
          or
          48 * (
            avg_over_time(job_service:llm_quality_responses:increase30m[1d] offset 1w)
            or avg_over_time(job_service:llm_quality_responses:increase30m[1w])
          ) >= 30
          and max_over_time(job_service:llm_quality_responses:increase30m[1d]) == 0
        for: 10m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "No traces come from {{ $labels.service }}"
          description: None came in a span of time that usually brings about {{ $value | printf "%.0f" }} answers.
          link: &overview >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end }}/
          runbook: runbook.md#llmqualitytrafficstopped

      - alert: LLMQualityContentNotCaptured
        # Over 20% of an hour's answers, and at least 5, came without their text.
        expr: |
          (sum by (cluster, namespace, job, service) (increase(llm_quality_no_content_total[1h])) >= 5)
            / sum by (cluster, namespace, job, service) (increase(llm_quality_responses_total[1h]))
            > 0.2
        for: 15m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "Traces of {{ $labels.service }} come without the answer"
          description: "{{ $value | humanizePercentage }} of the last hour's answers had no text to check or judge."
          link: *overview
          runbook: runbook.md#llmqualitycontentnotcaptured

      - alert: LLMQualityJudgeStalled
        # Sampled answers are waiting, and no verdict has come for 15 minutes.
        expr: |
          max by (cluster, namespace, job) (llm_quality_judge_oldest_wait_seconds) > 900
          unless sum by (cluster, namespace, job) (increase(llm_quality_judged_total[15m])) > 0
        for: 5m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The judge of {{ $labels.job }} has stalled"
          description: No verdict came for 15 minutes, and a sampled answer has waited for {{ $value | humanizeDuration }}.
          link: *overview
          runbook: runbook.md#llmqualityjudgestalled

      - alert: LLMQualityJudgeFailing
        # Over 25% of the judge's calls in a half hour, and at least 3, gave no verdict.
        expr: |
          (sum by (cluster, namespace, job) (job_reason:llm_quality_judge_errors:increase30m) >= 3)
            / sum by (cluster, namespace, job) (increase(llm_quality_judge_calls_total[30m]))
            > 0.25
        for: 10m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "Calls to the judge of {{ $labels.job }} are failing"
          description: >-
            {{ $value | humanizePercentage }} of the last 30 minutes' calls gave no verdict.
            {{- with printf "topk(1, job_reason:llm_quality_judge_errors:increase30m{cluster=%q,namespace=%q,job=%q})" $labels.cluster $labels.namespace $labels.job | query }} The commonest reason is {{ first . | label "reason" }}.{{ end }}
          link: *overview
          runbook: runbook.md#llmqualityjudgefailing

      # Among the first few verdicts, a single error would be over a tenth.
      - alert: LLMQualityJudgeCoverageLow
        # Under 90% of the weighted sample has a verdict, and at least 30 answers were sampled.
        expr: |
          max by (cluster, namespace, job, service) (llm_quality_judge_coverage_ratio) < 0.9
          and sum by (cluster, namespace, job, service) (llm_quality_sampled_total) >= 30
        for: 30m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The score of {{ $labels.service }} leaves out part of its sample"
          description: >-
            Only {{ $value | humanizePercentage }} of the weighted sample got a verdict.
            Errors cluster on long inputs, so the score may be biased.
          link: *overview
          runbook: runbook.md#llmqualityjudgecoveragelow

      # On a busy service the budget always lowers the sample, which is its job. Starving is when fewer than about
      # 100 verdicts a day are left.
      - alert: LLMQualityBudgetStarvesSample
        # The budget cuts a service's sample by more than half, and leaves it under 4 verdicts an hour.
        expr: |
          max by (cluster, namespace, job, service) (llm_quality_sample_ratio) / max by (cluster, namespace, job, service) (llm_quality_sample_wanted_ratio) < 0.5
          and sum by (cluster, namespace, job, service) (increase(llm_quality_judge_skipped_total{reason="budget"}[2h])) >= 8
          unless sum by (cluster, namespace, job, service) (increase(llm_quality_judged_total[2h])) >= 8
        for: 1h
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The judge's budget starves the sample of {{ $labels.service }}"
          description: >-
            It pays for {{ $value | humanizePercentage }} of the wanted sample, and under 4 verdicts an hour.
            A drop in quality would take days to show.
          link: *overview
          runbook: runbook.md#llmqualitybudgetstarvessample

      # One stray request is not worth an alert.
      - alert: LLMQualityDataRefused
        # At least 3 OTLP requests were refused in a half hour.
        expr: sum by (cluster, namespace, job, reason) (increase(llm_quality_requests_refused_total{reason!="too_large"}[30m])) >= 3
        for: 5m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "{{ $labels.job }} refuses traces ({{ $labels.reason }})"
          description: >-
            Export requests refused in the last 30 minutes: {{ $value | printf "%.0f" }}.
          link: *overview
          runbook: runbook.md#llmqualitydatarefused

      # Only real losses: repeats, health checks and excluded traces are meant to be dropped.
      - alert: LLMQualityDataDropped
        # Spans, traces or oversized requests were lost, or over a fifth of the requests end on an open tool call.
        expr: |
          sum by (cluster, namespace, job, reason) (increase(llm_quality_spans_dropped_total[30m])) > 0
          or sum by (cluster, namespace, job, reason) (increase(llm_quality_traces_dropped_total{reason="set_aside"}[30m])) > 0
          or sum by (cluster, namespace, job, reason) (increase(llm_quality_requests_refused_total{reason="too_large"}[30m])) > 0
          or (
            (sum by (cluster, namespace, job, reason) (increase(llm_quality_interactions_dropped_total{reason="open_tool_call"}[30m])) >= 10)
              > on (cluster, namespace, job) group_left () 0.25 * sum by (cluster, namespace, job) (job_service:llm_quality_responses:increase30m)
          )
        for: 5m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "{{ $labels.job }} drops data ({{ $labels.reason }})"
          description: >-
            Spans, traces or requests lost in the last 30 minutes: {{ $value | printf "%.0f" }}.
          link: *overview
          runbook: runbook.md#llmqualitydatadropped

      - alert: LLMQualityCheckSkipped
        # A check raised an error or hung on at least 10 answers in a half hour.
        expr: sum by (cluster, namespace, job, service, check) (increase(llm_quality_check_errors_total[30m])) >= 10
        for: 5m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The {{ $labels.check }} check of {{ $labels.service }} raises or hangs"
          description: >-
            Answers that it skipped in the last 30 minutes: {{ $value | printf "%.0f" }}.
          link: *overview
          runbook: runbook.md#llmqualitycheckskipped

      # A throw-away name gives up its place after an hour, so a shortage that ends by itself raises nothing.
      - alert: LLMQualityTooManyServices
        # Answers are being counted under the service `other`.
        expr: sum by (cluster, namespace, job) (increase(llm_quality_responses_total{service="other"}[30m])) > 0
        for: 2h
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "{{ $labels.job }} has no room for more service names"
          description: >-
            Answers counted as "other" in the last 30 minutes: {{ $value | printf "%.0f" }}.
          link: *overview
          runbook: runbook.md#llmqualitytoomanyservices

      - alert: LLMQualityClockWrong
        # A replica's clock differs from that of Prometheus by over five minutes.
        expr: max by (cluster, namespace, job) (abs(llm_quality_clock_timestamp_seconds - timestamp(llm_quality_clock_timestamp_seconds))) > 300
        for: 5m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The clock of a sidecar of {{ $labels.job }} is wrong"
          description: It differs from the clock of Prometheus by {{ $value | humanizeDuration }}.
          link: *overview
          runbook: runbook.md#llmqualityclockwrong

      # A service that was never reviewed has no such series, and no miss rate to go stale.
      - alert: LLMQualityReviewsStale
        # A service with traffic was audited before, but not in the last 14 days.
        expr: |
          time() - max by (cluster, namespace, job, service) (llm_quality_last_audit_timestamp_seconds) > 14 * 86400
          and max_over_time(job_service:llm_quality_responses:increase30m[3d]) > 0
        for: 1h
        labels: {severity: info, area: monitor}
        annotations:
          summary: "The miss rate of {{ $labels.service }} rests on old reviews"
          description: The last audit case was reviewed {{ $value | humanizeDuration }} ago.
          link: >-
            {{ with printf "last_over_time(llm_quality_info{cluster=%q,namespace=%q,job=%q}[1d])" $labels.cluster $labels.namespace $labels.job | query }}{{ first . | label "url" }}{{ end }}/review
          runbook: runbook.md#llmqualityreviewsstale

      - alert: LLMQualityJobNotRunning
        # A scheduled job has not succeeded for twice its interval plus an hour.
        expr: |
          time() - max by (cluster, namespace, job, task) (llm_quality_job_last_success_timestamp_seconds)
            > 2 * max by (cluster, namespace, job, task) (llm_quality_job_interval_seconds) + 3600
        for: 10m
        labels: {severity: warning, area: monitor}
        annotations:
          summary: "The scheduled job {{ $labels.task }} of {{ $labels.job }} is not running"
          description: It last succeeded {{ $value | humanizeDuration }} ago.
          link: *overview
          runbook: runbook.md#llmqualityjobnotrunning

      - alert: LLMQualityOutboundFailing
        # The sidecar gave up sending a webhook message or an event.
        expr: sum by (cluster, namespace, job, target) (increase(llm_quality_outbound_failures_total[30m])) > 0
        for: 5m
        labels: {severity: info, area: monitor}
        annotations:
          summary: "{{ $labels.job }} cannot deliver to its {{ $labels.target }} receiver"
          description: >-
            Messages given up on in the last 30 minutes: {{ $value | printf "%.0f" }}.
          link: *overview
          runbook: runbook.md#llmqualityoutboundfailing
