"""The simulated node: it informers a few kinds by watch, and makes the writes that its rules ask for."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

import aiohttp
import orjson

from gitsync.model.objects import Json
from gitsync.sandbox import pods, scheduling, services, storage
from gitsync.sandbox.client import FAILURES, Client, Write
from gitsync.sandbox.view import Key, View

WORKERS = 16
RESYNC_DELAY = 0.5

_RULES: dict[str, Callable[[Json, View], list[Write]]] = {
    "pods": pods.advance,
    "persistentvolumeclaims": storage.provision,
    "persistentvolumes": storage.reclaim,
    "services": services.assign_address,
}
_WATCHED = {name: f"/api/v1/{name}" for name in (*_RULES, "nodes")} | {
    "storageclasses": "/apis/storage.k8s.io/v1/storageclasses"
}


class Node:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._objects: dict[Key, Json] = {}
        self._dependants: defaultdict[Key, set[Key]] = defaultdict(set)
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._queued: set[Key] = set()

    async def register(self) -> None:
        await self._client.send(Write("POST", "/api/v1/nodes", scheduling.node_object(View({}).timestamp)))
        # Admission taints every new Node as not ready.
        untainted = {"spec": {"taints": None}}
        await self._client.send(Write("PATCH", f"/api/v1/nodes/{scheduling.NODE_NAME}", untainted))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for resource in _WATCHED:
                tasks.create_task(self._informer(resource))
            for _ in range(WORKERS):
                tasks.create_task(self._work())

    async def _informer(self, resource: str) -> None:
        """Lists afresh whenever a watch ends, for as long as the sandbox lives."""
        while True:
            with suppress(*FAILURES, orjson.JSONDecodeError):  # a killed server may leave half a line
                await self._list_and_watch(resource)
            await asyncio.sleep(RESYNC_DELAY)

    async def _list_and_watch(self, resource: str) -> None:
        listing = orjson.loads(await self._client.get(_WATCHED[resource]))
        listed = {Key.of(resource, body): body for body in listing["items"]}
        for key in listed.keys() | {key for key in self._objects if key.resource == resource}:
            self._record(key, listed.get(key))
        async for event in self._client.watch(_WATCHED[resource], listing["metadata"]["resourceVersion"]):
            if event["type"] != "ERROR":  # after which the server ends the watch
                body = event["object"]
                self._record(Key.of(resource, body), None if event["type"] == "DELETED" else body)

    def _record(self, key: Key, body: Json | None) -> None:
        if body is None:
            self._objects.pop(key, None)
        else:
            body["metadata"].pop("managedFields", None)
            self._objects[key] = body
        for affected in (key, *self._dependants.pop(key, ())):
            self._enqueue(affected)

    def _enqueue(self, key: Key) -> None:
        if key.resource in _RULES and key not in self._queued:
            self._queued.add(key)
            self._queue.put_nowait(key)

    async def _work(self) -> None:
        while True:
            key = await self._queue.get()
            self._queued.remove(key)
            if body := self._objects.get(key):
                await self._reconcile(key, body)

    async def _reconcile(self, key: Key, body: Json) -> None:
        view = View(self._objects)
        writes = _RULES[key.resource](body, view)
        for consulted in view.consulted:
            self._dependants[consulted].add(key)
        delay = view.look_again_in
        try:
            for write in writes:
                await self._client.send(write)
        except FAILURES as error:
            if not _overtaken(error):
                delay = RESYNC_DELAY
        if delay is not None:
            asyncio.get_running_loop().call_later(delay, self._enqueue, key)


def _overtaken(error: Exception) -> bool:
    """The object changed or went first, which a watch will report."""
    statuses = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
    return isinstance(error, aiohttp.ClientResponseError) and error.status in statuses
