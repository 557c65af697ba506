"""Gives each app of this replica a worker, as the configuration, the seats and the directories change."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from gitsync.config.app import App
from gitsync.config.patterns import expand_pattern
from gitsync.daemon.other_clusters import PROBE_SECONDS, wake_apps_of_silent_clusters
from gitsync.daemon.polling import Poller, Pollers
from gitsync.daemon.seats import Seats
from gitsync.daemon.supervision import keep_running
from gitsync.daemon.tip_writer import TipWriter
from gitsync.daemon.worker import Worker
from gitsync.model.errors import GitsyncError, StateError, UsageError
from gitsync.model.objects import ObjectId
from gitsync.state import layout
from gitsync.state.overview import Overview
from gitsync.state.record import Status
from gitsync.state.requests import decode_requests
from gitsync.sync.engine import Engine
from gitsync.sync.load import could_make
from gitsync.sync.record.left_behind import mark_left_behind
from gitsync.sync.view.bells import Bell

FULL_CHECK_SECONDS = 900

_log = logging.getLogger(__name__)


class Roster:
    def __init__(self, engine: Engine, overview: Overview) -> None:
        self._engine, self._overview = engine, overview
        self._scheduler = AsyncIOScheduler(
            timezone="UTC", job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        self.seats = Seats(engine, self.reconcile)
        self.pollers = Pollers(engine.loader, self._scheduler, self._source_moved)
        self.workers: dict[str, Worker] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._tips = TipWriter(engine, self.seats.count, self.workers.values)
        self._lock, self._untidy = asyncio.Lock(), Bell()
        self._stopping = False
        engine.store.shelf.listeners.append(self._state_changed)

    async def run(self) -> None:
        self._scheduler.add_job(self._full_check, "interval", seconds=FULL_CHECK_SECONDS)
        self._scheduler.add_job(self._probe_clusters, "interval", seconds=PROBE_SECONDS)
        self._scheduler.start()
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (
                    self.seats.run,
                    self.seats.step_down_at_each_lapse,
                    self._tips.run,
                    self._keep_tidy,
                ):
                    group.create_task(keep_running(loop))
        finally:
            self._stopping = True
            await self.pollers.close()
            await self._stop(list(self._tasks))
            self._scheduler.shutdown(wait=False)
            await self.seats.leave()

    def statuses(self) -> Mapping[str, Status]:
        views = (self._overview.find(name, self._engine.store.namespace) for name in self.workers)
        return {view.name: view.status for view in views if view}

    async def reconcile(self) -> None:
        async with self._lock:
            patterns = [app for app in self._engine.settings.apps if app.is_pattern and self.seats.held]
            known = {**self._recorded_apps(patterns), **self._known_apps()}
            mine = {name: app for name, app in known.items() if self.seats.covers(name)}
            if mine.keys() != self.workers.keys() or not mine:
                self._untidy.ring()
            gone = [name for name in self._tasks if name not in mine]
            await self._stop(gone)
            for name in set(gone) - known.keys():
                self._engine.loader.renderer.forget(name)
            if self._stopping:
                return
            self.pollers.keep([*patterns, *mine.values()])
            for name, app in mine.items():
                if (worker := self.workers.get(name)) is None:
                    self._start(app)
                elif worker.follower.app is not app and worker.follower.app != app:
                    worker.reconfigure(app, self.pollers.of(app))

    def _known_apps(self) -> Mapping[str, App]:
        try:
            return self._engine.loader.known_apps(self._engine.settings.apps)
        except GitsyncError as error:
            _log.error("%s", error)
            return {name: worker.follower.app for name, worker in self.workers.items()}

    def _recorded_apps(self, patterns: list[App]) -> dict[str, App]:
        """While a pattern's repository cannot be read, its apps are those that have records."""
        found: dict[str, App] = {}
        for pattern in (each for each in patterns if self._engine.loader.latest(each) is None):
            if self.pollers.is_failing(pattern):
                for view in self._overview.apps():
                    if could_make(pattern, view.name) and view.status.daemon and not view.status.left_behind:
                        with suppress(UsageError, ValueError):
                            app = expand_pattern(pattern, view.status.target.path)
                            found |= {app.name: app} if app.name == view.name else {}
        return found

    def _start(self, app: App) -> None:
        worker = Worker(self._engine, self._overview, app, self.pollers.of(app), self._tips.bell.ring)
        self.workers[app.name], self._tasks[app.name] = worker, asyncio.create_task(worker.run())

    async def _stop(self, names: list[str]) -> None:
        """A task stays listed until it has ended, in case this wait is cancelled."""
        for name in names:
            if self.workers.pop(name, None):
                self._tasks[name].cancel()
        if names:
            await asyncio.wait([self._tasks[name] for name in names])
        for name in names:
            self._tasks.pop(name, None)
            self._engine.bells.forget(name)

    async def _source_moved(self, poller: Poller) -> None:
        # First, so that an app whose directory has gone is left behind, not failed.
        if any(app.is_pattern for app in self._engine.settings.apps):
            await asyncio.shield(self.reconcile())
        for worker in self.workers.values():
            if worker.follower.poller is poller:
                worker.follower.wake()

    def _state_changed(self, key: ObjectId) -> None:
        (sort, name), bells = layout.sort_of(key.name), self._engine.bells
        if sort == layout.APP:
            bells.ring(name)
            bells.announce((sort, name))
            if name not in self.workers and self.seats.covers(name):
                self._untidy.ring()  # A stopped worker's last write may have beaten the mark.
        elif sort == layout.REPO:
            bells.announce(sort)
        elif sort == layout.REQUESTS and (worker := self.workers.get(name)):
            with suppress(StateError):  # The worker reports a newer format.
                worker.requests_changed(decode_requests(self._engine.store.shelf.cached(key.name)))

    async def _keep_tidy(self) -> None:
        while True:
            rings = self._untidy.rings
            if self.seats.held:
                await mark_left_behind(self._engine, self.seats.covers)
            if 0 in self.seats.held:
                await self._tips.forget_other_sources()
                await self.seats.forget_the_dead()
            await self._untidy.wait(rings, None)

    async def _probe_clusters(self) -> None:
        with suppress(asyncio.CancelledError):  # The scheduler would log its own shutdown as an error.
            await wake_apps_of_silent_clusters(
                self._engine, (each.follower.app for each in self.workers.values())
            )

    async def _full_check(self) -> None:
        """A net under the watches. It costs no request for an object."""
        self._untidy.ring()
        for name in self.workers:
            self._engine.bells.ring(name)
        # Each full check has every app open what it still needs.
        await self._engine.close_unused_watches(2 * FULL_CHECK_SECONDS)
