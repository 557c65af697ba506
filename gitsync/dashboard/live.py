"""Serves each page, and the stream of server-sent events that keeps it current."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import orjson
from aiohttp import web

from gitsync import __version__
from gitsync.cluster.api import Api
from gitsync.dashboard.address import MAX_SEARCH_LENGTH, Address
from gitsync.dashboard.frames import AppFrames, AppsFrames, Frame
from gitsync.dashboard.link import Link
from gitsync.dashboard.markup import render
from gitsync.dashboard.owned import Owned
from gitsync.dashboard.sharing import Shared
from gitsync.model.objects import Json
from gitsync.state.overview import Overview

MAX_STREAMS = 64
# A stream looks for news this often, which also gathers a burst of changes into one message.
GLANCE_SECONDS = 0.1
# A daemon's death and the end of a suspension announce themselves to nobody.
REDRAW_SECONDS = 2
# The browser takes three missed beats for a lost connection.
BEAT_SECONDS = 5
STALLED_READER_SECONDS = 30
WAIT_FOR_PODS_SECONDS = 0.5
# After drawing, rest this many times as long: the daemon syncs on the same event loop.
REST_FACTOR = 4


class _Screen:
    """The newest frame of one address, drawn once for all who look at it."""

    def __init__(self, overview: Overview, link: Link, address: Address, owned: Owned) -> None:
        self._overview, self._link, self.owned = overview, link, owned
        self._frames = AppFrames(overview, address, owned) if address.app else AppsFrames(overview)
        self._change, self._seen, self.drawn_at = asyncio.Event(), tuple[object, ...](), float("-inf")
        self.frame = Frame({}, {})

    @property
    def outdated(self) -> bool:
        news = self._seen != (self.owned.version, self._link.trouble()) or self._change.is_set()
        return news or time.monotonic() - self.drawn_at > REDRAW_SECONDS

    def draw(self) -> None:
        self._change, trouble = self._overview.next_change(), self._link.trouble()
        self.frame = self._frames.draw(trouble)
        self._seen, self.drawn_at = (self.owned.version, trouble), time.monotonic()


class LivePages:
    def __init__(
        self,
        overview: Overview,
        link: Link,
        api: Api,
        api_for: Callable[[str], Api | None],
        *,
        has_actions: bool,
    ) -> None:
        self._has_actions = has_actions
        self._overview, self._link, self._api, self._api_for = overview, link, api, api_for
        self._owned: Shared[tuple[str, str], Owned] = Shared(Owned.close)
        self._screens: Shared[tuple[Address, Owned], _Screen] = Shared()
        self._easel = asyncio.Lock()
        self._rest_until = 0.0
        self._streams = 0
        self._ending = False

    def end_streams(self) -> None:
        self._ending = True

    async def close(self) -> None:
        await asyncio.gather(self._screens.close(), self._owned.close())

    async def page(self, request: web.Request) -> web.Response:
        address = Address.of(request)
        with self._screen(address) as screen:
            await self._frame(screen)
            with suppress(TimeoutError):  # The stream brings them later.
                async with asyncio.timeout(WAIT_FOR_PODS_SECONDS):
                    while screen.owned.loading:
                        await asyncio.sleep(GLANCE_SECONDS / 5)
            frame = await self._frame(screen)
        search = request.query.get("q", "")[:MAX_SEARCH_LENGTH]
        text = render(
            "app.html" if address.app else "apps.html",
            frame=frame,
            address=address,
            search=search,
            has_actions=self._has_actions,
        )
        response = web.Response(text=text, content_type="text/html", status=200 if frame.found else 404)
        response.enable_compression()
        return response

    async def stream(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        with suppress(ConnectionError, TimeoutError), ExitStack() as stack:
            await response.prepare(request)
            if self._streams >= MAX_STREAMS:
                # In the stream, because a browser does not let the page read the body of an error.
                line = f"{MAX_STREAMS} pages are already following this dashboard. Close one of them."
                await _send(response, {"refused": line})
            else:
                stack.enter_context(self._counted())
                screen = stack.enter_context(self._screen(Address.of(request)))
                await self._follow(screen, response, request.query.get("have", ""))
        return response

    async def _follow(self, screen: _Screen, response: web.StreamResponse, have: str) -> None:
        """Queues nothing: a slow reader skips frames."""
        sent, sent_at = await self._frame(screen), time.monotonic()
        whole = {} if sent.digest == have else {"whole": True, "put": sent.elements}
        await _send(response, {"version": __version__, **whole})
        while not self._ending:
            await asyncio.sleep(GLANCE_SECONDS)
            frame = await self._frame(screen)
            patch = {} if frame is sent else difference(sent, frame)
            sent = frame
            if patch or time.monotonic() - sent_at >= BEAT_SECONDS:
                await _send(response, patch)
                sent_at = time.monotonic()

    async def _frame(self, screen: _Screen) -> Frame:
        if screen.outdated:
            asked = time.monotonic()
            async with self._easel:
                if screen.drawn_at < asked:
                    await asyncio.sleep(self._rest_until - time.monotonic())
                    started = time.thread_time()
                    screen.draw()
                    self._rest_until = time.monotonic() + REST_FACTOR * (time.thread_time() - started)
        return screen.frame

    @contextmanager
    def _screen(self, address: Address) -> Iterator[_Screen]:
        app = (address.app, address.state_namespace)
        with (
            self._owned.use(app, lambda: Owned(self._api, self._api_for)) as owned,
            self._screens.use(
                (address, owned), lambda: _Screen(self._overview, self._link, address, owned)
            ) as screen,
        ):
            yield screen

    @contextmanager
    def _counted(self) -> Iterator[None]:
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1


def difference(old: Frame, new: Frame) -> Json:
    put = {key: html for key, html in new.elements.items() if old.elements.get(key) != html}
    drop = list(old.rows.keys() - new.rows.keys())
    return {"put": put, "drop": drop} if put or drop else {}


async def _send(response: web.StreamResponse, message: Json) -> None:
    async with asyncio.timeout(STALLED_READER_SECONDS):
        await response.write(b"data: " + orjson.dumps(message | {"now": time.time()}) + b"\n\n")
