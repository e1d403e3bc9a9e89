"""What can be checked of the deployment files with no Docker engine, cluster or Collector."""

import os
import re

import pytest
import yaml

from sidecar.config import load_settings
from tests.support.monitoring import ROOT, load, run
from tests.support.programs import require

SERVICES = load("compose.yaml")["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
KUBERNETES = {one["kind"]: one for one in yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())}
POD = KUBERNETES["StatefulSet"]["spec"]["template"]["spec"]


def mounts(service):
    """Paths in the container, with the file or volume behind each."""
    return {target: source for source, target, *_ in (one.split(":") for one in SERVICES[service]["volumes"])}


def settings_in_the_image(variables, monkeypatch):
    image = dict(re.findall(r"(SIDECAR_\w+)=(\S+)", DOCKERFILE))
    monkeypatch.setattr(os, "environ", image | {k: re.sub(r"\${\w+:-(.*)}", r"\1", v) for k, v in variables.items()})
    return load_settings()


def test_compose_publishes_on_loopback_only_and_mounts_what_exists():
    for name, service in SERVICES.items():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"]), name
        for source in mounts(name).values() if "volumes" in service else ():
            assert (ROOT / source).exists() or source in load("compose.yaml")["volumes"]
    assert SERVICES["grafana"]["environment"]["GF_ANALYTICS_REPORTING_ENABLED"] == "false"


@pytest.mark.parametrize("name", ["sidecar", "demo"])
def test_compose_scrapes_each_sidecar_and_links_to_its_published_port(name, monkeypatch):
    server = settings_in_the_image(SERVICES[name]["environment"], monkeypatch).server
    assert server.host == "0.0.0.0"
    assert f"127.0.0.1:{server.url.rpartition(':')[2]}:{server.port}" in SERVICES[name]["ports"]
    jobs = load("deploy/prometheus.yml")["scrape_configs"]
    assert [f"{name}:{server.port}"] in [job["static_configs"][0]["targets"] for job in jobs]


def test_prometheus_finds_its_rules_and_grafana_its_dashboards(tmp_path):
    for target, source in mounts("prometheus").items():
        if target.startswith("/etc/prometheus/"):
            (tmp_path / target.removeprefix("/etc/prometheus/")).write_bytes((ROOT / source).read_bytes())
    assert "1 rule files found" in run(
        require("promtool", "prometheus"), "check", "config", tmp_path / "prometheus.yml"
    )

    folder = load("grafana/provisioning/dashboards/llm-quality.yml")["providers"][0]["options"]["path"]
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (ROOT / home.replace(folder, mounts("grafana")[folder])).is_file()
    source = load("grafana/provisioning/datasources/prometheus.yml")["datasources"][0]
    assert source["jsonData"]["timeInterval"] == load("deploy/prometheus.yml")["global"]["scrape_interval"]


def test_the_data_folder_is_on_a_lasting_volume_with_room_for_its_limits(monkeypatch):
    [container] = POD["containers"]
    settings = settings_in_the_image({one["name"]: one["value"] for one in container["env"]}, monkeypatch)
    assert mounts("sidecar")[str(settings.data_dir)] == "sidecar-data"
    [claim] = KUBERNETES["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": str(settings.data_dir)} in container["volumeMounts"]
    gibibytes = int(claim["spec"]["resources"]["requests"]["storage"].removesuffix("Gi"))
    assert gibibytes * 1024 > 2 * (settings.retention.max_mb + settings.ingest.max_spool_mb)
    assert f"USER 10001:{POD['securityContext']['fsGroup']}" in DOCKERFILE
    assert [port["containerPort"] for port in container["ports"]] == [settings.server.port, settings.server.grpc_port]


def test_the_collector_snippet_exports_traces_and_logs_to_the_kubernetes_service():
    snippet, service = load("deploy/collector.yaml"), KUBERNETES["Service"]
    [(name, exporter)] = snippet["exporters"].items()
    assert exporter["endpoint"] == f"http://{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    pipelines = {key.partition("/")[0]: value["exporters"] for key, value in snippet["service"]["pipelines"].items()}
    assert pipelines == {"traces": [name], "logs": [name]}
    assert (ROOT / "deploy/collector.yaml").read_text().partition("\nexporters:")[2] in (
        ROOT / "docs/guide/connect.md"
    ).read_text()
