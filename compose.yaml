# docker compose up -d                   the sidecar, Prometheus, Alertmanager and Grafana
# docker compose --profile demo up -d    the same, and a demo shop that ships a bad release
# docker compose logs sidecar            the two tokens that the sidecar makes at its first start
#
# Every port is published on loopback only. docs/guide/deploy.md has the rest.
name: llm-quality

x-sidecar: &sidecar
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  sidecar:
    <<: *sidecar
    restart: unless-stopped
    # Settings such as SIDECAR_JUDGE__MODEL and SIDECAR_JUDGE__API_KEY go in this file.
    env_file: [{path: .env, required: false}]
    environment:
      SIDECAR_SERVER__PUBLIC_URL: ${SIDECAR_SERVER__PUBLIC_URL:-http://localhost:4318}
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:4317:4317"]
    volumes: ["sidecar-data:/data"]

  demo:
    <<: *sidecar
    profiles: [demo]
    command: [demo]
    environment:
      SIDECAR_SERVER__PUBLIC_URL: http://localhost:4319
      # It holds only made-up traffic, so its password is no secret.
      SIDECAR_SERVER__REVIEWER_TOKEN: demo
    ports: ["127.0.0.1:4319:4318"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus-data:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alerts/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager-data:/alertmanager

  grafana:
    image: grafana/grafana:12.4.3
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/llm-quality/live-quality.json
      # Nothing is sent to Grafana Labs or fetched from it.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/llm-quality:ro
      - grafana-data:/var/lib/grafana

volumes:
  sidecar-data:
  prometheus-data:
  alertmanager-data:
  grafana-data:
