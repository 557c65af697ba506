"""A real Gitea: its webhook, a fetch with a token, and the commit status."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from gitsync.config.app import App
from gitsync.config.base import SecretRef
from gitsync.config.notifications import Notification
from gitsync.daemon.webhook import webhook_handler
from gitsync.model.errors import SourceError
from gitsync.model.status import Outcome
from gitsync.notify.notifier import Notifier
from gitsync.source.sources import Sources
from gitsync.source.urls import canonical
from tests.notify.helpers import finished, started
from tests.support.gitea import Gitea
from tests.support.waiting import async_eventually


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as running:
        yield running


@pytest.mark.parametrize("content_type", ["json", "form"])
async def test_a_push_is_announced_fetched_and_given_its_status(gitea, repo, monkeypatch, content_type):
    monkeypatch.setenv("HOOK_SECRET", "hook-secret")
    monkeypatch.setenv("TOKEN", gitea.token)
    name, large = f"deploy-{content_type}", "large\n" * 200_000
    url, pushes, application = gitea.create_repo(name), [], web.Application()
    application.router.add_post(
        "/webhook", webhook_handler(lambda: [SecretRef(env="HOOK_SECRET")], pushes.append)
    )
    revision = repo.commit({"a.yaml": "one", "large": large}, "Ünïcode & + signs")
    async with TestServer(application) as server:
        gitea.add_webhook(name, str(server.make_url("/webhook")), "hook-secret", content_type)
        await asyncio.to_thread(gitea.push, repo, name)
        await async_eventually(lambda: pushes)
    assert (pushes[0].repos, pushes[0].refs) == ({canonical(url)}, {"main"})

    sources = Sources()
    snapshot = await sources.fetch(App(name="shop", repo=url, auth={"token": {"env": "TOKEN"}}))
    assert snapshot.tree.read(["a.yaml", "large"], 2**21) == [b"one", large.encode()]
    with pytest.raises(SourceError, match="asks for credentials"):
        await sources.at(App(name="other", repo=url), revision)
    await sources.close()

    notifier = Notifier([Notification(type="gitea", apiUrl=gitea.url, token={"env": "TOKEN"})])
    notifier(started(url, revision))
    await async_eventually(lambda: gitea.statuses(name, revision))
    notifier(finished(url, revision, Outcome.HEALTHY))
    notifier(started(url, revision, app="db"))
    notifier(finished(url, revision, Outcome.SUPERSEDED, app="db"))
    await notifier.close(30)
    assert [(status["context"], status["status"]) for status in gitea.statuses(name, revision)] == [
        ("gitsync/shop", "pending"),
        ("gitsync/shop", "success"),
        ("gitsync/db", "warning"),
    ]
