import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from gitsync.config.notifications import Notification
from gitsync.notify import http, receiver
from gitsync.notify.notifier import Notifier


@pytest.fixture
def results():
    return Counter()


@pytest.fixture
async def notifier(results, monkeypatch):
    """Makes a Notifier from receivers' settings."""
    monkeypatch.setattr(http, "FIRST_PAUSE", 0.001)
    made = []

    def make(*settings, **more):
        made.append(
            Notifier([Notification(**each) for each in settings], lambda _, r: results.update([r]), **more)
        )
        return made[-1]

    yield make
    for each in made:
        await each.close(0)


@pytest.fixture
def unpaced(monkeypatch):
    monkeypatch.setattr(receiver, "MIN_GAP", 0)


@pytest.fixture
async def server(monkeypatch):
    """Records requests, and answers with `answer(request)` once `open` is set. SERVER_URL names it."""
    state = SimpleNamespace(requests=[], answer=lambda _: web.Response(status=201), open=asyncio.Event())
    state.open.set()

    async def handle(request):
        body, data = await request.read(), await request.json()
        seen = SimpleNamespace(path=request.raw_path, headers=request.headers, body=body, json=data)
        state.requests.append(seen)
        await state.open.wait()
        return state.answer(seen)

    application = web.Application(client_max_size=2**24)
    application.router.add_post("/{path:.*}", handle)
    async with TestServer(application) as running:
        state.url = str(running.make_url("")).rstrip("/")
        monkeypatch.setenv("SERVER_URL", state.url)
        yield state
        state.open.set()
