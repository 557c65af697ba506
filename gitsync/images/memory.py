"""What Git cannot tell of one branch's updates, and the two places that keep it."""

from contextlib import suppress
from datetime import datetime
from typing import Protocol

from gitsync.images.history import Step
from gitsync.source import blobs
from gitsync.state import layout
from gitsync.state.client import StateClient
from gitsync.state.record import Stored
from gitsync.tools.locations import cache_dir


class Sighting(Stored):
    digest: str
    since: datetime


class Memory(Stored):
    """Losing it makes tags wait longer, and forgets a revert that was made by a force-push."""

    seen: dict[str, dict[str, Sighting]] = {}  # by policy and tag
    pushed: tuple[Step, ...] = ()  # the last of each policy and part
    alerted: str = ""  # a digest of the problems that a `failed` alert is out for

    @classmethod
    def read(cls, text: str | bytes | None) -> "Memory":
        with suppress(ValueError):
            return cls.model_validate_json(text or "{}")
        return cls()

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)


class Keeper(Protocol):
    async def load(self, name: str) -> Memory: ...

    async def save(self, name: str, memory: Memory) -> None: ...


class InCache:
    async def load(self, name: str) -> Memory:
        return Memory.read(blobs.recall(cache_dir() / "images" / name))

    async def save(self, name: str, memory: Memory) -> None:
        blobs.store(cache_dir() / "images" / name, memory.text().encode())


class InCluster:
    def __init__(self, client: StateClient) -> None:
        self._client = client

    async def load(self, name: str) -> Memory:
        body = await self._client.get(layout.name_of(layout.IMAGES, name))
        return Memory.read(layout.data_of(body).get("memory") if body else None)

    async def save(self, name: str, memory: Memory) -> None:
        body = layout.config_map(layout.IMAGES, name, self._client.namespace, {"memory": memory.text()})
        await self._client.apply(body, "gitsync")

    async def keep_only(self, names: set[str]) -> None:
        for body in await self._client.of_sort(layout.IMAGES):
            if layout.sort_of(name := body["metadata"]["name"])[1] not in names and layout.is_readable(body):
                await self._client.delete(name)
