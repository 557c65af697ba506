"""An app's record while a sync works on it, and the claim that keeps two syncs from interleaving."""

import asyncio
import time
from collections.abc import Callable

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_fixed

from gitsync.model.errors import StateError
from gitsync.model.events import Notice
from gitsync.state.encoding import fit
from gitsync.state.leases import LeaseLost
from gitsync.state.record import Claim, Record, Status
from gitsync.state.shelf import Conflict
from gitsync.sync.engine import Engine

CLAIM_POLL_SECONDS = 0.25
PROGRESS_SECONDS = 2


class Ledger:
    """`status`, `inventory` and `verdicts` are a draft. `stored` is what the cluster holds."""

    def __init__(self, engine: Engine, stored: Record, saved_at: float = float("-inf")) -> None:
        self._engine, self.stored, self.saved_at = engine, stored, saved_at
        self.status, self.damaged, self.restored = stored.status, stored.damaged, stored.restored
        self.inventory, self.verdicts = dict(stored.inventory), dict(stored.verdicts)
        self._claim: Claim | None = None
        self._guard: Callable[[], None] | None = None
        self._lock = asyncio.Lock()

    @property
    def claimed(self) -> bool:
        return self._claim is not None

    def discard(self, status: Status) -> None:
        """Takes the draft back to what is stored, but for its status."""
        self.status, self.damaged, self.restored = status, self.stored.damaged, self.stored.restored
        self.inventory, self.verdicts = dict(self.stored.inventory), dict(self.stored.verdicts)

    def is_due(self) -> bool:
        """Whether mere progress is worth a write yet."""
        return time.monotonic() - self.saved_at >= PROGRESS_SECONDS

    def has_news(self) -> bool:
        """More than progress: something that a reader must not miss."""
        stored = self.stored
        same = fit(self.status.but(message=stored.status.message)) == stored.status
        same &= self.restored == stored.restored
        return self.claimed or not same or stored.claim.holder != "" or self.inventory != stored.inventory

    async def claim(self) -> Callable[[], None]:
        """Saves the draft under our claim. Returns a check to run before each write. Raises Conflict."""
        lease = self._engine.lease
        if not self._engine.daemon:
            await lease.acquire()
        guard = self._guard or lease.guard()
        guard()
        await self._write(self._claim or Claim(holder=lease.holder, epoch=self.stored.claim.epoch + 1))
        self._claim, self._guard = self.stored.claim, guard
        return guard

    async def save(self) -> None:
        """Keeps the claim, if we have it."""
        await self._write(self._claim or Claim(epoch=self.stored.claim.epoch))

    async def release(self) -> None:
        await self._write(Claim(epoch=self.stored.claim.epoch))
        self._claim = self._guard = None

    async def _write(self, claim: Claim) -> None:
        store = self._engine.store
        async with self._lock:
            if self._engine.daemon and not self._engine.lease.valid:
                raise LeaseLost
            name, previous = self.stored.name, self.stored
            draft = Record(
                name,
                self.status,
                claim,
                dict(self.inventory),
                dict(self.verdicts),
                self.damaged,
                self.restored,
            )
            try:
                self.stored = await store.write(self.stored, draft)
            except Conflict:
                # Under our claim, the other version can only be a write of ours whose reply was lost.
                if (
                    self._claim is None
                    or (current := await store.read(name, fresh=True)).claim != self._claim
                ):
                    raise
                self.stored = await store.write(current, draft)
            if self.stored.stored is not previous.stored:
                self.saved_at = time.monotonic()


async def read_unclaimed(engine: Engine, name: str, patience: float, *, fresh: bool = False) -> Record:
    """The record, once no living process is in the middle of a sync."""
    record = await engine.store.read(name, fresh=fresh)
    if not await is_claimed(engine, record):
        return record
    holder = record.claim.holder.partition("/")[0]
    engine.emit(Notice(name, f"waiting for another sync of this app to end (Lease {holder})"))

    async def look_again() -> Record | None:
        record = await engine.store.read(name)
        return None if await is_claimed(engine, record) else record

    found: Record | None = await AsyncRetrying(
        retry=retry_if_result(lambda record: record is None),
        wait=wait_fixed(CLAIM_POLL_SECONDS),
        stop=stop_after_delay(max(patience, 2 * engine.lease.seconds)),
        retry_error_callback=lambda _: None,
    )(look_again)
    if found is None:
        raise StateError(f"another gitsync is still syncing {name} (Lease {holder}). Try again when it ends")
    return found


async def is_claimed(engine: Engine, record: Record) -> bool:
    holder = record.claim.holder
    return holder not in ("", engine.lease.holder) and await engine.liveness.is_alive(holder)
