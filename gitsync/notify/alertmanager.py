"""Keeps Alertmanager's alerts equal to what is the matter now, through its API v2."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import orjson

from gitsync.config.notifications import Notification
from gitsync.model import clock
from gitsync.model.events import Alert, AlertKind, Event, SyncFinished
from gitsync.model.objects import Json
from gitsync.notify import receiver
from gitsync.notify.lasting import is_lasting
from gitsync.notify.message import passage_of

API_PATH = "/api/v2/alerts"
# For the changes that no event announces, such as a failover, or drift that someone has undone.
CHECK_SECONDS = 10.0
# Alertmanager keeps alerts in memory only, and ends each one that is not renewed.
RESEND_SECONDS = 60.0
LIFETIME = timedelta(minutes=5)
# Longer than the default group_interval, or an alert that joins a group could end before anyone is told.
BRIEFLY = timedelta(minutes=6)
BATCH_SIZE = 64

_Key = tuple[str, str]  # alertname and app

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Entry:
    alert: Alert
    ends: datetime | None = None  # None while its cause lasts


class Alertmanager(receiver.Receiver):
    def __init__(self, settings: Notification, context: receiver.Context) -> None:
        super().__init__(settings, context)
        self._entries: dict[_Key, _Entry] = {}
        self._unsent: set[_Key] = set()
        self._resent_at = time.monotonic()
        self._woken = asyncio.Event()
        self._is_retired = False
        self.start()

    def offer(self, event: Event) -> None:
        if isinstance(event, Alert) and event.kind is AlertKind.RECOVERED:
            # An earlier process may have fired it. The stored status has the last word.
            failure = replace(event, kind=AlertKind.FAILED)
            if self.wants(failure) and _key(failure) not in self._entries:
                self._put(_Entry(failure, clock.now()))
        elif isinstance(event, Alert) and self.wants(event) and not is_lasting(event):
            self._put(_Entry(event, clock.now() + BRIEFLY))
        if isinstance(event, Alert | SyncFinished):
            self._woken.set()

    def queued(self) -> int:
        return len(self._unsent)

    def hurry(self) -> None:
        """It resolves nothing: the causes outlast this receiver."""
        self._is_retired = True
        self._woken.set()

    async def work(self) -> None:
        while True:
            is_last = self._is_retired
            self._woken.clear()
            await self.send_next()
            await self.client.close()
            if is_last:
                return
            await asyncio.sleep(receiver.MIN_GAP)
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_SECONDS):
                    await self._woken.wait()

    async def send_next(self) -> None:
        try:
            self._follow(self.context.lasting(), clock.now())
        except Exception:  # the next look must still happen
            _log.exception("The alerts for Alertmanager could not be worked out")
        # This also makes up for any request that has failed.
        if time.monotonic() - self._resent_at >= RESEND_SECONDS:
            self._resent_at, self._unsent = time.monotonic(), set(self._entries)
        due, self._unsent = [self._entries[key] for key in sorted(self._unsent)], set()
        if due:
            await self.deliver(self._send(due))

    def _follow(self, lasting: Mapping[str, Sequence[Alert]], now: datetime) -> None:
        firing: dict[_Key, Alert] = {}
        for alert in (each for alerts in lasting.values() for each in alerts if self.wants(each)):
            # All image updates have one name.
            other = firing.get(_key(alert))
            firing[_key(alert)] = (
                replace(other, message=f"{other.message}\n{alert.message}") if other else alert
            )
        for key, entry in list(self._entries.items()):
            # It may have gone to another replica, which renews it. If not, it expires.
            is_anothers = is_lasting(entry.alert) and entry.alert.app not in lasting
            # An end is repeated as well, since Alertmanager ignores one that is ahead of its clock.
            if is_anothers or (entry.ends and now > entry.ends + LIFETIME):
                del self._entries[key]
                self._unsent.discard(key)
            elif entry.ends is None and key not in firing:
                self._put(_Entry(entry.alert, now))
        for key, alert in firing.items():
            known = self._entries.get(key)
            if known is None or known.ends:
                self._put(_Entry(alert))
            elif (entry := _Entry(replace(alert, at=known.alert.at))) != known:
                self._put(entry)

    def _put(self, entry: _Entry) -> None:
        self._entries[_key(entry.alert)] = entry
        self._unsent.add(_key(entry.alert))

    async def _send(self, entries: list[_Entry]) -> None:
        address, mark, query = self.url().partition("?")
        url = address.rstrip("/").removesuffix(API_PATH) + API_PATH + mark + query
        token = self.settings.token
        headers = {"Authorization": f"Bearer {token.read()}"} if token else {}
        for start in range(0, len(entries), BATCH_SIZE):
            body = orjson.dumps([self._posted(each) for each in entries[start : start + BATCH_SIZE]])
            await self.client.post(url, body, headers, lambda reply: reply.check("Check url and token."))

    def _posted(self, entry: _Entry) -> Json:
        alert, now = entry.alert, clock.now()
        passage, ends = passage_of([alert], self.context.dashboard), entry.ends or now + LIFETIME
        severity = "warning" if is_lasting(alert) else "info"
        return {
            "labels": {
                "severity": severity,
                **self.settings.labels,
                "alertname": _key(alert)[0],
                "app": alert.app,
            },
            "annotations": {
                "summary": passage.title,
                "description": "\n".join([*passage.paragraphs, *passage.context]),
            },
            "startsAt": min(alert.at, now, ends),
            "endsAt": ends,
        } | ({"generatorURL": passage.link} if passage.link else {})


def _key(alert: Alert) -> _Key:
    return f"Gitsync{alert.kind[0].upper()}{alert.kind[1:]}{'Reverted' if alert.reverted else ''}", alert.app
