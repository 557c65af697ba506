"""Keeps one app in step. Whatever wakes it, it reads the state afresh and takes a turn."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

from gitsync.config.app import App
from gitsync.daemon import gates
from gitsync.daemon.follower import Follower, Sighting
from gitsync.daemon.goal import Goal, find_goal
from gitsync.daemon.polling import Poller
from gitsync.daemon.supervision import keep_running
from gitsync.daemon.turn import Turn, is_recorded
from gitsync.daemon.versions import Versions
from gitsync.model.redact import masking
from gitsync.model.status import SyncStatus
from gitsync.state.overview import Overview
from gitsync.state.record import Record, Status
from gitsync.state.requests import Requests, read_requests
from gitsync.sync.engine import Engine
from gitsync.sync.pipeline import AppSync

MAX_REST_SECONDS = 0.5


class Worker:
    def __init__(
        self, engine: Engine, overview: Overview, app: App, poller: Poller, progressed: Callable[[], None]
    ) -> None:
        self._engine, self._progressed = engine, progressed
        self.name, self._bell = app.name, engine.bells.of(app.name)
        self.follower = Follower(engine, app, poller, self._seen)
        self.has_looked = False
        self._sync = AppSync(engine, app)
        self._sync.interrupted = lambda: self._outdated
        self._versions = Versions(engine, self._sync)
        self._dependencies = gates.Dependencies(engine.bells, overview, engine.store.namespace)
        self._outdated = False  # the turn under way should give way to a new one
        self._pinned = self._owes_repairs = False
        self._minds_peers = False  # a commit to another app may free a prune or settle a conflict
        self._orders: object = None  # the suspension and the pin that the last turn saw
        self._fetched_for = ""  # a trigger's id
        self._recorded: tuple[Sighting, str] | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for loop in (self.follower.run, self._work):
                group.create_task(keep_running(loop, self.name))

    def reconfigure(self, app: App, poller: Poller) -> None:
        self.follower.app, self.follower.poller, self.follower.latest = app, poller, None
        self._outdated = True
        self.follower.wake()

    def requests_changed(self, requests: Requests) -> None:
        self._outdated |= (requests.suspend, requests.pin) != self._orders
        self._bell.ring()

    def inherits_from(self) -> str | None:
        """The recorded revision, if the app is the same at the tip."""
        same = self._recorded and self._recorded[0].is_like(self.follower.latest)
        return self._recorded[1] if self._recorded and same else None

    def _seen(self, sighting: Sighting, earlier: Sighting | None) -> None:
        changed = not sighting.is_like(earlier)
        moved = earlier is None or sighting.snapshot is not earlier.snapshot
        self._outdated |= changed and sighting.error is None and not self._pinned
        if changed or (moved and self._minds_peers):
            self._sync.retry.reset()
            self._bell.ring()
        self._progressed()

    async def _work(self) -> None:
        while True:
            rings, started = self._bell.rings, time.monotonic()
            with masking(self._engine.loader.renderer.masks(self.name)):
                pause = await self._turn()
            # A large app that events keep waking leaves the others half the time.
            rested = min(time.monotonic() - started, MAX_REST_SECONDS) + time.monotonic()
            await self._bell.wait(rings, pause)
            if not self._outdated:
                await asyncio.sleep(rested - time.monotonic())

    async def _turn(self) -> float | None:
        """Returns the time until the next turn, unless an event brings it sooner."""
        store = self._engine.store
        record, requests = await store.read(self.name), await read_requests(store.shelf, self.name)
        if (sighting := await self._look(record.status, requests)) is None:
            return None
        if await read_requests(store.shelf, self.name) != requests:
            return 0  # Someone gave a new order during the fetch.
        self._outdated, self._orders = False, (requests.suspend, requests.pin)
        self._sync.app = self.follower.app

        goal = await find_goal(self._versions, self._dependencies, sighting, record.status, requests)
        self._pinned = goal.pin is not None
        if not self._pinned and (recorded := self._unexplained_revision(record.status, sighting)):
            await self._catch_up_with(recorded, requests)
            return 0
        turn = Turn(self._engine, self._sync, self._versions, record, requests, goal)
        tended = await turn.take()

        record = await store.read(self.name)
        self._remember(record, sighting, goal)
        # A sync that fails repairs nothing, and if it fails as before, no write brings another turn.
        self._owes_repairs = not (tended or self._owes_repairs) and record.status.sync is SyncStatus.FAILED
        return 0 if self._owes_repairs else turn.next_due_in(record.status)

    async def _look(self, status: Status, requests: Requests) -> Sighting | None:
        """The tip: fetched once for each trigger, and rendered again when an error's retry is due."""
        follower, retry = self.follower, self._sync.retry
        trigger = gates.open_trigger(status, requests)
        if trigger and trigger.id != self._fetched_for and not requests.suspension(datetime.now(UTC)):
            await follower.poller.poll_now()
            await follower.look()
            self._fetched_for = trigger.id
            retry.reset()
        elif follower.latest and follower.latest.error and not retry.seconds_left:
            await follower.look()
        return follower.latest

    def _unexplained_revision(self, status: Status, sighting: Sighting) -> str | None:
        """One that another process has recorded, and that may be later than our last poll."""
        if not (status.commit and sighting.snapshot and sighting.fetched):
            return None
        recorded, seen, tip = status.commit.revision, self._sync.seen_on_record, sighting.snapshot
        # Once we have seen a record, even an ancestor in its place may come from a force push.
        if recorded in (seen, tip.commit.revision) or (not seen and tip.contains(recorded)):
            self._sync.seen_on_record = recorded
            return None
        return recorded

    async def _catch_up_with(self, recorded: str, requests: Requests) -> None:
        """Polls. A new order, such as a rollback, does not wait for a silent remote."""
        poll = asyncio.create_task(self.follower.poller.poll_now())
        poll.add_done_callback(lambda _: self._bell.ring())
        try:
            while not poll.done():
                rings = self._bell.rings
                if await read_requests(self._engine.store.shelf, self.name) != requests:
                    return
                await self._bell.wait(rings, None)
        finally:
            poll.cancel()
        await self.follower.look()
        self._sync.seen_on_record = recorded

    def _remember(self, record: Record, sighting: Sighting, goal: Goal) -> None:
        status, before = record.status, (self.has_looked, self.inherits_from())
        self._versions.note(goal.revision, status)
        if goal.commit and status.commit and status.commit.revision == goal.commit.revision:
            self._sync.seen_on_record = goal.commit.revision
        is_current = status.render == goal.render if goal.revision else is_recorded(goal.error, status)
        inheritable = status.commit if is_current and not goal.pin else None
        self._recorded = (sighting, inheritable.revision) if inheritable else None
        self.has_looked = True
        departing = any(each.departure for each in record.inventory.values())
        self._minds_peers = departing or bool(status.contested)
        if before != (True, self.inherits_from()):
            self._progressed()
