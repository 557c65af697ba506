"""Keeps one app in step. Whatever wakes it, it reads the state afresh and does what is due."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from gitsync.config.app import App
from gitsync.daemon import gates, pins
from gitsync.daemon.follower import Follower, Sighting
from gitsync.daemon.polling import Poller
from gitsync.daemon.supervision import keep_running
from gitsync.daemon.versions import Versions
from gitsync.model.changes import Change
from gitsync.model.commit import Commit, short
from gitsync.model.errors import GitsyncError
from gitsync.model.redact import redact
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state.encoding import fit
from gitsync.state.overview import Overview
from gitsync.state.record import Record, Status
from gitsync.state.requests import Requests, read_requests
from gitsync.sync.engine import Engine
from gitsync.sync.pipeline import AppSync
from gitsync.sync.prepare.revision import Revision
from gitsync.sync.preview import preview_revision
from gitsync.sync.setup import SyncOptions

MAX_REST_SECONDS = 0.5


class Worker:
    def __init__(
        self, engine: Engine, overview: Overview, app: App, poller: Poller, progressed: Callable[[], None]
    ) -> None:
        self._engine, self._overview, self._progressed = engine, overview, progressed
        self.name, self._bell = app.name, engine.bells.of(app.name)
        self.follower = Follower(engine, app, poller, self._seen)
        self.has_looked = False
        self._sync = AppSync(engine, app)
        self._sync.interrupted = lambda: self._outdated
        self._versions = Versions(engine, self._sync)
        self._outdated = self._pinned = self._minds_peers = False
        self._orders: object = None
        self._recorded: tuple[Sighting, str] | None = None
        self._previewed: tuple[object, tuple[Change, ...], str] | None = None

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

    def _seen(self, sighting: Sighting, changed: bool) -> None:
        self._outdated |= changed and sighting.error is None and not self._pinned
        if changed or self._minds_peers:
            self._sync.retry.reset()
            self._bell.ring()
        self._progressed()

    async def _work(self) -> None:
        while True:
            rings, started = self._bell.rings, time.monotonic()
            pause = await self._turn()
            # A large app that events keep waking leaves the others half the time.
            rested = min(time.monotonic() - started, MAX_REST_SECONDS) + time.monotonic()
            await self._bell.wait(rings, pause)
            if not self._outdated:
                await asyncio.sleep(rested - time.monotonic())

    async def _turn(self) -> float | None:
        """Returns the time until something is due that no event will tell of."""
        engine, sync, follower = self._engine, self._sync, self.follower
        record, requests = (
            await engine.store.read(self.name),
            await read_requests(engine.store.shelf, self.name),
        )
        triggered = requests.trigger is not None and requests.trigger.id != record.status.handled_trigger
        if triggered and not requests.suspension(datetime.now(UTC)):
            await follower.poller.poll_now()
            sync.retry.reset()
        if follower.latest and (triggered or (follower.latest.error and not sync.retry.seconds_left)):
            await follower.look()
        if (sighting := follower.latest) is None:
            return None
        self._outdated, self._orders = False, (requests.suspend, requests.pin)
        sync.app, sync.approved_hold = follower.app, requests.approve.hold if requests.approve else ""

        tip, error = await self._versions.at_tip(sighting)
        automatic = pins.automatic_pin(sync.app, record.status, requests, tip.desired.digest if tip else None)
        sync.amendments = {"pin": automatic}
        pin = pins.requested_pin(record.status, requests) or (automatic.revision if automatic else None)
        wanted, error = await self._versions.at_pin(pin) if pin else (tip, error)
        self._pinned = pin is not None

        gate = gates.hands_off(sync.app, requests, rolling_back=self._pinned)
        behind = wanted is not None and not error and (triggered or await self._is_behind(record, wanted))
        reason = gate.closed_because
        if behind and wanted and not pin:
            reason = reason or gates.unmet_dependency(engine, self._overview, sync.app, wanted.commit)
        if requests.trigger and not (behind and reason):
            sync.amendments["handled_trigger"] = requests.trigger.id
        options = SyncOptions(
            rerun=bool(triggered and requests.trigger and requests.trigger.rerun), rollback=self._pinned
        )

        if error and not reason and self._is_news(record.status, error):
            commit = (
                Commit(pin)
                if pin
                else sighting.snapshot.commit
                if sighting.snapshot and sighting.fetched
                else None
            )
            await sync.fail(commit, error, options)
        elif behind and wanted and not reason:
            await sync.roll_out(wanted, options, {} if pin else sighting.steps)
        else:
            if error and not sync.retry.seconds_left:
                sync.retry.failed()
            is_other = wanted is not None and wanted.desired.digest != record.status.applied_render
            pending, note = (
                await self._preview(wanted, reason) if wanted and reason and is_other else ((), "")
            )
            revisions = await self._versions.for_repairs(wanted, record.status)
            await sync.tend(revisions, hands_off=bool(gate.closed_because), postponed=note, pending=pending)

        status = self._note(await engine.store.read(self.name), sighting, wanted, error)
        retry = (
            sync.retry.seconds_left if (error or status.sync is SyncStatus.FAILED) and not reason else None
        )
        return min(
            (each for each in (sync.look_again_in, gate.changes_in, retry) if each is not None), default=None
        )

    async def _is_behind(self, record: Record, wanted: Revision) -> bool:
        status, sync = record.status, self._sync
        if status.render != wanted.desired.digest or status.left_behind or not status.daemon:
            return True
        if status.target != (await self._engine.destination(sync.app)).target:
            return True
        if status.sync is SyncStatus.FAILED:
            return not sync.retry.seconds_left
        abandoned = bool(status.history) and status.history[0].outcome is Outcome.RUNNING and not sync.rollout
        return abandoned or record.damaged or not status.is_applied

    def _is_news(self, status: Status, error: GitsyncError) -> bool:
        message = fit(Status(message=redact(str(error)))).message
        return (status.sync, status.message, status.left_behind) != (SyncStatus.FAILED, message, False)

    async def _preview(self, wanted: Revision, reason: str) -> tuple[tuple[Change, ...], str]:
        if self._previewed is None or self._previewed[0] is not wanted.desired:
            changes: tuple[Change, ...] = ()
            # What is wrong with it is told when its turn comes; a dependency may yet cure it.
            with suppress(GitsyncError):
                if self._sync.app.windows or self._orders != (None, None):
                    found = await preview_revision(self._engine, self._sync.app, wanted, SyncOptions())
                    changes = tuple(each for each in found.changes if not each.drift)
            self._previewed = wanted.desired, changes, short(wanted.commit.revision)
        return self._previewed[1], f"{self._previewed[2]} waits: {reason}"

    def _note(
        self, record: Record, sighting: Sighting, wanted: Revision | None, error: GitsyncError | None
    ) -> Status:
        status, before = record.status, (self.has_looked, self.inherits_from())
        self._versions.note(wanted, status)
        matches = (
            status.render == wanted.desired.digest if wanted else error and not self._is_news(status, error)
        )
        recorded = status.commit.revision if status.commit and matches and not self._pinned else None
        self._recorded, self.has_looked = (sighting, recorded) if recorded else None, True
        self._minds_peers = bool(status.contested) or any(
            each.departure for each in record.inventory.values()
        )
        if before != (True, self.inherits_from()):
            self._progressed()
        return status
