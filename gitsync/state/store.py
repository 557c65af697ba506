"""Apps' records in one state namespace."""

import asyncio
import dataclasses
from contextlib import suppress

from gitsync.model import marks
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json
from gitsync.state import encoding, layout
from gitsync.state.client import StateClient
from gitsync.state.record import Record


class Store:
    def __init__(self, client: StateClient) -> None:
        self.client = client
        self._decoded: dict[str, Record] = {}

    @property
    def namespace(self) -> str:
        return self.client.namespace

    async def read(self, app: str, *, fresh: bool = False) -> Record:
        """An app with no record gets an empty one, whose `stored` is None."""
        name = layout.name_of(layout.APP, app)
        body = await self.client.get(name, fresh=fresh)
        if body is None:
            self._decoded.pop(app, None)
            return Record(app)
        record = await self._decode(body)
        # Its chunks may only have been replaced while we read them.
        if record.damaged and _version(await self.client.get(name, fresh=True)) != _version(body):
            return await self.read(app, fresh=True)
        return record

    def is_current(self, record: Record) -> bool:
        """Whether it is the one that the watch has last told of."""
        body = self.client.cached(layout.name_of(layout.APP, record.name))
        return _is_same(record.stored, body) if body else record.stored is None

    async def read_all(self) -> list[Record]:
        """Leaves out records in a newer format: one such app must not stop the others."""
        bodies = await self.client.of_sort(layout.APP)
        return [await self._decode(body) for body in bodies if layout.is_readable(body)]

    async def _decode(self, body: Json) -> Record:
        app = layout.sort_of(body["metadata"]["name"])[1]
        known, names = self._decoded.get(app), encoding.chunk_names(body)
        chunk_gone = self.client.loaded and not all(map(self.client.cached, names))
        if known and not (known.damaged or chunk_gone) and _is_same(known.stored, body):
            return known
        found = await asyncio.gather(*map(self._chunk, names))
        chunks = {name: chunk for name, chunk in zip(names, found, strict=True) if chunk}
        record = self._decoded[app] = encoding.decode(body, chunks)
        return record

    async def _chunk(self, name: str) -> Json | None:
        return self.client.cached(name) or await self.client.get(name, fresh=True)

    async def write(self, previous: Record, record: Record) -> Record:
        """Replaces exactly `previous`, or raises Conflict. Costs no request if nothing differs."""
        record = dataclasses.replace(record, status=encoding.fit(record.status))
        if previous.stored and record == previous:
            return previous
        body, chunks = encoding.encode(record, self.namespace, previous)
        same = previous.stored and all(
            body[key] == previous.stored.get(key) for key in ("data", "binaryData")
        )
        if previous.stored and same and record.restored == previous.restored:
            stored = previous.stored
        else:
            await asyncio.gather(*(self.client.swap(chunk, None) for chunk in chunks))
            stored = await self.client.swap(body, previous.stored)
        record = self._decoded[record.name] = dataclasses.replace(record, stored=stored)
        if encoding.chunk_names(stored) != encoding.chunk_names(previous.stored):
            with suppress(GitsyncError):  # The next write finds what this one leaves.
                await self._sweep(record.name, stored)
        return record

    async def delete(self, record: Record, *, keep_requests: bool = False) -> None:
        await self.client.delete(layout.name_of(layout.APP, record.name), record.stored)
        self._decoded.pop(record.name, None)
        await self._sweep(record.name, None)
        if not keep_requests:
            await self.client.delete(layout.name_of(layout.REQUESTS, record.name))

    async def _sweep(self, app: str, stored: Json | None) -> None:
        """Removes unused chunks, a crashed writer's too, but never a later writer's."""
        used = encoding.chunk_names(stored)
        for chunk in await self.client.select(f"{marks.INVENTORY_OF}={app}"):
            name = chunk["metadata"]["name"]
            if stored is None or (name not in used and int(name.rpartition("-")[2]) < int(_version(stored))):
                await self.client.delete(name)


def _is_same(one: Json | None, other: Json) -> bool:
    """After a restore of etcd, a version may come again with other content."""
    return one is not None and _version(one) == _version(other) and one.get("data") == other.get("data")


def _version(body: Json | None) -> str:
    return body["metadata"]["resourceVersion"] if body else ""
