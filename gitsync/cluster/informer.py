"""A local copy of one list of objects, kept true by a watch. It knows when it last heard from the server."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Generic, TypeVar

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

from gitsync.cluster.api import Api, Params, is_transient
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, ObjectId

T = TypeVar("T")

MAX_RECONNECT_SECONDS = 3
# After this many lists in a row have failed, each with its retries, the informer is given up.
MAX_FAILURES = 3
# How long to wait for the watch to prove itself alive before the server is asked.
ECHO_SECONDS = 0.05
REPLAY_SECONDS = 1

_log = logging.getLogger(__name__)


def version_of(body: Json) -> int:
    # Versions are etcd's revisions. A server that uses something else has every event count as newer.
    text = body["metadata"].get("resourceVersion", "")
    return int(text) if text.isdecimal() else 0


class Informer(Generic[T]):
    """`keep` reduces an object to what is worth holding, or None.

    `changed(id, old, new, body)` hears of every change; `body` is the object as last seen, where known.
    With `replays`, it also hears of the last state of objects that were deleted while the watch was broken.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        namespace: str,
        params: Params,
        keep: Callable[[Json], T | None],
        changed: Callable[[ObjectId, T | None, T | None, Json | None], None],
        *,
        replays: bool = False,
    ) -> None:
        self._api, self.resource, self._params = api, resource, params
        self._path = resource.path(namespace)
        self._keep, self._changed = keep, changed
        self._replays = replays
        self._by_namespace: dict[str, dict[ObjectId, T]] = {}
        self._versions: dict[ObjectId, int] = {}
        self._position = ""
        self._noted: set[ObjectId] | None = None
        self._watcher: asyncio.Task[None] | None = None
        # The kind has gone, or the right to read it, or the cluster. Open a new informer.
        self.lost = False
        # Its watch has ended. The server may since have been restored from a backup, so only a list will do.
        self.stale = True
        self.heard_at = float("-inf")
        self._heard, self._listing = asyncio.Event(), asyncio.Lock()

    def get(self, object_id: ObjectId) -> T | None:
        return self._by_namespace.get(object_id.namespace, {}).get(object_id)

    def within(self, namespace: str) -> dict[ObjectId, T]:
        return self._by_namespace.get(namespace, {})

    def all(self) -> dict[ObjectId, T]:
        return {key: item for items in self._by_namespace.values() for key, item in items.items()}

    async def refresh(self) -> None:
        """Lists the objects, unless the copy can be trusted. Callers that arrive together share the list."""
        async with self._listing:
            if not self.stale:
                return
            if self._replays and self._versions:
                with suppress(GitsyncError, TimeoutError):
                    async with asyncio.timeout(REPLAY_SECONDS):
                        await self._watch()
            started = time.monotonic()
            expired = retry_if_exception(lambda error: isinstance(error, ApiError) and error.code == 410)
            await AsyncRetrying(retry=expired, stop=stop_after_attempt(5), reraise=True)(self._list)
            self.stale, self.heard_at = False, started

    async def confirm(self, since: float) -> bool:
        """Makes sure that the copy was current at or after that moment. False if it had to be corrected."""
        with suppress(TimeoutError):
            async with asyncio.timeout(ECHO_SECONDS):
                while self.heard_at < since:
                    self._heard.clear()
                    await self._heard.wait()
        async with self._listing:
            if self.heard_at >= since and not self.stale:
                return True
            started = time.monotonic()
            type_fields = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
            listed = await self._api.metadata(self._path, self._params)
            if {ObjectId.of(each | type_fields): version_of(each) for each in listed} == self._versions:
                self.heard_at = started
                return True
            if self.heard_at >= started and not self.stale:
                return True  # The watch is alive, and the difference is on its way.
            if self._watcher and not self.lost:
                self._watcher.cancel()
                self._watcher = None
                self.follow()
            self.stale = True
        await self.refresh()
        return False

    async def _list(self) -> None:
        seen = self._noted = set()
        try:
            async for page in self._api.pages(self._path, self._params):
                for body in page.get("items") or ():
                    body["apiVersion"], body["kind"] = self.resource.api_version, self.resource.kind
                    object_id = ObjectId.of(body)
                    # The list is the truth, even if etcd was restored and versions fell, except
                    # about what we wrote while it was being read.
                    differs = object_id not in seen and self._versions.get(object_id) != version_of(body)
                    if differs or self._is_news(object_id, body):
                        self._store(object_id, self._keep(body), body)
                    seen.add(object_id)
                position = page["metadata"].get("resourceVersion", "")
        finally:
            self._noted = None
        for object_id in self._versions.keys() - seen:
            self._store(object_id, None, None)
        self._position = position

    def note(self, body: Json) -> None:
        """Takes in the reply to our own write, so that nobody acts on the older copy meanwhile."""
        object_id = ObjectId.of(body)
        delivered = self._position.isdecimal() and 0 < version_of(body) <= int(self._position)
        if not delivered and self._is_news(object_id, body):
            if self._noted is not None:
                self._noted.add(object_id)
            self._store(object_id, self._keep(body), body)

    def forget(self, object_id: ObjectId) -> None:
        """The server has just said that there is no such object."""
        self._store(object_id, None, None)

    def follow(self) -> None:
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch_for_ever())
            self._watcher.add_done_callback(self._watcher_ended)

    def _watcher_ended(self, task: "asyncio.Task[None]") -> None:
        """A copy that silently stood still would be trusted for ever."""
        if task is self._watcher and not self.lost:
            if not task.cancelled() and task.exception():
                _log.error("The watch on %s failed", self.resource.plural, exc_info=task.exception())
            self.lost = self.stale = True
            self._tell_readers()

    async def close(self) -> None:
        self.lost = True
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _watch_for_ever(self) -> None:
        pause, failures = 0.05, 0
        while True:
            before = self._position
            try:
                await self.refresh()
                before, failures = self._position, 0
                await self._watch()
            except GitsyncError as error:
                failures += self.stale
                expired = isinstance(error, ApiError) and error.code == 410
                if not (expired or is_transient(error)) or failures >= MAX_FAILURES:
                    return
                if failures == 1:
                    self._tell_readers()
            self.stale = True
            pause = 0.05 if self._position != before else min(pause * 2, MAX_RECONNECT_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _watch(self) -> None:
        async with aclosing(self._api.watch(self._path, self._params, self._position)) as events:
            async for event in events:
                body = event["object"]
                self._position = body["metadata"].get("resourceVersion", "")
                self.heard_at = time.monotonic()
                self._heard.set()
                if event["type"] != "BOOKMARK" and self._is_news(object_id := ObjectId.of(body), body):
                    self._store(object_id, None if event["type"] == "DELETED" else self._keep(body), body)

    def _tell_readers(self) -> None:
        """Each then meets the failure itself."""
        for object_id, item in self.all().items():
            self._changed(object_id, item, item, None)

    def _is_news(self, object_id: ObjectId, body: Json) -> bool:
        version = version_of(body)
        return version == 0 or version > self._versions.get(object_id, 0)

    def _store(self, object_id: ObjectId, item: T | None, body: Json | None) -> None:
        old = self.get(object_id)
        if item is not None and body is not None:
            self._by_namespace.setdefault(object_id.namespace, {})[object_id] = item
            self._versions[object_id] = version_of(body)
        elif old is not None:
            del self._by_namespace[object_id.namespace][object_id], self._versions[object_id]
            if not self._by_namespace[object_id.namespace]:
                del self._by_namespace[object_id.namespace]
        if old != item:
            self._changed(object_id, old, item, body)
