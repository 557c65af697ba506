"""What every receiver shares: a bounded queue that is worked off in the background."""

import asyncio
import logging
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

import orjson

from gitsync.config.notifications import Notification
from gitsync.model.errors import GitsyncError
from gitsync.model.events import Alert, Event
from gitsync.model.objects import Json
from gitsync.model.redact import protect, redact
from gitsync.notify.bursts import cause_of
from gitsync.notify.http import Client, Reply
from gitsync.notify.lasting import Lasting

Result = Literal["sent", "failed", "dropped"]
# Called with the receiver's type: once for each request sent or failed, and for each event dropped.
OnDelivery = Callable[[str, Result], None]

MAX_QUEUED = 5000
MIN_URL_SECRET = 16
# Slack takes about one message a second.
MIN_GAP = 1.0
# Further alerts with a cause just reported wait until they stop coming, or at most for MAX_HOLD.
QUIET = 3.0
MAX_HOLD = 15.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    on_delivery: OnDelivery
    dashboard: str  # its outside address, or empty
    lasting: Lasting


class Receiver(ABC):
    def __init__(self, settings: Notification, context: Context) -> None:
        self.settings, self.context = settings, context
        self.client = Client(settings.ca_file)
        self.worker: asyncio.Task[None] | None = None

    @abstractmethod
    def offer(self, event: Event) -> None:
        """Queues the event if it is for this receiver. Never blocks."""

    @abstractmethod
    def queued(self) -> int: ...

    @abstractmethod
    async def send_next(self) -> None: ...

    def hurry(self) -> None:  # noqa: B027 - only some receivers hold anything back
        """Nothing more will come, so nothing is worth holding back."""

    def hears_of(self, *apps: str) -> bool:
        return any(fnmatchcase(app, pattern) for app in apps for pattern in self.settings.apps)

    def wants(self, alert: Alert) -> bool:
        return alert.kind in self.settings.events and self.hears_of(alert.app, *alert.parents)

    def url(self) -> str:
        assert self.settings.url
        url = self.settings.url.read()
        # An error page may quote the path or the query alone, and either may be the secret part.
        for part in re.split(r"[/?&=]", url)[3:]:
            if len(part) >= MIN_URL_SECRET:
                protect(part)
        return url

    def start(self) -> None:
        if self.worker is None or self.worker.done():
            self.worker = asyncio.create_task(self.work())

    def drop(self, count: int = 1) -> None:
        for _ in range(count):
            self.context.on_delivery(self.settings.type, "dropped")

    async def deliver(self, sending: Awaitable[None]) -> bool:
        try:
            await sending
        except asyncio.CancelledError:
            self.context.on_delivery(self.settings.type, "failed")
            raise
        except Exception as error:  # whatever one message does, the next must still go out
            cause = error if isinstance(error, GitsyncError) else f"{type(error).__name__} in gitsync."
            _log.warning("A %s notification was not delivered: %s", self.settings.type, redact(str(cause)))
            self.context.on_delivery(self.settings.type, "failed")
            return False
        self.context.on_delivery(self.settings.type, "sent")
        return True

    async def work(self) -> None:
        while self.queued():
            await self.send_next()
            if not self.queued():
                await self.client.close()


class AlertReceiver(Receiver):
    """Sends a new cause at once, and gathers its repeats into one later message."""

    batch_size = MAX_QUEUED

    def __init__(self, settings: Notification, context: Context) -> None:
        super().__init__(settings, context)
        self._alerts: list[Alert] = []
        self._reported: dict[int, float] = {}
        self._urgent = asyncio.Event()
        self._rests_until = self._last_offered = self._held_since = float("-inf")

    @abstractmethod
    async def send(self, alerts: list[Alert]) -> None: ...

    def rest(self, seconds: float) -> None:
        """No message goes for that long. The alerts that come meanwhile share the next one."""
        self._rests_until = max(self._rests_until, time.monotonic() + seconds)

    async def post_each(
        self, url: str, payloads: list[Json], headers: Mapping[str, str], check: Callable[[Reply], None]
    ) -> None:
        for payload in payloads:
            await self._take_turn()
            await self.client.post(url, orjson.dumps(payload), headers, check)
            self.rest(MIN_GAP)

    async def _take_turn(self) -> None:
        await asyncio.sleep(max(self._rests_until - time.monotonic(), 0))

    def offer(self, event: Event) -> None:
        if not (isinstance(event, Alert) and self.wants(event)):
            return
        now = self._last_offered = time.monotonic()
        if not self._alerts:
            self._held_since = now
        self._alerts.append(event)
        if len(self._alerts) > MAX_QUEUED:
            del self._alerts[0]
            self.drop()
        if now - self._reported.get(hash(cause_of(event)), float("-inf")) > MAX_HOLD:
            self._urgent.set()
        self.start()

    def queued(self) -> int:
        return len(self._alerts)

    def hurry(self) -> None:
        self._urgent.set()

    async def send_next(self) -> None:
        while not self._urgent.is_set():
            left = min(self._last_offered + QUIET, self._held_since + MAX_HOLD) - time.monotonic()
            if left <= 0:
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._urgent.wait()
        await self._take_turn()
        batch, self._alerts = self._alerts[: self.batch_size], self._alerts[self.batch_size :]
        if not self._alerts:
            self._urgent.clear()
        now = time.monotonic()
        self._reported = {cause: at for cause, at in self._reported.items() if now - at <= MAX_HOLD}
        self._reported |= {hash(cause_of(alert)): now for alert in batch}
        await self.deliver(self.send(batch))
        self.rest(MIN_GAP)
