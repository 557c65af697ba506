"""Leader election. Each shard has a Lease that names a process, and is as alive as that process."""

import asyncio
import hashlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gitsync.config.names import fleet_of
from gitsync.controller.queue import WorkQueue
from gitsync.engine.runtime import Runtime
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, ObjectId
from gitsync.state import layout, leases
from gitsync.state.client import Conflict

TICK_SECONDS = 1
# How long a free shard is left for a replica that has fewer.
COURTESY_SECONDS = 2
# The Lease of a process that was killed is deleted after this.
FORGET_SECONDS = 3600
# Longer than the election can spend retrying its requests.
STUCK_SECONDS = 300

_log = logging.getLogger(__name__)


def shard_of(app: str, shards: int) -> int:
    """A fleet's targets stay together, so that one process sees all that its stages rest on."""
    return int.from_bytes(hashlib.sha256(fleet_of(app).encode()).digest()[:4]) % shards if shards > 1 else 0


class Election:
    """`changed` returns only once no app of a shard that we have left is being synced."""

    def __init__(self, runtime: Runtime, changed: Callable[[], Awaitable[None]]) -> None:
        self._runtime, self._client, self._lease, self._changed = (
            runtime,
            runtime.leases,
            runtime.lease,
            changed,
        )
        self.count = runtime.settings.shards
        self.held: frozenset[int] = frozenset()
        self._last_tick = time.monotonic()
        self._holder = self._role = ""
        self._since: dict[int, tuple[str, float]] = {}
        self._queue = WorkQueue[Callable[[], Awaitable[float]]](lambda step: step())
        self._tick_seconds = min(TICK_SECONDS, self._lease.seconds / 10)
        self._client.listeners.append(self._lease_changed)

    def covers(self, app: str) -> bool:
        return shard_of(app, self.count) in self.held

    def start(self) -> None:
        self._queue.add(self._take_part)
        self._queue.add(self._step_down_at_a_lapse)

    async def stop(self) -> None:
        await self._queue.close()

    def is_stuck(self) -> bool:
        return time.monotonic() - self._last_tick > STUCK_SECONDS

    async def _take_part(self) -> float:
        self._last_tick = time.monotonic()
        try:
            await self._tick()
        except Conflict:
            pass  # Another replica was quicker.
        except GitsyncError as error:
            _log.warning("cannot take part in the election: %s", error)
        return self._tick_seconds

    async def _step_down_at_a_lapse(self) -> float:
        """Apart from the election, whose requests may hang for the very reason that the Lease lapses."""
        if not self._in_term:
            await self._hold(frozenset())
        return self._tick_seconds

    async def leave(self) -> None:
        """So that another replica need not wait for our Lease to run out."""
        shards, self.held = self.held, frozenset()
        with suppress(GitsyncError, TimeoutError):
            async with asyncio.timeout(3):
                for shard in shards:
                    if self._holder_of(shard) == self._holder:
                        await self._write(shard, "")

    async def forget_the_dead(self) -> None:
        long_ago = self._client.api.server_time() - FORGET_SECONDS
        leading = {self._holder_of(shard).partition("/")[0] for shard in range(self.count)}
        for lease in await self._client.of_sort(layout.PROCESS):
            if leases.is_overdue(lease, long_ago) and lease["metadata"]["name"] not in leading:
                await self._client.delete(lease["metadata"]["name"], lease)
        self._runtime.liveness.forget_all_but({key.name for key in self._client.all_cached()})

    def _lease_changed(self, key: ObjectId) -> None:
        if layout.sort_of(key.name)[0] == layout.SHARD:
            self._queue.add(self._take_part, urgent=True)
        elif self._lease.holder.startswith(f"{key.name}/"):
            self._queue.add(self._step_down_at_a_lapse, urgent=True)

    @property
    def _in_term(self) -> bool:
        """After a lapse the Lease goes on under a new holder, who has no shards."""
        return self._lease.valid and self._lease.holder == self._holder

    async def _tick(self) -> None:
        if not self._in_term:
            await self._hold(frozenset())
            self._holder = self._lease.holder
        await self._client.load(watch=True)
        await self._runtime.store.client.load(watch=True)
        if not self._in_term:
            return
        await self._hold(self._named_ours())
        counts = self._shards_by_replica()
        for shard in range(self.count):
            free_for = await self._free_for(shard)
            if free_for is not None and (
                counts[self._holder] <= min(counts.values()) or free_for > COURTESY_SECONDS
            ):
                await self._write(shard, self._holder)
                counts[self._holder] += 1
        await self._hold(self._named_ours())
        if not self._role:
            self._tell_role()
            await self._changed()
        if self.held and counts[self._holder] > min(counts.values()) + 1 and counts.total() == self.count:
            spare = max(self.held)
            await self._hold(self.held - {spare})
            await self._write(spare, "")

    def _named_ours(self) -> frozenset[int]:
        shards = range(self.count) if self._in_term else ()
        return frozenset(shard for shard in shards if self._holder_of(shard) == self._holder)

    def _shards_by_replica(self) -> Counter[str]:
        found = self._client.all_cached().values()
        alive = {
            leases.holder_of(each)
            for each in found
            if leases.is_daemon(each) and self._runtime.liveness.is_fresh(each)
        }
        counts = Counter(dict.fromkeys(alive | {self._holder}, 0))
        counts.update(holder for shard in range(self.count) if (holder := self._holder_of(shard)) in counts)
        return counts

    async def _free_for(self, shard: int) -> float | None:
        """For how long, at most; None if it is taken."""
        holder = self._holder_of(shard)
        if self._since.get(shard, (None, 0))[0] != holder:
            self._since[shard] = holder, time.monotonic()
        unchanged_for, process = time.monotonic() - self._since[shard][1], holder.partition("/")[0]
        if holder == self._holder:
            return None
        if not holder or process == self._holder.partition("/")[0]:
            return unchanged_for
        if self._client.cached(process) is None:
            # Its Lease may have been deleted under it. It notices within one duration, and stops.
            return unchanged_for if unchanged_for > self._lease.seconds else None
        return None if await self._runtime.liveness.is_alive(holder) else unchanged_for

    async def _hold(self, shards: frozenset[int]) -> None:
        if shards != self.held:
            self.held = shards
            self._tell_role()
            await self._changed()

    def _tell_role(self) -> None:
        shards = f" for shards {', '.join(map(str, sorted(self.held)))}" if self.count > 1 else ""
        if (role := f"leading{shards}" if self.held else "standing by") != self._role:
            self._role = role
            _log.info(role)

    def _stored(self, shard: int) -> Json | None:
        return self._client.cached(layout.name_of(layout.SHARD, str(shard)))

    def _holder_of(self, shard: int) -> str:
        return leases.holder_of(self._stored(shard))

    async def _write(self, shard: int, holder: str) -> None:
        stored = self._stored(shard)
        if holder and self._since[shard][0] != leases.holder_of(stored):
            raise Conflict("the shard was taken while we judged its holder")
        body = leases.lease_body(self._client, layout.SHARD, str(shard), holder, self._lease.seconds)
        await self._client.swap(body, stored)
