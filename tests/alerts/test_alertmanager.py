import json
import re

import yaml

from tests.support.monitoring import ROOT, RULES, alertmanager, load, receiver, run
from tests.support.programs import require, until

CONFIG = ROOT / "alerts/alertmanager.yml"


def alert(name, namespace, annotations, **labels):
    rule = next(rule for group in load(RULES)["groups"] for rule in group["rules"] if rule.get("alert") == name)
    return {
        "labels": {"alertname": name, "job": "llm", "namespace": namespace, "service": "shop"}
        | rule["labels"]
        | labels,
        "annotations": annotations,
    }


def test_the_example_is_valid_as_it_is_and_names_real_alerts():
    run(require("amtool", "prometheus-alertmanager"), "check-config", CONFIG)
    assert set(re.findall(r"LLMQuality\w+", CONFIG.read_text())) <= set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_judge_drift_holds_back_only_the_score_alert_that_it_explains(tmp_path):
    """The receiver is the Slack example of the docs."""
    snippet = re.search(r"## Slack\n.*?```yaml\n(.*?)```", (ROOT / "docs/guide/incident.md").read_text(), re.S)[1]
    slack = yaml.safe_load(snippet)["receivers"][0]["slack_configs"][0]
    words = {"summary": "It <!fell>", "description": "By 0.6.", "link": "http://pages/cases"}
    with receiver() as chat, alertmanager(tmp_path, {"slack_configs": [slack | {"api_url": chat.url}]}) as manager:
        alerts = [
            alert("LLMQualityIncident", "prod", words, kind="judge", severity="warning"),
            alert("LLMQualityScoreLow", "prod", words),
            alert("LLMQualityScoreLow", "dev", words),
        ]
        assert manager.post("/api/v2/alerts", json=alerts).is_success
        until(lambda: len(chat.accepted) >= 2)
        held = [one["labels"] for one in manager.get("/api/v2/alerts").json() if one["status"]["inhibitedBy"]]
    assert held == [alerts[1]["labels"]]
    sent = [json.loads(request.body)["attachments"][0] for request in chat.accepted]
    assert sorted(one["title"] for one in sent) == [
        "firing: LLMQualityIncident in prod",
        "firing: LLMQualityScoreLow in dev",
    ]
    assert sent[0]["text"].strip() == "It !fell. By 0.6. http://pages/cases"
