"""Every reason for which traffic does not reach a stage, with what it means and what to do."""

STAGE_NAMES = {
    "spans": "Spans",
    "traces": "Traces",
    "interactions": "Answers",
    "checked": "Checked",
    "with_content": "With their text",
    "sampled": "Sampled",
    "judged": "Judged",
    "queued": "Sent to triage",
}

# By counter: the stage that was not reached, and the advice for each reason.
LOSSES: dict[str, tuple[str, dict[str, str]]] = {
    "requests_refused_total": (
        "spans",
        {
            "undecodable": "Requests were not valid OTLP. Check the exporter's protocol and URL, and its log.",
            "too_large": "Requests were too large, and are lost. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE, or raise "
            "ingest.max_body_mb.",
            "unsupported": "Requests had a method, type or compression that OTLP/HTTP does not use. Send protobuf or "
            "JSON, plain or with gzip or zstd.",
            "unauthorized": "Requests lacked the ingest token or used a wrong host name, and are lost. "
            'Set OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20TOKEN" in the app.',
            "wrong_path": "Requests went to a wrong path, and are lost. OTEL_EXPORTER_OTLP_ENDPOINT has no "
            "path; OTEL_EXPORTER_OTLP_TRACES_ENDPOINT ends in /v1/traces.",
            "backlog": "Senders were asked to retry, because the spool was full. Check the store, give the sidecar "
            "more CPU, or raise ingest.max_spool_mb.",
            "disk": "Senders were asked to retry, because the disk was full or failing. Free some space, or use a "
            "larger volume.",
            "stalled": "Uploads stalled, and their senders were asked to retry. Check the network to the sidecar.",
        },
    ),
    "spans_dropped_total": (
        "spans",
        {
            "invalid": "Spans had no valid ids. Check that logs go to /v1/logs and traces to /v1/traces.",
            "trace_too_large": "Spans belonged to a trace over the limit. Raise ingest.max_spans_per_trace.",
            "spool_damaged": "Spans in the spool were damaged. The log says where. Check the disk.",
            "no_trace_id": "GenAI log records had no trace id, so they belong to no request. Set up tracing in the "
            "app as well as logging, so that each model call has a span.",
        },
    ),
    "traces_dropped_total": (
        "interactions",
        {
            "no_model_call": "Traces had no model call. That is normal for health checks. Otherwise, instrument "
            "the model client, or name its attributes under [mapping].",
            "own_traffic": "Traces came from the judge or the release gate, and are never evaluated. Nothing to do.",
            "excluded": "Traces were left out by the [mapping] settings. Change them if you want these traces.",
            "erased": "Traces came for a trace or a conversation that was erased on request. Nothing to do.",
            "set_aside": "Traces could not be read or stored, and the log says why. They are kept for a day in "
            "set-aside/ in the data folder.",
        },
    ),
    "interactions_dropped_total": (
        "checked",
        {
            "duplicate": "Answers were sent again, and counted once. Nothing to do.",
            "late": "Spans came after their trace was evaluated. If many do, raise ingest.settle_seconds above the "
            "exporter's delay.",
            "open_tool_call": "Requests ended on a tool call with no answer after it. If your tools run long, raise "
            "ingest.max_wait_seconds.",
            "unsure": "Traces did not show which of several model calls gave the answer, so they move no score. "
            "A warning in `sidecar status` gives the setting that tells the sidecar which call it is.",
            "hung_up": "Clients hung up before the answer was finished, which is no failure of the app. If many do, "
            "look at its latency.",
            "blocked": "A guardrail stopped the request, so no model answered the user. Nothing to do.",
        },
    ),
    "no_content_total": (
        "with_content",
        {
            "not_captured": "Answers came without their text. Turn on content capture in the app. A warning in "
            "`sidecar status` says how to do that for your library.",
            "cut_telemetry": "The app's SDK cut or dropped the answer. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, and "
            "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
        },
    ),
    "judge_skipped_total": (
        "sampled",
        {
            "no_judge": "No judge is named. Set judge.model, with judge.api_key or judge.base_url.",
            "no_content": "Answers had no text to judge. Turn on content capture in the app.",
            "app_error": "Requests failed, so there was no answer to judge. The app_error check counts them.",
            "not_sampled": "Answers were not chosen for the sample. To judge more, raise judge.sample_rate.",
            "budget": "The budget made the sample smaller. Raise judge.max_calls_per_hour or judge.max_tokens_per_day.",
            "shed": "Sampled answers were dropped at random, because the judge fell behind. Check the judge's errors "
            "and its speed.",
            "gone": "Sampled answers were deleted before the judge saw them. If you erased none, raise "
            "retention.max_mb.",
            "internal": "Sampled answers were lost to a fault in the sidecar itself. Please report it, with the "
            'traceback that follows "A judge job failed" in the log.',
        },
    ),
    "judge_errors_total": (
        "judged",
        {
            "auth": "The judge's server refused the key or the account. Check judge.api_key, and the account's credit.",
            "model": "The judge's server does not know the model. Check judge.model, and judge.base_url, which "
            "usually ends in /v1.",
            "rate_limit": "The judge's server limited the calls, so they are tried again. If this continues, lower "
            "judge.concurrency or judge.max_calls_per_hour, or raise the account's quota.",
            "timeout": "Judge calls took too long, and are tried again. For a slow model, raise "
            "judge.timeout_seconds or lower judge.concurrency.",
            "unavailable": "The judge's server could not be reached or failed, and calls are tried again. Check the "
            "server at judge.base_url.",
            "rejected": "The judge's server rejected requests. If it rejects only some cases, they go to review. If it "
            "rejects all, check the account's credit and judge.extra_body: `sidecar judge try` shows what it says.",
            "truncated": "The judge's server cut prompts short, so its scores were not used. Raise the server's "
            "context length (for Ollama, set OLLAMA_CONTEXT_LENGTH=32768), or lower judge.max_input_chars.",
            "cut_off": "Replies were cut off. Raise judge.max_output_tokens: a reasoning model spends it on thinking.",
            "refused": "The judge declined to score. Those cases go to review. If there are many, choose another "
            "judge.model.",
            "unreadable": "Replies held no valid scores. Those cases go to review. If there are many, choose a "
            "judge.model that can write JSON.",
            "function": "The function in judge.function raised an error, or returned something other than scores. "
            "Fix it, and test it with `sidecar judge try`.",
        },
    ),
    "queue_dropped_total": (
        "queued",
        {"queue_full": "Triage was full, so its least urgent cases were dropped. Review more cases."},
    ),
}


def reasons_of(counter: str) -> tuple[str, ...]:
    return tuple(LOSSES[counter][1])


JUDGE_ERRORS = LOSSES["judge_errors_total"][1]
_REMEDIES = JUDGE_ERRORS | {
    "budget": "The judge's budget was used up. Wait for it to refill, or raise judge.max_calls_per_hour and the daily "
    "limits on tokens and cost.",
    "no_judge": LOSSES["judge_skipped_total"][1]["no_judge"],
    "no_content": "The case has no answer, or no criterion applies to it. Check its text, and judge.criteria.",
    "not_asked": "The run ended before these cases. Run `sidecar judge try`, and start again when it gives a verdict.",
}


def remedy(reason: str) -> str:
    """What to do about a `NoVerdict` with this reason."""
    return _REMEDIES[reason]
