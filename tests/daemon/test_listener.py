import asyncio
import json

import aiohttp
import pytest

from gitsync.config.base import SecretRef
from gitsync.config.names import split_address
from gitsync.daemon.listener import serve_listener
from gitsync.daemon.logs import _is_not_a_garbled_request
from gitsync.daemon.metrics import Metrics
from gitsync.daemon.webhook import webhook_handler
from gitsync.model.errors import UsageError
from tests.daemon.test_webhook import GITHUB, PUSH, SECRET, github


def serving(address="127.0.0.1:0", **parts):
    usual = {"webhook": webhook_handler(list, print), "why_not_alive": str, "why_not_ready": str}
    return serve_listener(address, metrics=Metrics(dict, bool), **usual | parts)


async def ask(address, path, method="GET", **options):
    async with aiohttp.request(method, f"http://{address}{path}", **options) as response:
        return response.status, await response.text()


async def test_each_probe_gives_its_own_reason_without_secrets():
    alive, ready = "", "cannot reach https://me:token@cluster"
    async with serving(why_not_alive=lambda: alive, why_not_ready=lambda: ready) as address:
        assert await ask(address, "/healthz") == (200, "ok\n")
        assert await ask(address, "/readyz") == (503, "cannot reach https://***@cluster\n")
        alive, ready = "the scheduler has stopped", ""
        assert await ask(address, "/healthz") == (503, "the scheduler has stopped\n")
        assert await ask(address, "/readyz") == (200, "ok\n")


async def test_webhooks_arrive_and_every_answer_is_counted(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    pushes, body = [], json.dumps(GITHUB).encode()
    async with serving(
        webhook=webhook_handler(lambda: [SecretRef(env="HOOK_SECRET")], pushes.append)
    ) as address:
        for secret, expected in ((SECRET, 202), ("wrong", 401), ("wrong", 401)):
            assert (await ask(address, "/webhook", "POST", data=body, headers=github(secret, body)))[
                0
            ] == expected
        assert [(await ask(address, path))[0] for path in ("/webhook", "/")] == [405, 404]
        _, page = await ask(address, "/metrics")
    assert pushes == [PUSH]
    assert 'gitsync_webhooks_total{code="202"} 1.0\ngitsync_webhooks_total{code="401"} 2.0\n' in page


async def test_a_garbled_request_is_refused_and_kept_out_of_the_log(caplog):
    async with serving() as address:
        reader, writer = await asyncio.open_connection(*split_address(address))
        writer.write(b"GET /healthz HTTP/1.1\r\nno colon\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
    assert list(filter(_is_not_a_garbled_request, caplog.records)) == []


async def test_an_unusable_address_is_explained():
    async with serving() as taken:
        for address, cause in (
            (taken, f"cannot listen on {taken}: .*already in use. Change"),
            ("9292", "HOST:PORT"),
        ):
            with pytest.raises(UsageError, match=cause):
                async with serving(address):
                    pass


async def test_stopping_does_not_wait_for_a_request_and_frees_the_port():
    arrived = asyncio.Event()

    async def never_answer(_):
        arrived.set()
        await asyncio.Future()

    async with asyncio.timeout(20), serving(webhook=never_answer) as address:
        request = asyncio.create_task(ask(address, "/webhook", "POST"))
        await arrived.wait()
    with pytest.raises(aiohttp.ClientError):
        await request
    async with serving(address) as again:
        assert again == address
