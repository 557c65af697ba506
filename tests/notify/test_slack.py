import asyncio
import json
import logging

import pytest

from gitsync.model.changes import Action, Change, FieldChange
from gitsync.notify import receiver
from tests.notify.helpers import WEB, alert
from tests.support.slack import Slack
from tests.support.waiting import async_eventually

HOOK = {"type": "slack", "url": {"env": "SLACK_URL"}}


@pytest.fixture
def slack(monkeypatch):
    with Slack() as slack:
        monkeypatch.setenv("SLACK_URL", slack.url)
        monkeypatch.setenv("SLACK_TOKEN", slack.token)
        yield slack


def bot(slack, **changes):
    token = {"env": "SLACK_TOKEN"}
    return {"type": "slack", "token": token, "channel": slack.channel, "apiUrl": slack.api_url} | changes


async def send(notifier, *alerts):
    for each in alerts:
        notifier(each)
    await notifier.close(30)


async def test_a_failure_names_the_app_commit_author_object_and_cause(notifier, slack):
    await send(notifier(HOOK), alert(causes=((WEB, "ImagePullBackOff"),)))
    assert slack.texts == [
        "Failed: shop\n"
        "The image cannot be pulled.\n"
        "• Deployment shop/web: ImagePullBackOff\n"
        "a1b2c3d Raise the limit, by release-bot\n"
        "https://git.example.com/acme/deploy\n"
        "2026-03-04 05:06:07 UTC"
    ]


async def test_drift_says_who_changed_what(notifier, slack):
    fields = (
        FieldChange("spec.replicas", "5", "2", "kubectl", drift=True),
        FieldChange("spec.paused", "true", None, "kubectl-patch", drift=True),
        FieldChange("metadata.labels.team", None, "shop", drift=True),
    )
    deleted = Change(WEB._replace(name="api"), Action.CREATE, drift=True)
    changes = (Change(WEB, Action.UPDATE, fields, drift=True), deleted)
    await send(notifier(bot(slack)), alert("drift", message="Reverted.", changes=changes))
    assert slack.texts[0].splitlines()[:6] == [
        "Drift: shop",
        "Reverted.",
        "• Deployment shop/web: kubectl changed spec.replicas from 2 to 5",
        "• Deployment shop/web: kubectl-patch added spec.paused: true (not in Git)",
        "• Deployment shop/web: someone removed metadata.labels.team (Git has shop)",
        "• Deployment shop/api was deleted",
    ]


async def test_a_burst_is_merged_and_a_new_cause_does_not_wait_for_it(notifier, slack, monkeypatch):
    monkeypatch.setattr(receiver, "QUIET", 600)
    monkeypatch.setattr(receiver, "MAX_HOLD", 600)
    notify = notifier(HOOK)
    notify(alert(app="team-0"))
    await async_eventually(lambda: slack.messages)
    for number in range(1, 130):
        notify(alert(app=f"team-{number}"))
        await asyncio.sleep(0)
    notify(alert("drift", message="Reverted."))
    await async_eventually(lambda: len(slack.messages) == 2)
    assert slack.texts[1].startswith("Drift: shop")
    assert "Failed: 129 apps\n" + ", ".join(sorted(f"team-{n}" for n in range(1, 130))) in slack.texts[1]
    assert slack.rejected == []


async def test_a_repeat_is_sent_once_the_burst_ends(notifier, slack, monkeypatch):
    monkeypatch.setattr(receiver, "QUIET", 0.05)
    notify = notifier(HOOK)
    for count, name in enumerate("ab", 1):
        notify(alert(app=name))
        await async_eventually(lambda count=count: len(slack.messages) == count)
    assert slack.texts[1].startswith("Failed: b")


async def test_merging_keeps_an_apps_last_word_last(notifier, slack):
    await send(notifier(HOOK), alert(), alert("recovered"), alert(), alert(app="db"))
    headers = [block["text"]["text"] for block in slack.messages[0]["blocks"] if block["type"] == "header"]
    assert headers == ["Failed: shop", "Recovered: shop", "Failed: 2 apps"]


async def test_alerts_are_routed_by_app_and_event(notifier, slack):
    notify = notifier(HOOK | {"apps": ["team-*"], "events": ["held"]})
    await send(notify, alert("held"), alert(app="team-a"), alert("held", app="team-b"))
    assert [sent["text"] for sent in slack.messages] == ["Held: team-b. The image cannot be pulled."]


async def test_passing_errors_are_retried(notifier, slack, results):
    slack.script += [(500, {}, ""), (429, {"Retry-After": "1"}, ""), (200, {}, '{"error": "ratelimited"}')]
    await send(notifier(bot(slack)), alert())
    assert (len(slack.messages), results) == (1, {"sent": 1})


@pytest.mark.parametrize("error", ["internal_error", "fatal_error", "service_unavailable"])
async def test_slacks_own_trouble_is_retried(notifier, slack, results, error):
    slack.script.append((200, {}, json.dumps({"ok": False, "error": error})))
    await send(notifier(bot(slack)), alert())
    assert (len(slack.messages), results) == (1, {"sent": 1})


@pytest.mark.parametrize("limit", [11_000, 4000])
@pytest.mark.parametrize("same_cause", [False, True])
async def test_a_large_burst_is_split_and_names_every_app(notifier, unpaced, monkeypatch, same_cause, limit):
    apps = [f"team-{number:03}-{'x' * 30}" for number in range(300)]
    causes = ((WEB, "y" * 200),) * 12
    with Slack(min_gap=0) as slack:
        slack.max_blocks_length = limit
        monkeypatch.setenv("SLACK_TOKEN", slack.token)
        alerts = [alert(app=app, message="" if same_cause else app, causes=causes) for app in apps]
        await send(notifier(bot(slack)), *alerts)
    assert [app for app in apps if app not in "".join(slack.texts)] == []
    assert bool(slack.rejected) == (limit == 4000)


async def test_an_error_inside_http_200_is_final(notifier, slack, results, caplog):
    await send(notifier(bot(slack, channel="#typo")), alert())
    assert (slack.rejected, results) == (["channel_not_found"], {"failed": 1})
    assert "channel_not_found. Check channel" in caplog.text


@pytest.mark.parametrize("trouble", ["none", "echo", "no scheme", "line break"])
async def test_the_url_is_in_no_log(notifier, slack, results, caplog, monkeypatch, trouble):
    caplog.set_level(logging.DEBUG)
    secret = slack.url.rpartition("/")[2]
    url = {"no scheme": f"/{secret}", "line break": f"{slack.url}\nx"}.get(trouble, slack.url)
    monkeypatch.setenv("SLACK_URL", url)
    if trouble == "echo":
        slack.script.append((404, {}, f"Cannot POST /services/T0/B0/{secret}"))
    await send(notifier(HOOK), alert())
    assert results == {"sent" if trouble == "none" else "failed": 1}
    assert secret not in caplog.text
