"""Kubernetes Events on each app's record, for `kubectl describe` and for tools that collect Events."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import EVENTS
from gitsync.cluster.errors import ApiError
from gitsync.daemon.logs import sentence
from gitsync.model.events import Alert, AlertKind, Event, SyncFinished
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.model.status import Outcome
from gitsync.state import layout
from gitsync.state.encoding import clip

# For warnings and for the rest, each. Past it the oldest are dropped.
MAX_QUEUED = 500
PER_SECOND = 10
MAX_MESSAGE = 1024
# How long a refusal is believed before asking again.
REFUSAL_SECONDS = 300
CLOSE_SECONDS = 2

_WARNINGS = (Outcome.FAILED, Outcome.HELD, AlertKind.DRIFT, AlertKind.FAILED, AlertKind.HELD)

_log = logging.getLogger(__name__)


class ClusterEvents:
    """A Listener. Needs only the right to create Events in the state namespace."""

    def __init__(self, api: Api, namespace: str, uid_of: Callable[[str], str | None]) -> None:
        self._api, self._namespace, self._uid_of = api, namespace, uid_of
        self._warnings: deque[Json] = deque(maxlen=MAX_QUEUED)
        self._others: deque[Json] = deque(maxlen=MAX_QUEUED)
        self._worker: asyncio.Task[None] | None = None
        self._silent_until = 0.0
        self._failing = False

    def __call__(self, event: Event) -> None:
        if time.monotonic() < self._silent_until:
            return
        if isinstance(event, Alert):
            self._queue(event, event.kind[0].upper() + event.kind[1:], event.kind in _WARNINGS)
        elif isinstance(event, SyncFinished) and any(event.written.values()):
            self._queue(event, f"Sync{event.outcome.capitalize()}", event.outcome in _WARNINGS)

    async def close(self) -> None:
        """Posts what is queued, and drops what is left after CLOSE_SECONDS."""
        self._silent_until = float("inf")
        if self._worker:
            await asyncio.wait([self._worker], timeout=CLOSE_SECONDS)
            self._worker.cancel()
            await asyncio.wait([self._worker])

    def _queue(self, event: Alert | SyncFinished, reason: str, warning: bool) -> None:
        record, now = layout.name_of(layout.APP, event.app), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": self._namespace, "name": record}
        body = {
            # Named here, so that a retry cannot post it twice.
            "metadata": {"name": f"{record}.{time.time_ns():x}{secrets.token_hex(2)}"},
            "involvedObject": about | {"uid": self._uid_of(event.app)},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": clip(redact(sentence(event)), MAX_MESSAGE),
            "source": {"component": "gitsync"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        (self._warnings if warning else self._others).append(body)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while queue := self._warnings or self._others:
            try:
                await self._post(queue.popleft())
                self._failing = False
            except Exception as error:  # Whatever one Event does, the next must still go out.
                self._failed(error)
            await asyncio.sleep(1 / PER_SECOND)

    async def _post(self, body: Json) -> None:
        try:
            await self._api.send("POST", EVENTS.path(self._namespace), body, attempts=3)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise

    def _failed(self, error: Exception) -> None:
        advice = ""
        if isinstance(error, ApiError) and error.code == 403:
            advice = ". Syncs go on. To have Events, let gitsync create them there"
            self._silent_until = max(self._silent_until, time.monotonic() + REFUSAL_SECONDS)
            self._warnings.clear()
            self._others.clear()
        level = logging.DEBUG if self._failing else logging.WARNING
        _log.log(level, "Cannot record Events in namespace %s: %s%s", self._namespace, error, advice)
        self._failing = True
