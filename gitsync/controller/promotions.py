"""Runs the promotion of a daemon's fleets whenever something that it rests on changes."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from gitsync.apps.fleets import Fleet
from gitsync.apps.versions import has_range
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.config.names import fleet_of
from gitsync.controller.links import PROBE_SECONDS
from gitsync.controller.promoter import Promoter
from gitsync.controller.queue import WorkQueue
from gitsync.engine.runtime import Runtime, source_of
from gitsync.model.errors import GitsyncError
from gitsync.source.sources import source_key
from gitsync.state import layout
from gitsync.state.client import Conflict
from gitsync.state.tips import Tip, write_tip

# A burst of records gives one promotion.
SETTLE_SECONDS = 0.02
# What a watch has told so recently needs no request to confirm it.
FRESH_SECONDS = 1


class Promotions:
    def __init__(
        self,
        runtime: Runtime,
        scheduler: AsyncIOScheduler,
        leads: Callable[[str], bool],
        is_at_rest: Callable[[App], bool],
    ) -> None:
        """`is_at_rest` says that this process has reconciled the app, and has nothing more to do for it."""
        self._runtime, self._scheduler, self._leads, self._is_at_rest = runtime, scheduler, leads, is_at_rest
        self._promoter = Promoter(runtime, self._confirm, self.wake)
        self._queue = WorkQueue(self._promote, str)
        self._known: dict[str, tuple[Fleet, bool]] = {}

    def wake(self, name: str) -> None:
        """For the name of a fleet, or of one of its targets."""
        if fleet_of(name) in self._known:
            self._queue.add(fleet_of(name), SETTLE_SECONDS, urgent=fleet_of(name) == name)

    def keep(self) -> None:
        """Takes the fleets of the registry."""
        fleets, earlier = self._runtime.registry.fleets.by_name, self._known
        self._known = {name: (fleet, self._leads(name)) for name, fleet in fleets.items()}
        for name in fleets.keys() | earlier.keys():
            now, before = self._known.get(name), earlier.get(name)
            if not (now and before and now[0] is before[0] and now[1] == before[1]):
                self._queue.add(name, urgent=True)

    def polled(self) -> list[App]:
        """No target of theirs follows the ref itself."""
        return [fleet.app for fleet, _ in self._known.values() if fleet.app.stages]

    def with_ranges(self) -> list[App]:
        return [app for fleet, _ in self._known.values() for app in fleet.targets.values() if has_range(app)]

    def source_moved(self, source: Hashable) -> None:
        for app in (each for each in self.polled() if source_key(each) == source):
            self.wake(app.name)

    def wake_all(self) -> None:
        for name in self._known:
            self.wake(name)

    async def close(self) -> None:
        await self._queue.close()
        await self._promoter.aclose()

    async def _promote(self, name: str) -> float | None:
        fleet, leads = self._runtime.registry.fleets.by_name.get(name), self._leads(name)
        if fleet and fleet.app.stages and leads:
            await self._record_ancestry(fleet.app)
        try:
            due = await self._promoter.promote(name, leads=leads)
        except Conflict:
            return 0
        if due:
            self._scheduler.add_job(
                self._on_time, "date", [name], id=f"soak of {name}", run_date=due, replace_existing=True
            )
        return None

    async def _on_time(self, name: str) -> None:  # The scheduler would run a plain function in a thread.
        self.wake(name)

    async def _record_ancestry(self, app: App) -> None:
        """For `wait` and for dependencies, which ask whether one commit contains another."""
        if snapshot := self._runtime.tips.of(app).snapshot:
            tip = Tip(
                source=source_of(app),
                ref=app.followed,
                commit=snapshot.commit,
                parents=dict(snapshot.parents),
            )
            await write_tip(self._runtime.store.client, tip, layout.STAGES)

    async def _confirm(self, apps: Sequence[App]) -> set[str]:
        since = time.monotonic() - FRESH_SECONDS
        refs = list({app.cluster for app in apps if self._is_at_rest(app)})
        answers = await asyncio.gather(*(self._is_current(ref, since) for ref in refs))
        current = {ref for ref, is_current in zip(refs, answers, strict=True) if is_current}
        return {app.name for app in apps if app.cluster in current and self._is_at_rest(app)}

    async def _is_current(self, ref: ClusterRef | None, since: float) -> bool:
        cluster = self._runtime.cluster(ref)
        with suppress(GitsyncError, TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                return not cluster.silence and await cluster.ours.confirm(since)
        return False
