import subprocess
from dataclasses import replace
from datetime import UTC, datetime

from prometheus_client.parser import text_string_to_metric_families

from gitsync.daemon.metrics import Metrics
from gitsync.model.changes import Action
from gitsync.model.events import Fetched, Notice, ObjectWritten, Rendered
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.record import Hold, Status
from tests.daemon.test_logs import DRIFT, FINISHED, REPO, WEB
from tests.support.programs import need


def samples(metrics):
    families = text_string_to_metric_families(metrics.render().decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_events_are_counted_and_timed():
    metrics = Metrics(dict, lambda: True)
    before = samples(metrics)
    metrics(Fetched(REPO, 0.25, "refused"))
    metrics(Rendered("shop", 13, 0.5))
    metrics(ObjectWritten("shop", WEB, Action.PRUNE))
    metrics(FINISHED)
    metrics(replace(FINISHED, outcome=Outcome.FAILED, written={}))
    metrics(DRIFT)
    metrics.on_delivery("slack", "dropped")
    metrics.on_webhook(401)
    metrics.on_config(False)
    after = samples(metrics)
    counters = [
        ("gitsync_fetches_total", "failed"),
        ("gitsync_objects_written_total", "prune"),
        ("gitsync_syncs_total", "healthy"),
        ("gitsync_syncs_total", "failed"),
        ("gitsync_alerts_total", "drift"),
        ("gitsync_notifications_total", "dropped", "slack"),
        ("gitsync_webhooks_total", "401"),
    ]
    assert {key: (before[key], after[key]) for key in counters} == dict.fromkeys(counters, (0, 1))
    assert [after[f"gitsync_{name}_duration_seconds_sum",] for name in ("fetch", "render", "sync")] == [
        0.25,
        0.5,
        5,
    ]
    assert after["gitsync_sync_step_duration_seconds_count", "apply"] == 1
    assert (before["gitsync_config_loaded",], after["gitsync_config_loaded",]) == (1, 0)
    assert after["process_resident_memory_bytes",] > 0


def test_gauges_follow_the_statuses_and_a_departed_app_leaves_nothing():
    hold = Hold(id="1", reason="too many", since=datetime.now(UTC))
    statuses = {"shop": Status(sync=SyncStatus.SUSPENDED, health=Health.DEGRADED, hold=hold)}
    metrics = Metrics(lambda: statuses, lambda: bool(statuses))
    metrics(FINISHED)
    first = samples(metrics)
    assert {key: value for key, value in first.items() if "shop" in key} == {
        ("gitsync_app_sync", "shop", "Suspended"): 1,
        ("gitsync_app_health", "shop", "Degraded"): 1,
        ("gitsync_app_held", "shop"): 1,
        ("gitsync_app_suspended", "shop"): 1,
    }
    statuses = {f"app-{number}": Status() for number in range(1000)}
    for app in statuses:
        metrics(replace(FINISHED, app=app))
    many = samples(metrics)
    assert len(many) == len(first) + 4 * 999
    assert (many["gitsync_app_held", "app-1"], many["gitsync_app_suspended", "app-1"]) == (0, 0)
    statuses = {}
    last = samples(metrics)
    assert len(last) == len(first) - 4
    assert (first["gitsync_leader",], last["gitsync_leader",]) == (1, 0)


def test_the_page_holds_no_text_and_passes_promtool():
    metrics = Metrics(lambda: {"shop": Status(message="private")}, lambda: True)
    for event in (
        Fetched(REPO, 1, "private"),
        Notice("shop", "private"),
        replace(FINISHED, message="private"),
    ):
        metrics(event)
    page = metrics.render()
    assert b"private" not in page
    assert b"example.com" not in page
    subprocess.run([need("promtool"), "check", "metrics"], input=page, check=True)
