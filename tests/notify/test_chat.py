"""Teams and Discord, and what all three chats share."""

import json
import logging
from dataclasses import replace

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gitsync.config.settings import Dashboard
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import Commit
from gitsync.model.events import AlertKind
from gitsync.model.redact import protect
from gitsync.notify import discord, slack_message, teams
from gitsync.notify.links import page_of
from gitsync.notify.message import describe
from tests.notify.helpers import DASHBOARD, WEB, alert
from tests.support.chat import Discord, Teams, check_card, check_embeds
from tests.support.slack import Slack, check_limits
from tests.support.waiting import async_eventually

pytestmark = pytest.mark.usefixtures("unpaced")

STAND_INS = {"slack": lambda: Slack(min_gap=0), "teams": Teams, "discord": Discord}
FORMATS = {slack_message.payloads: check_limits, teams.payloads: check_card, discord.payloads: check_embeds}
MARKUP = "@everyone <@1> <at>all</at> [here](https://example.com) **b** `c` {{DATE(2026-03-04T05:06:07Z)}}"
every_chat = pytest.mark.parametrize("chat", STAND_INS, indirect=True)
teams_only = pytest.mark.parametrize("chat", ["teams"], indirect=True)
discord_only = pytest.mark.parametrize("chat", ["discord"], indirect=True)


@pytest.fixture
def chat(request, monkeypatch):
    with STAND_INS[request.param]() as chat:
        monkeypatch.setenv("CHAT_URL", chat.url)
        chat.settings = {"type": request.param, "url": {"env": "CHAT_URL"}}
        chat.per_second = 1000  # The tests are not paced.
        yield chat


async def send(notifier, *alerts):
    for each in alerts:
        notifier(each)
    await notifier.close(30)


@every_chat
async def test_each_chat_says_the_same_and_keeps_markup_as_text(notifier, chat):
    protect("canary-of-the-chats")
    commit = Commit("a1b2c3d" + "0" * 33, "release-bot", MARKUP)
    causes = ((WEB, "saw canary-of-the-chats"),)
    await send(
        notifier(chat.settings), alert(message=MARKUP, commit=commit, causes=causes, parents=("root",))
    )
    assert [text.replace(" · ", "\n").splitlines() for text in chat.texts] == [
        [
            "Failed: shop",
            MARKUP,
            "• Deployment shop/web: saw ***",
            f"a1b2c3d {MARKUP}, by release-bot",
            "in root",
            "https://git.example.com/acme/deploy",
            "2026-03-04 05:06:07 UTC",
        ]
    ]
    assert chat.links == []


@every_chat
async def test_one_app_links_to_its_page_and_several_to_the_list(notifier, chat):
    alerts = alert("held"), alert(app="a"), alert(app="b")
    await send(notifier(chat.settings, dashboard=DASHBOARD), *alerts)
    assert chat.links == [f"{DASHBOARD}/apps/shop", f"{DASHBOARD}/"]


@every_chat
@pytest.mark.parametrize("same_cause", [False, True])
async def test_a_large_burst_is_split_and_names_every_app(notifier, chat, monkeypatch, same_cause):
    monkeypatch.setattr(teams, "SECONDS_PER_CARD", 0)
    chat.limit = 1000
    apps = [f"team-{number:03}-{'x' * 40}" for number in range(300)]
    alerts = [
        alert(app=app, message="" if same_cause else app, causes=((WEB, "y" * 200),) * 12) for app in apps
    ]
    await send(notifier(chat.settings, dashboard=DASHBOARD), *alerts)
    assert len(chat.texts) > 1 and chat.rejected == []
    assert [app for app in apps if app not in "".join(chat.texts)] == []


PARTS = ["", " ", "<!channel>", "&", "😀", "界", "\ud800", "\x1b", "a\n", '"', "`", "<at>", "{{DATE("]
TEXTS = st.builds(lambda part, times: part * times, st.sampled_from(PARTS), st.sampled_from([1, 149, 3000]))


@settings(max_examples=40)
@given(st.sampled_from(AlertKind), TEXTS, TEXTS, st.sampled_from([1, 60]), st.booleans())
@example(AlertKind.FAILED, "`" * 3000, "界" * 3000, 1, True)
@example(AlertKind.FAILED, "a\n" * 3000, "<at>" * 3000, 60, False)
@example(AlertKind.FAILED, "{{DATE(" * 3000, "😀" * 3000, 60, True)
def test_any_text_stays_text_and_within_the_limits(kind, text, other, count, same_cause):
    details = {
        "changes": (Change(WEB, Action.UPDATE, (FieldChange(text, other, text, other),) * 20),),
        "causes": ((WEB, text),) * 20,
        "parents": (other,),
    }
    alerts = [
        alert(
            kind,
            f"{other[:63]}{n}",
            text if same_cause else f"{n}{text}",
            commit=Commit(f"{n:040}", other, text),
            **details,
        )
        for n in range(count)
    ]
    message = describe([replace(each, repo=text) for each in alerts], DASHBOARD)
    for payloads, check in FORMATS.items():
        for payload in payloads(message):
            check(json.loads(orjson.dumps(payload)))


def test_a_secret_is_hidden_even_where_the_text_is_cut_or_escaped():
    protect("canary<&>```-0123456789")
    fields = tuple(FieldChange("data", "x" * pad + "canary<&>```-0123456789", "") for pad in (0, 190))
    message = describe([alert(changes=(Change(WEB, Action.UPDATE, fields),))])
    assert "canary" not in str([payloads(message) for payloads in FORMATS])


def test_any_kind_has_a_title():
    assert describe([replace(alert(), kind="leftBehind")]).passages[0].title == "Left behind: shop"


@every_chat
async def test_a_429_is_retried(notifier, chat, results):
    chat.script += [(429, {"Retry-After": "0.01"}, ""), (502, {}, "")]
    await send(notifier(chat.settings), alert())
    assert (len(chat.messages), results) == (1, {"sent": 1})


@every_chat
async def test_a_refusal_that_quotes_the_url_is_logged_without_it(notifier, chat, results, caplog):
    caplog.set_level(logging.DEBUG)
    secret = chat.url.replace("=", "/").rpartition("/")[2]
    chat.script.append((401, {}, f"bad signature {secret}"))
    await send(notifier(chat.settings), alert())
    assert results == {"failed": 1}
    assert "bad signature" in caplog.text and secret not in caplog.text


async def send_one_by_one(notify, results, count):
    for number in range(count):
        notify(alert(app=f"team-{number}", message=str(number)))
        await async_eventually(lambda number=number: results.total() > number)


@teams_only
async def test_teams_gets_no_more_cards_than_a_workflow_may_post(notifier, chat, results, monkeypatch):
    assert teams.BURST + chat.window / teams.SECONDS_PER_CARD <= chat.cards
    monkeypatch.setattr(teams, "SECONDS_PER_CARD", 0.6)
    chat.cards, chat.window = teams.BURST + 1, 0.6
    notify = notifier(chat.settings)
    # Each of these fills a card.
    await send(notify, *(alert(message=str(n), causes=((WEB, "界" * 400),) * 7) for n in range(7)))
    assert (len(chat.messages), chat.lost) == (7, [])


@discord_only
async def test_discord_is_not_called_while_its_bucket_is_empty(notifier, chat, results):
    chat.limit, chat.window = 1, 0.3
    await send_one_by_one(notifier(chat.settings), results, 3)
    assert (len(chat.messages), chat.rejected) == (3, [])


@discord_only
async def test_discord_confirms_each_message_and_keeps_the_thread(notifier, chat, monkeypatch):
    monkeypatch.setenv("CHAT_URL", f"{chat.url}/slack?thread_id=7")
    await send(notifier(chat.settings), alert())
    assert chat.queries == [{"thread_id": ["7"], "wait": ["true"]}]


@discord_only
async def test_a_deleted_discord_webhook_is_left_alone_until_it_is_replaced(
    notifier, chat, results, monkeypatch
):
    monkeypatch.setenv("CHAT_URL", f"{chat.url}0")
    notify = notifier(chat.settings)
    await send_one_by_one(notify, results, 2)
    monkeypatch.setenv("CHAT_URL", chat.url)
    await send(notify, alert())
    assert (chat.rejected, results) == ([404], {"failed": 2, "sent": 1})


@pytest.mark.parametrize(
    ("dashboard", "app", "page"),
    [
        ("", "shop", ""),
        ("https://h/cd/", "shop.prod", "https://h/cd/apps/shop.prod"),
        ("https://h", "a|b>/..", "https://h/apps/a%7Cb%3E%2F.."),
        ("https://h", "image-updates", "https://h/"),
    ],
)
def test_the_page_of_an_app(dashboard, app, page):
    assert page_of(dashboard, app) == page


@pytest.mark.parametrize("url", ["h", "javascript:1", "https://me:pw@h", "https://h/?a", "https://h/|a>", ""])
def test_a_dashboard_url_that_cannot_be_linked_is_refused(url):
    with pytest.raises(ValidationError, match="give"):
        Dashboard(url=url)
