import asyncio
import hmac

import pytest
from aiohttp import web
from pydantic import ValidationError

from gitsync.config.notifications import Notification
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.redact import protect
from gitsync.notify import http, receiver
from tests.notify.helpers import DASHBOARD, WEB, alert
from tests.support.slack import Slack
from tests.support.waiting import async_eventually

pytestmark = pytest.mark.usefixtures("unpaced")

HOOK = {"type": "webhook", "url": {"env": "SERVER_URL"}}
SECRET = {"env": "SECRET"}


async def test_the_generic_webhook_is_signed_and_redacted(notifier, server, monkeypatch):
    monkeypatch.setenv("SECRET", "signing-key")
    protect("canary-value")
    notify = notifier(HOOK | {"secret": SECRET}, dashboard=DASHBOARD)
    change = Change(WEB, Action.UPDATE, (FieldChange("spec.replicas", "5", "2", "kubectl"),))
    notify(alert("drift", message="Saw canary-value", changes=(change,)))
    await notify.close(30)
    (request,) = server.requests
    signature = hmac.digest(b"signing-key", request.body, "sha256").hex()
    assert request.headers["X-Gitsync-Signature-256"] == f"sha256={signature}"
    (sent,) = request.json["alerts"]
    assert (sent["event"], sent["app"], sent["message"]) == ("drift", "shop", "Saw ***")
    assert (sent["at"], sent["commit"]["author"]) == ("2026-03-04T05:06:07Z", "release-bot")
    assert sent["url"] == f"{DASHBOARD}/apps/shop"
    fields = [{"path": "spec.replicas", "live": "5", "wanted": "2", "manager": "kubectl"}]
    assert sent["changes"] == [WEB._asdict() | {"action": "update", "fields": fields}]


@pytest.mark.parametrize(("status", "attempts"), [(503, http.ATTEMPTS), (404, 1), (302, 1)])
async def test_retries_are_bounded_and_the_next_alert_still_goes(notifier, server, results, status, attempts):
    server.answer = lambda _: web.Response(status=status, headers={"Location": "/elsewhere"})
    notify = notifier(HOOK)
    notify(alert())
    await async_eventually(lambda: results["failed"])
    assert len(server.requests) == attempts
    assert len({request.json["id"] for request in server.requests}) == 1
    server.answer = lambda _: web.Response()
    notify(alert("recovered"))
    await async_eventually(lambda: results["sent"])


async def test_a_stalled_receiver_delays_no_other_and_holds_little(notifier, server, results, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_QUEUED", 10)
    server.open.clear()
    with Slack() as slack:
        monkeypatch.setenv("SLACK_URL", slack.url)
        notify = notifier(HOOK, {"type": "slack", "url": {"env": "SLACK_URL"}, "apps": ["shop"]})
        notify(alert())
        await async_eventually(lambda: results["sent"] and server.requests)
    for number in range(25):
        notify(alert(app=f"team-{number}"))
    assert results == {"sent": 1, "dropped": 15}
    await notify.close(0.01)
    assert results == {"sent": 1, "dropped": 25, "failed": 1}


async def test_repeats_of_a_cause_wait_for_the_end_of_the_burst(notifier, server, results, monkeypatch):
    monkeypatch.setattr(receiver, "QUIET", 600)
    monkeypatch.setattr(receiver, "MAX_HOLD", 600)
    notify = notifier(HOOK)
    notify(alert(app="team-0"))
    await async_eventually(lambda: results["sent"])
    for number in range(1, 130):
        notify(alert(app=f"team-{number}"))
        await asyncio.sleep(0)
    await notify.close(30)
    assert [len(request.json["alerts"]) for request in server.requests] == [1, 129]


async def test_a_receiver_that_never_answers_times_out(notifier, server, caplog, monkeypatch):
    monkeypatch.setattr(http, "REQUEST_SECONDS", 0.02)
    server.open.clear()
    notifier(HOOK)(alert())
    await async_eventually(lambda: "no answer in" in caplog.text)


async def test_a_missing_secret_is_logged_by_name(notifier, server, caplog):
    notify = notifier(HOOK | {"secret": {"env": "NOT_SET"}})
    notify(alert())
    await notify.close(30)
    assert "NOT_SET" in caplog.text
    assert server.requests == []


async def test_a_reload_loses_nothing_that_is_queued(notifier, server):
    notify = notifier(HOOK)
    notify(alert(app="before"))
    notify.reconfigure([Notification(**HOOK, apps=["after"])])
    for name in ("before", "after"):
        notify(alert(app=name))
    await notify.close(30)
    assert sorted(sent["app"] for each in server.requests for sent in each.json["alerts"]) == [
        "after",
        "before",
    ]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"type": "slack"}, "needs url, or token and channel"),
        ({"type": "slack", "token": SECRET}, "needs channel"),
        ({"type": "slack", "url": SECRET, "channel": "#a"}, "does not use channel"),
        ({"type": "webhook"}, "needs url"),
        ({"type": "teams"}, "needs url"),
        ({"type": "discord", "url": SECRET, "labels": {"a": "b"}}, "does not use labels"),
        ({"type": "alertmanager", "url": SECRET, "labels": {"app": "b"}}, "sets the label app"),
        ({"type": "alertmanager", "url": SECRET, "labels": {"a-b": "c"}}, "no label name"),
        ({"type": "github"}, "needs token"),
        ({"type": "gitea", "token": SECRET}, "needs apiUrl"),
        ({"type": "gitlab", "token": SECRET, "events": ["failed"]}, "does not use events"),
        ({"type": "gitlab", "token": SECRET, "apiUrl": "git.example.com"}, "https:// address"),
    ],
)
def test_each_type_asks_for_its_own_fields(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Notification(**settings)
