import json
import re
import subprocess
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from gitsync.daemon.metrics import Metrics
from gitsync.model.status import Health, SyncStatus
from gitsync.state.record import Status
from tests.daemon.test_logs import FINISHED
from tests.support.programs import need

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads(ALERTS.with_name("dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# For each alert: series of one sample a minute, a minute when it is silent, one when it fires, its labels.
STORIES = {
    "GitsyncDown": (
        {'up{job="gitsync",pod="a"}': "0x30", 'up{job="gitsync",pod="b"}': "1x9 0x20"},
        (14, 16, {}),
    ),
    "GitsyncNoLeader": (
        {'gitsync_leader{pod="a"}': "0x30", 'gitsync_leader{pod="b"}': "1x9 0x20"},
        (14, 16, {}),
    ),
    "GitsyncConfigRefused": (
        {'gitsync_config_loaded{pod="a"}': "1x30", 'gitsync_config_loaded{pod="b"}': "1x9 0x20"},
        (14, 16, {}),
    ),
    "GitsyncSyncFailing": (
        {
            'gitsync_app_sync{app="shop",status="Failed",pod="old-leader"}': "1x9 stale",
            'gitsync_app_sync{app="shop",status="Failed",pod="new-leader"}': "_x10 1x20",
            'gitsync_app_sync{app="blog",status="Synced"}': "1x30",
        },
        (14, 16, {"app": "shop"}),
    ),
    "GitsyncAppUnhealthy": (
        {
            'gitsync_app_health{app="shop",status="Progressing"}': "1x9 stale",
            'gitsync_app_health{app="shop",status="Degraded"}': "_x10 1x20",
            'gitsync_app_suspended{app="shop"}': "0x30",
            'gitsync_app_health{app="parked",status="Degraded"}': "1x30",
            'gitsync_app_suspended{app="parked"}': "1x30",
            'gitsync_app_health{app="blog",status="Healthy"}': "1x30",
        },
        (14, 16, {"app": "shop"}),
    ),
    "GitsyncPruneHeld": (
        {'gitsync_app_held{app="shop"}': "1x70", 'gitsync_app_held{app="blog"}': "0x70"},
        (59, 61, {"app": "shop"}),
    ),
    "GitsyncLeftSuspended": (
        {'gitsync_app_suspended{app="shop"}': "1x1450", 'gitsync_app_suspended{app="blog"}': "0x1450"},
        (1439, 1441, {"app": "shop"}),
    ),
    "GitsyncWebhooksRefused": (
        {'gitsync_webhooks_total{code="401"}': "0+1x90", 'gitsync_webhooks_total{code="202"}': "0x9 1x80"},
        (60, 80, {}),
    ),
    "GitsyncNotificationsLost": (
        {
            'gitsync_notifications_total{type="slack",result="sent"}': "0+1x30",
            'gitsync_notifications_total{type="slack",result="failed"}': "0x9 1x20",
        },
        (9, 11, {"type": "slack"}),
    ),
}


def promtool(*arguments):
    done = subprocess.run([need("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def unit_test(alert):
    series, (silent, firing, labels) = STORIES[alert]
    summary = re.sub(
        r"{{ \$labels\.(\w+) }}", lambda it: labels[it[1]], RULES[alert]["annotations"]["summary"]
    )
    fired = {"exp_labels": labels | RULES[alert]["labels"], "exp_annotations": {"summary": summary}}
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": expected}
            for minute, expected in ((silent, []), (firing, [fired]))
        ],
    }


def exported():
    statuses = {
        f"{sync}{health}": Status(sync=sync, health=health) for sync in SyncStatus for health in Health
    }
    metrics = Metrics(lambda: statuses, bool)
    metrics(FINISHED)
    return list(text_string_to_metric_families(metrics.render().decode()))


def test_each_alert_fires_when_it_should_and_not_before(tmp_path):
    promtool("check", "rules", "--lint-fatal", ALERTS)
    tests = {"rule_files": [str(ALERTS)], "tests": [unit_test(alert) for alert in RULES]}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    promtool("test", "rules", tmp_path / "tests.yaml")


def test_the_dashboards_queries_are_valid(tmp_path):
    rules = [{"record": "panel", "expr": query.replace("$__rate_interval", "5m")} for query in QUERIES]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", "--lint=none", tmp_path / "rules.yaml")


def test_every_metric_and_label_value_in_use_exists():
    samples = [sample for family in exported() for sample in family.samples]
    text = " ".join([*QUERIES, *(rule["expr"] for rule in RULES.values())])
    selectors = re.findall(r"((?:gitsync|process)_\w+)(?:{(.*?)})?", text)
    assert len(selectors) > len(QUERIES)
    for name, matchers in selectors:
        labelled = [sample.labels for sample in samples if sample.name == name]
        assert labelled, name
        for label, values in re.findall(r'(\w+)[!=~]+"([^$"]+)"', matchers):
            assert set(values.split("|")) <= {labels[label] for labels in labelled}, (name, label)


def test_the_manual_lists_exactly_the_metrics_and_alerts():
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = {family.name + "_total" * (family.type == "counter") for family in exported()}
    assert set(re.findall(r"`(gitsync_\w+)`", manual)) == {
        name for name in names if name.startswith("gitsync")
    }
    assert set(re.findall(r"`(Gitsync\w+)`", manual)) == set(RULES)
