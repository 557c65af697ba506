"""A proxy before the real API server that makes requests fail in the ways real networks and servers do."""

import asyncio
import random
import socket
import ssl
import struct
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from pathlib import Path

import aiohttp
import orjson
import yaml
from aiohttp import web
from yarl import URL

_HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
_REASONS = {410: "Expired", 500: "InternalError"}


class Fault(StrEnum):
    THROTTLE = "throttle"  # 429 with Retry-After
    SERVER_ERROR = "server-error"  # 500
    RESET = "reset"
    STALL = "stall"  # silence for stall_seconds, then a reset
    LOST_REPLY = "lost-reply"  # the write is made, then a reset
    EXPIRED_WATCH = "expired-watch"  # 410
    EXPIRED_WATCH_EVENT = "expired-watch-event"  # 200, then an ERROR event that holds the 410


@dataclass(frozen=True)
class Request:
    number: int  # from 1, in order of arrival
    method: str
    path: str
    query: dict[str, str]
    body: bytes

    @property
    def is_watch(self):
        return self.query.get("watch", "").lower() in ("1", "true")

    @property
    def is_write(self):
        return self.method != "GET" and "dryRun" not in self.query

    def can_suffer(self, fault):
        if fault in (Fault.EXPIRED_WATCH, Fault.EXPIRED_WATCH_EVENT):
            return self.is_watch
        return self.is_write or fault != Fault.LOST_REPLY


class FaultyProxy:
    """`with FaultyProxy(sandbox, rate=0.1, seed=7) as proxy`, then give `proxy.kubeconfig` to the client.

    `rate`, `sorts`, `stall_seconds` and the hooks may be changed while it runs. Hooks run in threads, so
    they may block.

    before(request): may return a Fault, or an HTTP status with which to refuse the request.
    after(request, status): the server has answered, and the client has not yet heard.
    """

    def __init__(
        self,
        sandbox,
        *,
        rate=0.0,
        seed=0,
        sorts=tuple(Fault),
        stall_seconds=2.0,
        before=None,
        after=None,
        kubeconfig=None,  # whose credentials to use; by default the admin's
    ):
        self.rate, self.sorts, self.stall_seconds = rate, sorts, stall_seconds
        self.before, self.after = before, after
        self.faults = Counter()
        self.requests = []
        self._sandbox = sandbox
        self._credentials = Path(kubeconfig or sandbox.kubeconfig)
        self._random = random.Random(seed)
        self._watches = {}
        self._hook_errors = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = self._call(self._start())
        self.server = f"https://127.0.0.1:{port}"
        config = yaml.safe_load(self._credentials.read_text())
        config["clusters"][0]["cluster"]["server"] = self.server
        self.kubeconfig = self._sandbox.directory / f"proxy-{port}.kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._hook_errors:
            raise self._hook_errors[0]

    def expire_watches(self):
        """Ends every open watch with an ERROR event."""
        self._call(self._expire_watches())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=30)

    async def _start(self):
        ca_file = self._sandbox.ca_file
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file), limit=0)
        self._upstream = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**24,
            headers={"Accept-Encoding": "identity"},
        )
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.05
        )
        await self._runner.setup()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(ca_file, ca_file.with_suffix(".key"))  # the API server's own
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _expire_watches(self):
        for upstream in self._watches:
            self._watches[upstream] = Fault.EXPIRED_WATCH_EVENT
            self.faults[Fault.EXPIRED_WATCH_EVENT] += 1
            upstream.close()

    async def _hook(self, hook, *args):
        try:
            return await asyncio.to_thread(hook, *args) if hook else None
        except Exception as error:
            self._hook_errors.append(error)
            raise

    def _draw(self, request):
        possible = [Fault(sort) for sort in self.sorts if request.can_suffer(sort)]
        return self._random.choice(possible) if self._random.random() < self.rate and possible else None

    async def _handle(self, incoming):
        body = await incoming.content.read()
        request = Request(len(self.requests) + 1, incoming.method, incoming.path, dict(incoming.query), body)
        self.requests.append(request)
        drawn = self._draw(request)
        fault = await self._hook(self.before, request) or drawn
        if isinstance(fault, int):
            return _refusal(fault)
        if fault:
            self.faults[Fault(fault)] += 1
        if fault and fault != Fault.LOST_REPLY:
            return await self._inject(Fault(fault), incoming)
        try:
            return await self._forward(request, incoming, lose_reply=bool(fault))
        except (aiohttp.ClientError, ConnectionError):  # either end has gone
            return _reset(incoming)

    async def _inject(self, fault, incoming):
        match fault:
            case Fault.THROTTLE:
                return _refusal(429)
            case Fault.SERVER_ERROR:
                return _refusal(500)
            case Fault.EXPIRED_WATCH:
                return _refusal(410)
            case Fault.EXPIRED_WATCH_EVENT:
                return web.Response(body=_expiry_event(), content_type="application/json")
            case Fault.STALL:
                await asyncio.sleep(self.stall_seconds)
        return _reset(incoming)

    async def _forward(self, request, incoming, lose_reply):
        url = URL(self._sandbox.server + incoming.raw_path, encoded=True)
        async with self._upstream.request(
            request.method, url, headers=_end_to_end(incoming.headers), data=request.body or None
        ) as upstream:
            await self._hook(self.after, request, upstream.status)
            if lose_reply:
                return _reset(incoming)
            head = {"status": upstream.status, "headers": _end_to_end(upstream.headers)}
            if request.is_watch:
                return await self._stream(upstream, web.StreamResponse(**head), incoming)
            return web.Response(body=await upstream.read(), **head)

    async def _stream(self, upstream, response, incoming):
        self._watches[upstream] = None
        try:
            await response.prepare(incoming)
            async for line in upstream.content:
                await response.write(line)
        except aiohttp.ClientError:
            if not self._watches[upstream]:
                raise
            await response.write(_expiry_event())
        finally:
            del self._watches[upstream]
        return response


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_HEADERS]


def _status(code):
    phrase = HTTPStatus(code).phrase
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": "too old resource version" if code == 410 else f"{phrase} (from the faulty proxy)",
        "reason": _REASONS.get(code, phrase.replace(" ", "")),
        "code": code,
    }


def _refusal(code):
    return web.json_response(_status(code), status=code, headers={"Retry-After": "1"} if code == 429 else {})


def _expiry_event():
    return orjson.dumps({"type": "ERROR", "object": _status(410)}) + b"\n"


def _reset(incoming):
    if transport := incoming.transport:
        with suppress(OSError, AttributeError):  # the client may have closed it first
            no_linger = struct.pack("ii", 1, 0)  # so that closing sends RST
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        transport.abort()
    return web.Response()
