"""Leader election. Each shard is a seat: a Lease that names a process, and is as alive as that process."""

import asyncio
import hashlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, ObjectId
from gitsync.state import layout, leases
from gitsync.state.shelf import Conflict
from gitsync.sync.engine import Engine
from gitsync.sync.view.bells import Bell

TICK_SECONDS = 1
# How long a free seat is left for a replica that has fewer.
COURTESY_SECONDS = 2
# The Lease of a process that was killed is deleted after this.
FORGET_SECONDS = 3600

_log = logging.getLogger(__name__)


def shard_of(app: str, shards: int) -> int:
    return int.from_bytes(hashlib.sha256(app.encode()).digest()[:4]) % shards if shards > 1 else 0


class Seats:
    """`changed` returns only once no app of a seat that we have left is being synced."""

    def __init__(self, engine: Engine, changed: Callable[[], Awaitable[None]]) -> None:
        self._engine, self._shelf, self._lease, self._changed = engine, engine.leases, engine.lease, changed
        self.count = engine.settings.shards
        self.held: frozenset[int] = frozenset()
        self.last_tick = time.monotonic()
        self._holder = self._role = ""
        self._since: dict[int, tuple[str, float]] = {}
        self._bell, self._own_lease = Bell(), Bell()
        self._tick_seconds = min(TICK_SECONDS, self._lease.seconds / 10)
        self._shelf.listeners.append(self._lease_changed)

    def covers(self, app: str) -> bool:
        return shard_of(app, self.count) in self.held

    async def run(self) -> None:
        while True:
            rings, self.last_tick = self._bell.rings, time.monotonic()
            try:
                await self._tick()
            except Conflict:
                pass  # Another replica was quicker.
            except GitsyncError as error:
                _log.warning("cannot take part in the election: %s", error)
            await self._bell.wait(rings, self._tick_seconds)

    async def step_down_at_each_lapse(self) -> None:
        """Apart from `run`, whose requests may hang for the very reason that the Lease lapses."""
        while True:
            rings = self._own_lease.rings
            if not self._in_term:
                await self._hold(frozenset())
            await self._own_lease.wait(rings, self._tick_seconds)

    async def leave(self) -> None:
        """So that another replica need not wait for our Lease to run out."""
        seats, self.held = self.held, frozenset()
        with suppress(GitsyncError, TimeoutError):
            async with asyncio.timeout(3):
                for seat in seats:
                    if self._holder_of(seat) == self._holder:
                        await self._write(seat, "")

    async def forget_the_dead(self) -> None:
        long_ago = self._shelf.api.server_time() - FORGET_SECONDS
        seated = {self._holder_of(seat).partition("/")[0] for seat in range(self.count)}
        for lease in await self._shelf.of_sort(layout.PROCESS):
            if leases.is_overdue(lease, long_ago) and lease["metadata"]["name"] not in seated:
                await self._shelf.delete(lease["metadata"]["name"], lease)
        self._engine.liveness.forget_all_but({key.name for key in self._shelf.all_cached()})

    def _lease_changed(self, key: ObjectId) -> None:
        if layout.sort_of(key.name)[0] == layout.SEAT:
            self._bell.ring()
        elif self._lease.holder.startswith(f"{key.name}/"):
            self._own_lease.ring()

    @property
    def _in_term(self) -> bool:
        """After a lapse the Lease goes on under a new holder, who has no seats."""
        return self._lease.valid and self._lease.holder == self._holder

    async def _tick(self) -> None:
        if not self._in_term:
            await self._hold(frozenset())
            self._holder = self._lease.holder
        await self._shelf.load(watch=True)
        await self._engine.store.shelf.load(watch=True)
        if not self._in_term:
            return
        await self._hold(self._named_ours())
        counts = self._seats_by_replica()
        for seat in range(self.count):
            free_for = await self._free_for(seat)
            if free_for is not None and (
                counts[self._holder] <= min(counts.values()) or free_for > COURTESY_SECONDS
            ):
                await self._write(seat, self._holder)
                counts[self._holder] += 1
        await self._hold(self._named_ours())
        self._tell_role()
        if self.held and counts[self._holder] > min(counts.values()) + 1 and counts.total() == self.count:
            spare = max(self.held)
            await self._hold(self.held - {spare})
            await self._write(spare, "")

    def _named_ours(self) -> frozenset[int]:
        seats = range(self.count) if self._in_term else ()
        return frozenset(seat for seat in seats if self._holder_of(seat) == self._holder)

    def _seats_by_replica(self) -> Counter[str]:
        found = self._shelf.all_cached().values()
        alive = {
            leases.holder_of(each)
            for each in found
            if leases.is_daemon(each) and self._engine.liveness.is_fresh(each)
        }
        counts = Counter(dict.fromkeys(alive | {self._holder}, 0))
        counts.update(holder for seat in range(self.count) if (holder := self._holder_of(seat)) in counts)
        return counts

    async def _free_for(self, seat: int) -> float | None:
        """For how long, at most; None if it is taken."""
        holder = self._holder_of(seat)
        if self._since.get(seat, (None, 0))[0] != holder:
            self._since[seat] = holder, time.monotonic()
        unchanged_for, process = time.monotonic() - self._since[seat][1], holder.partition("/")[0]
        if holder == self._holder:
            return None
        if not holder or process == self._holder.partition("/")[0]:
            return unchanged_for
        if self._shelf.cached(process) is None:
            # Its Lease may have been deleted under it. It notices within one duration, and stops.
            return unchanged_for if unchanged_for > self._lease.seconds else None
        return None if await self._engine.liveness.is_alive(holder) else unchanged_for

    async def _hold(self, seats: frozenset[int]) -> None:
        if seats != self.held:
            self.held = seats
            self._tell_role()
            await self._changed()

    def _tell_role(self) -> None:
        shards = f" for shards {', '.join(map(str, sorted(self.held)))}" if self.count > 1 else ""
        if (role := f"leading{shards}" if self.held else "standing by") != self._role:
            self._role = role
            _log.info(role)

    def _stored(self, seat: int) -> Json | None:
        return self._shelf.cached(layout.name_of(layout.SEAT, str(seat)))

    def _holder_of(self, seat: int) -> str:
        return leases.holder_of(self._stored(seat))

    async def _write(self, seat: int, holder: str) -> None:
        stored = self._stored(seat)
        if holder and self._since[seat][0] != leases.holder_of(stored):
            raise Conflict("the seat was taken while we judged its holder")
        body = leases.lease_body(self._shelf, layout.SEAT, str(seat), holder, self._lease.seconds)
        await self._shelf.swap(body, stored)
