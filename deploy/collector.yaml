# Adds the sidecar beside your back end. Give this file as a second --config, after your own:
#
#   otelcol --config your-config.yaml --config collector.yaml
#
# It assumes a receiver named otlp. Its pipelines are its own, so your sampling and filtering do not bias the figures.
exporters:
  otlp_http/llm-quality:  # older Collectors call this exporter otlphttp
    endpoint: http://llm-quality:4318
    headers:
      authorization: Bearer ${env:LLM_QUALITY_INGEST_TOKEN}
    # The queue keeps the traces while the sidecar restarts.
    sending_queue: {enabled: true}
    retry_on_failure: {enabled: true}

service:
  pipelines:
    traces/llm-quality:
      receivers: [otlp]
      exporters: [otlp_http/llm-quality]
    # The official instrumentations can put prompts and answers in log records.
    logs/llm-quality:
      receivers: [otlp]
      exporters: [otlp_http/llm-quality]
