"""Writes an app's record during a reconcile: the intent, the claim, and the runs of Jobs and hooks."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Self

from gitsync.cluster.api import Api
from gitsync.engine import kinds
from gitsync.engine.desired import DesiredApp
from gitsync.engine.plan.candidates import Cause
from gitsync.engine.runtime import Runtime
from gitsync.engine.validate.step import Step
from gitsync.model.changes import Action
from gitsync.model.errors import GitsyncError
from gitsync.model.events import ObjectWritten
from gitsync.model.objects import ObjectId
from gitsync.state.client import Conflict
from gitsync.state.inventory import Entry, Inventory, Run
from gitsync.state.leases import LeaseLost
from gitsync.state.record import Claim, Record

RELEASE_SECONDS = 5


class Journal:
    """`stored` is what the cluster holds. The claim keeps two processes from writing the same app."""

    def __init__(
        self, runtime: Runtime, stored: Record, inventory: Inventory, opening: Callable[[], Record]
    ) -> None:
        """`opening` gives the record as it is to stand while objects are being written."""
        self._runtime, self.stored, self._opening = runtime, stored, cache(opening)
        self.inventory = dict(inventory)
        self.sent: set[ObjectId] = set()  # the cluster may have been changed
        self.done: set[ObjectId] = set()
        self.written: Counter[Action] = Counter()
        self.pruned: list[ObjectId] = []
        self.released: list[str] = []  # the UIDs of objects that are let go
        self._claim: Claim | None = None
        self._guard: Callable[[], None] = _unclaimed
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(GitsyncError, TimeoutError):  # Else the claim lapses with our Lease.
            async with asyncio.timeout(RELEASE_SECONDS):
                await self.close()

    def intend(self, steps: Iterable[Step]) -> None:
        """The inventory becomes old plus new before the first write, so that a crash leaks nothing."""
        for step in steps:
            desired, live = step.desired, step.live
            entry = step.entry or Entry(desired.resource.version, desired.resource.plural)
            same_object = live is not None and live.uid == entry.uid and step.action is not Action.RECREATE
            self.inventory[desired.id] = entry._replace(
                uid=entry.uid if same_object else "",
                # After a crash the object may hold either version, so neither must look like drift.
                digest="" if step.cause is Cause.GIT else entry.digest,
                prune=None,
                origin=step.origin,
            )

    def withdraw(self, steps: Iterable[Step]) -> None:
        """For what was never sent: drift is still repaired to its last version."""
        for step in (each for each in steps if each.desired.id not in self.sent):
            if step.entry:
                self.inventory[step.desired.id] = step.entry
            else:
                self.inventory.pop(step.desired.id, None)

    def applied(self, step: Step, uid: str, fingerprint: str) -> None:
        desired, earlier, run = step.desired, step.entry, None
        entry = Entry(desired.resource.version, desired.resource.plural, uid, origin=step.origin)
        self.done.add(desired.id)
        if step.withheld:  # Its digests stay, so that it is put right once the policy goes.
            self.inventory[desired.id] = (earlier or entry)._replace(uid=uid)
            return
        if desired.hook or desired.id.type == kinds.JOB:
            goes_on = (
                earlier.run if earlier and step.live and step.live.uid == uid and not desired.hook else None
            )
            run = goes_on._replace(key=desired.run_key) if goes_on else Run(desired.run_key, "started")
        self.inventory[desired.id] = entry._replace(
            digest=desired.applied_digest,
            fingerprint=fingerprint,
            hook=desired.hook is not None,
            run=run,
            reload=desired.reload,
            members=step.members,
            recipes=desired.recipes,
        )

    def wrote(self, key: ObjectId, action: Action) -> None:
        self.written[action] += 1
        self.pruned += [key] if action is Action.PRUNE else []
        self._runtime.emit(ObjectWritten(self.stored.name, key, action))

    async def starting(self, step: Step) -> None:
        desired, resource = step.desired, step.desired.resource
        run = Run(desired.run_key, "started")
        self.inventory[desired.id] = Entry(
            resource.version, resource.plural, hook=bool(desired.hook), run=run, origin=step.origin
        )
        await self.save()

    def never_started(self, key: ObjectId) -> None:
        self.inventory[key] = self.inventory[key]._replace(run=None)

    def ended(self, runs: Mapping[ObjectId, Run]) -> None:
        for key, run in runs.items():
            self.inventory[key] = self.inventory[key]._replace(run=run)

    def hooks_done(self, desired: DesiredApp) -> None:
        """Those that had no turn are listed too, so that a later change to them is noticed."""
        for key, each in desired.objects.items():
            if each.hook:
                entry = self.inventory.get(key) or Entry(each.resource.version, each.resource.plural)
                unfinished = entry.run if entry.run and entry.run.outcome != "succeeded" else None
                is_current = unfinished and unfinished.key.startswith(desired.digest)
                run = unfinished if is_current else None
                self.inventory[key] = entry._replace(
                    digest=each.applied_digest, hook=True, run=run, recipes=each.recipes
                )

    def guarded(self, api: Api) -> Api:
        """Its writes are stopped unless we hold the claim."""
        return api.guarded(lambda: self._guard())

    async def claim(self) -> None:
        """No object is written before this. Raises Conflict."""
        if not self._claim:
            await self.save()

    async def save(self) -> None:
        """Saves the inventory under our claim."""
        runtime, started = self._runtime, time.monotonic()
        async with self._lock:
            if self._claim is None:
                if not runtime.daemon:
                    await runtime.lease.acquire()
                self._guard = runtime.lease.guard()
            self._guard()
            claim = self._claim or Claim(holder=runtime.lease.holder, epoch=self.stored.claim.epoch + 1)
            opening = self._opening()
            verdicts = {key: each for key, each in opening.verdicts.items() if key in self.inventory}
            await self._write(
                replace(opening, inventory=dict(self.inventory), verdicts=verdicts, claim=claim)
            )
            is_new, self._claim = self._claim is None, claim
            if is_new and runtime.daemon:
                # Once the watch has brought this write back, it has brought any earlier suspension too.
                await runtime.store.client.confirm(started)

    async def close(self, record: Record | None = None) -> None:
        """Stores the result, or else the inventory alone, and gives up the claim."""
        if record is None and self._claim is None:
            return
        verdicts = {key: each for key, each in self.stored.verdicts.items() if key in self.inventory}
        record = record or replace(self.stored, inventory=self.inventory, verdicts=verdicts)
        async with self._lock:
            await self._write(replace(record, claim=Claim(epoch=self.stored.claim.epoch)))
            self._claim, self._guard = None, _unclaimed

    async def _write(self, record: Record) -> None:
        runtime, store = self._runtime, self._runtime.store
        if runtime.daemon and not runtime.lease.valid:
            raise LeaseLost
        if self.stored.stored is None:
            await runtime.make_state_namespace()
        try:
            self.stored = await store.write(self.stored, record)
        except Conflict:
            # Under our claim, the other version can only be a write of ours whose reply was lost.
            if (
                self._claim is None
                or (current := await store.read(record.name, fresh=True)).claim != self._claim
            ):
                raise
            self.stored = await store.write(current, record)


def _unclaimed() -> None:
    raise AssertionError("a write without the claim")
