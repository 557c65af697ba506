"""With the real Alertmanager."""

from datetime import UTC, datetime, timedelta

import pytest

from gitsync.model import clock
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.redact import protect
from gitsync.model.status import SyncStatus
from gitsync.notify import alertmanager as sender
from gitsync.notify.lasting import lasting_alerts
from gitsync.state.record import Hold, Status
from tests.daemon.helpers import complaints, edit, healthy_at, settings
from tests.images import flux
from tests.images.conftest import registry, shop  # noqa: F401
from tests.images.helpers import FILE
from tests.notify.helpers import DASHBOARD, WEB, alert
from tests.support.alertmanager import Alertmanager
from tests.support.waiting import async_eventually, eventually

pytestmark = pytest.mark.usefixtures("unpaced")

RECEIVER = {"type": "alertmanager", "url": {"env": "ALERTMANAGER_URL"}}
FAILED = ("GitsyncFailed", "shop")
SINCE = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
FAILING = Status(failing=True, message="The image cannot be pulled.", since=SINCE)
DRIFT = Change(WEB, Action.UPDATE, (FieldChange("spec.replicas", "5", "2", "kubectl"),), drift=True)


@pytest.fixture
def alertmanager(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "CHECK_SECONDS", 0.02)
    with Alertmanager(tmp_path) as running:
        monkeypatch.setenv("ALERTMANAGER_URL", running.url)
        yield running


@pytest.fixture
def stored():
    """The statuses of the replica's apps."""
    return {}


@pytest.fixture
def replica(notifier, stored):
    def lasting():
        return {app: lasting_alerts(app, status, ("root",)) for app, status in stored.items()}

    return lambda **more: notifier(RECEIVER | more, dashboard=DASHBOARD, lasting=lasting)


async def fires(alertmanager, *keys):
    await async_eventually(lambda: alertmanager.firing().keys() == set(keys))
    return alertmanager.firing()


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("GitsyncFailed", FAILING, "cannot be pulled"),
        ("GitsyncFailed", Status(sync=SyncStatus.FAILED, message="a newer format"), "a newer format"),
        ("GitsyncHeld", Status(hold=Hold(id="1", reason="7 objects", since=SINCE)), "7 objects"),
        ("GitsyncDrift", Status(pending=(DRIFT,)), "kubectl changed spec.replicas from 2 to 5"),
    ],
)
async def test_a_stored_cause_fires_with_no_event_and_resolves(
    alertmanager, stored, replica, name, status, words
):
    stored |= {"shop": status, "waits": Status(pending=(Change(WEB, Action.UPDATE),))}
    replica(labels={"cluster": "prod"})
    (fired,) = (await fires(alertmanager, (name, "shop"))).values()
    assert fired["labels"] == {"alertname": name, "app": "shop", "severity": "warning", "cluster": "prod"}
    assert fired["generatorURL"] == f"{DASHBOARD}/apps/shop"
    assert words in fired["annotations"]["description"]
    stored["shop"] = Status()
    await fires(alertmanager)


async def test_a_new_wording_is_the_same_alert_and_no_change_sends_nothing(
    alertmanager, stored, replica, results
):
    protect("canary-of-alertmanager")
    stored["shop"] = FAILING
    replica()
    before = (await fires(alertmanager, FAILED))[FAILED]
    stored["shop"] = FAILING.but(message="saw canary-of-alertmanager", since=clock.now())
    await async_eventually(lambda: "saw ***" in alertmanager.firing()[FAILED]["annotations"]["description"])
    assert alertmanager.firing()[FAILED]["startsAt"] == before["startsAt"] == "2026-03-04T05:06:07.000Z"
    await async_eventually(lambda: results == {"sent": 2})


async def test_an_alert_is_renewed_and_outlives_a_restart_of_alertmanager(
    alertmanager, stored, replica, results, monkeypatch
):
    assert timedelta(seconds=3 * sender.RESEND_SECONDS) < sender.LIFETIME
    monkeypatch.setattr(sender, "RESEND_SECONDS", 0.05)
    stored["shop"] = FAILING
    replica()
    ends = (await fires(alertmanager, FAILED))[FAILED]["endsAt"]
    await async_eventually(lambda: alertmanager.firing()[FAILED]["endsAt"] > ends)
    alertmanager.stop()
    await async_eventually(lambda: results["failed"])
    alertmanager.start()
    await fires(alertmanager, FAILED)


async def test_a_replica_resolves_nothing_that_it_hands_over(alertmanager, stored, replica):
    stored |= {"shop": FAILING, "db": FAILING, "pay": FAILING}
    notify = replica()
    await fires(alertmanager, FAILED, ("GitsyncFailed", "db"), ("GitsyncFailed", "pay"))
    del stored["shop"]
    stored["db"] = Status()
    await fires(alertmanager, FAILED, ("GitsyncFailed", "pay"))
    await notify.close(30)
    assert alertmanager.firing().keys() == {FAILED, ("GitsyncFailed", "pay")}

    stored |= {"shop": Status(), "pay": Status()}
    replica()(alert("recovered"))
    await fires(alertmanager, ("GitsyncFailed", "pay"))


async def test_an_end_is_repeated_for_an_alertmanager_whose_clock_is_behind(
    alertmanager, stored, replica, monkeypatch
):
    monkeypatch.setattr(sender, "RESEND_SECONDS", 0.05)
    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(seconds=0.5))
    stored["shop"] = FAILING
    replica()
    await fires(alertmanager, FAILED)
    stored["shop"] = Status()
    await fires(alertmanager)


async def test_news_fires_briefly(alertmanager, replica):
    notify = replica()
    for each in (alert("drift", reverted=True), alert("drift", app="db"), alert("stage"), alert("healthy")):
        notify(each)
    fired = await fires(alertmanager, ("GitsyncDriftReverted", "shop"), ("GitsyncStage", "shop"))
    for each in fired.values():
        assert each["labels"]["severity"] == "info"
        assert datetime.fromisoformat(each["endsAt"]) <= clock.now() + sender.BRIEFLY


async def test_apps_and_events_choose_among_lasting_alerts(alertmanager, stored, replica, monkeypatch):
    monkeypatch.setenv("ALERTMANAGER_URL", f"{alertmanager.url}/api/v2/alerts/")  # as Flux has it
    stored |= {f"team-{number}": FAILING.but(pending=(DRIFT,)) for number in range(150)}
    replica(apps=["root"], events=["failed"])
    replica(apps=["team-7"], events=["drift"])
    await fires(alertmanager, *(("GitsyncFailed", app) for app in stored), ("GitsyncDrift", "team-7"))


async def test_the_token_is_a_bearer_token(server, stored, replica, monkeypatch):
    monkeypatch.setenv("TOKEN", "the-token")
    stored["shop"] = FAILING
    await replica(url={"env": "SERVER_URL"}, token={"env": "TOKEN"}).close(30)
    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer the-token"]


async def test_a_user_and_a_password_in_the_url_are_sent(server, stored, replica, monkeypatch):
    monkeypatch.setenv("SERVER_URL", server.url.replace("://", "://me:pw@"))
    stored["shop"] = FAILING
    await replica(url={"env": "SERVER_URL"}).close(30)
    assert [each.headers["Authorization"] for each in server.requests] == ["Basic bWU6cHc="]


def test_image_updates_fire_while_they_fail(project, shop, alertmanager):  # noqa: F811
    shop.publish("1.0.0")
    shop.repo.commit({FILE: flux.marked("any", "1.0.0")})
    shop.registry.failing = "."
    updates = {"notifications": [RECEIVER], "imageUpdates": [shop.entry(interval="0.3s")]}
    project.configure(settings=updates, interval="1h")
    with project.daemon():
        fired = eventually(lambda: alertmanager.firing().get(("GitsyncFailed", "image-updates")))
        assert "HTTP 503" in fired["annotations"]["description"]
        shop.registry.failing = None
        eventually(lambda: not alertmanager.firing())


def test_a_daemon_fires_again_after_a_restart_and_resolves(project, alertmanager):
    fleet = {"name": "staged", "repo": f"{project.repo.url}-missing", "stages": [{"name": "one"}]}
    told = {"notifications": [RECEIVER], "dashboard": {"listen": "127.0.0.1:0", "url": DASHBOARD}}
    project.configure("app", {"name": "lax", "drift": "report"}, fleet, interval="0.3s", settings=told)
    project.commit(settings("git", "loose"), app="lax")
    revision = project.commit(settings("git"))
    lasting = {("GitsyncFailed", "app"), ("GitsyncDrift", "lax"), ("GitsyncFailed", "staged")}
    with project.daemon():
        healthy_at(project, revision), healthy_at(project, revision, "lax")
        edit(project, "by hand", "loose"), edit(project, "by hand")
        eventually(lambda: ("GitsyncDriftReverted", "app") in alertmanager.firing())
        project.commit(settings("git") | {"kind": "Unknown"})
        eventually(lambda: lasting <= alertmanager.firing().keys())
    assert alertmanager.firing().keys() == {*lasting, ("GitsyncDriftReverted", "app")}
    alertmanager.stop(), alertmanager.start()
    with project.daemon() as daemon:
        eventually(lambda: alertmanager.firing().keys() == lasting)
        assert alertmanager.firing()["GitsyncFailed", "app"]["generatorURL"] == f"{DASHBOARD}/apps/app"
        edit(project, "git", "loose")
        project.commit(settings("mended"))
        eventually(lambda: alertmanager.firing().keys() == {("GitsyncFailed", "staged")})
        assert complaints(daemon) == []
