"""Runs the reconciles of this replica's apps, as the configuration, the shards and the sources change."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from datetime import datetime

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from gitsync.apps.tree.surroundings import TREE
from gitsync.apps.versions import has_range
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.config.names import fleet_of
from gitsync.controller.election import Election
from gitsync.controller.links import Links
from gitsync.controller.polling import Polling
from gitsync.controller.promotions import Promotions
from gitsync.controller.queue import WorkQueue
from gitsync.controller.reconcile import Reconciler
from gitsync.controller.situation import Key
from gitsync.controller.targets import mark_left_behind
from gitsync.controller.tip_writer import PAUSE_SECONDS, Apps, TipWriter
from gitsync.engine.runtime import Runtime
from gitsync.engine.surroundings import surroundings_of
from gitsync.model import marks
from gitsync.model.clock import now
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health
from gitsync.source.sources import source_key
from gitsync.state import layout
from gitsync.state.overview import Overview
from gitsync.state.record import Status

FULL_CHECK_SECONDS = 900
# For a Secret that a declaration names: while it is missing, and to see it rotate.
ASK_AGAIN_SECONDS, RETRY_TREES_SECONDS = 5, 60
# How long an app may look as it did while its own render of a new commit is awaited.
RENDER_SECONDS = 0.5
# For the record of an app that has become a fleet, while its targets take over.
TIDY_SECONDS = 1
# Longer than any step can spend retrying its requests.
STUCK_SECONDS = 1800

# Before an app's name in a subscription: it is only to look at its tip again.
_DEFERRED = "tip of "

_log = logging.getLogger(__name__)


class Manager:
    def __init__(self, runtime: Runtime, overview: Overview) -> None:
        self._runtime, self._overview = runtime, overview
        self._reconciler = Reconciler(runtime, overview=overview)
        self._queue = WorkQueue(self._reconcile, lambda key: key.app)
        self._chores = WorkQueue[Callable[[], Awaitable[float | None]]](lambda chore: chore())
        self._scheduler = AsyncIOScheduler(
            timezone="UTC", job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        self.election = Election(runtime, self.assign)
        self.polling = Polling(runtime, runtime.tips, self._scheduler, self._source_moved)
        self._chart_polling = Polling(runtime, runtime.tips.versions, self._scheduler, self._versions_moved)
        self._links = Links(
            runtime, lambda: {app.cluster for app in self._apps.values() if app.cluster}, self._link_changed
        )
        self._tips = TipWriter(runtime, self._with_memories, self._queue.is_idle)
        self._promotions = Promotions(runtime, self._scheduler, self.election.covers, self._is_at_rest)
        self._apps: dict[str, App] = {}  # this replica's
        self._of_others: set[str] = set()
        self._unseen: set[str] = set()  # recorded by another process, and not looked at by this one yet
        self._looking_since: datetime | None = now()
        self._by_source: Mapping[Hashable, list[App]] = {}
        self._lock = asyncio.Lock()
        runtime.store.client.listeners.append(self._state_changed)
        self._seen_records: dict[str, object] = {}
        self.trees_moved: Callable[[], None] = lambda: None
        runtime.subscriptions.wake = self._wake
        runtime.registry.changed = lambda: self._chores.add(self._follow_trees, urgent=True)
        self.configure()

    async def run(self) -> None:
        self._scheduler.start()
        self.election.start()
        self._chores.add(self._links.check_own)
        self._chores.add(self._links.check_others)
        self._chores.add(self._full_check, FULL_CHECK_SECONDS)
        self._chores.add(self._ask_again, ASK_AGAIN_SECONDS)
        self._chores.add(self._retry_trees, RETRY_TREES_SECONDS)
        try:
            await asyncio.Future()
        finally:
            await self.election.stop()
            for part in (self._promotions, self._chores, self.polling, self._chart_polling, self._queue):
                await part.close()
            await self._reconciler.aclose()
            self._scheduler.shutdown(wait=False)
            await self.election.leave()

    def statuses(self) -> Mapping[str, Status]:
        """Of this replica's apps and fleets. What it has not just seen for itself is Unknown."""
        fleets = filter(self.election.covers, self._runtime.registry.fleets.by_name)
        views = (self._overview.find(name, self._runtime.store.namespace) for name in (*self._apps, *fleets))
        unseen = self._apps.keys() if not self._links.is_fresh else self._unseen
        unknown = {*unseen, *map(fleet_of, unseen)}
        return {
            view.name: view.status.but(health=Health.UNKNOWN) if view.name in unknown else view.status
            for view in views
            if view
        }

    def why_stuck(self) -> str:
        if self.election.is_stuck():
            return "the election has stopped"
        is_stuck = max(self._queue.longest_run(), self._chores.longest_run()) > STUCK_SECONDS
        return "a reconcile has stopped" if is_stuck else ""

    def configure(self) -> None:
        """Takes the apps of `runtime.settings`. Call `assign` next."""
        runtime = self._runtime
        try:
            runtime.registry.configure(runtime.settings, self._recorded_paths)
            if runtime.registry.trees is None and any(app.children for app in runtime.settings.apps):
                runtime.registry.grow_trees(surroundings_of(runtime, self._overview.records))
        except GitsyncError as error:
            _log.error("%s", error)

    async def assign(self) -> None:
        """Returns once no app is being reconciled that is no longer ours."""
        async with self._lock:
            runtime, registry, earlier = self._runtime, self._runtime.registry, self._apps
            mine = self._apps = {
                name: app for name, app in registry.apps.items() if self.election.covers(name)
            }
            gone = [
                Key.of(app)
                for name, app in earlier.items()
                if name not in mine or mine[name].cluster != app.cluster
            ]
            self._promotions.keep()
            # A standby polls too, so that it can repair when it takes over while Git is down.
            others = (
                *(each.app for each in registry.patterns),
                *self._promotions.polled(),
                *(registry.trees.sources() if registry.trees else ()),
            )
            self.polling.keep([*others, *registry.apps.values()])
            self._chart_polling.keep(
                [*filter(has_range, registry.apps.values()), *self._promotions.with_ranges()]
            )
            self._by_source = by_source = defaultdict[Hashable, list[App]](list)
            for app in registry.apps.values():
                by_source[source_key(app)].append(app)
            await self._queue.forget(*gone)
            for key in gone:
                await self._reconciler.forget(key)
                if key.app not in registry.apps:
                    runtime.renderer.forget(key.app)
            for name, app in mine.items():
                if name in self._of_others:  # Their last poll may have been later than ours.
                    self._reconciler.memory_of(Key.of(app)).needs_fetch_after = time.monotonic()
                if app is not earlier.get(name):
                    self._queue.add(Key.of(app), urgent=True)
            taken_over = (
                name
                for name in mine.keys() - earlier.keys()
                if self._overview.record(name, runtime.store.namespace)
            )
            self._unseen = (self._unseen & mine.keys()) | set(taken_over)
            self._chores.add(self._tell_whether_looking, urgent=True)
            self._of_others = registry.apps.keys() - mine.keys()
            if mine.keys() != earlier.keys() or not mine or registry.fleets.by_name:
                self._chores.add(self._tidy)

    async def _reconcile(self, key: Key) -> float | None:
        memory = self._reconciler.memory_of(key)
        inherited = memory.inherits
        requeue = await self._reconciler.reconcile(key)
        app, tips = self._apps.get(key.app), self._runtime.tips
        if memory.has_looked and key.app in self._unseen:
            self._unseen.remove(key.app)
            self._chores.add(self._tell_whether_looking, urgent=not self._unseen)
        if app and tips.is_due(app, memory.needs_fetch_after):
            self.polling.wake(source_key(app))
        if app and has_range(app) and tips.versions.is_due(app, memory.needs_fetch_after):
            self._chart_polling.wake(tips.versions.key(app))
        if memory.inherits[0] is not inherited[0] or memory.inherits[1] != inherited[1]:
            self._chores.add(self._tips.write, PAUSE_SECONDS)
        return requeue.after if self._knows_record(key) else 0

    async def _tell_whether_looking(self) -> None:
        """Until then, what another process has recorded is not passed off as live."""
        trees = self._runtime.registry.trees
        is_looking = self._unseen or (self._looking_since and trees and trees.is_busy)
        self._looking_since = (self._looking_since or now()) if is_looking else None
        await self._runtime.lease.note(
            marks.LOOKING_SINCE, self._looking_since.isoformat() if self._looking_since else ""
        )

    def _is_at_rest(self, app: App) -> bool:
        key = Key.of(app)
        has_looked = self._apps.get(app.name) is app and self._reconciler.memory_of(key).inherits[0]
        return bool(has_looked) and not self._queue.is_due(key) and self._links.is_fresh

    def _wake(self, name: str) -> None:
        if name.startswith(_DEFERRED):
            self._follow_tip(name.removeprefix(_DEFERRED))
        elif app := self._apps.get(name):
            self._queue.add(Key.of(app))
        else:
            self._promotions.wake(name)

    def _with_memories(self) -> Apps:
        return [(app, self._reconciler.memory_of(Key.of(app))) for app in self._apps.values()]

    def _recorded_paths(self) -> Mapping[str, str]:
        statuses = ((view.name, view.status) for view in self._overview.apps())
        return {name: each.target.path for name, each in statuses if each.daemon and not each.left_behind}

    async def _source_moved(self, source: Hashable) -> None:
        registry = self._runtime.registry
        if registry.trees or any(source_key(each.app) == source for each in registry.patterns):
            # First, so that an app whose directory has gone is left behind, not failed.
            self.configure()
            await asyncio.shield(self.assign())
        self._promotions.source_moved(source)
        for app in self._by_source.get(source, ()):
            self._follow_tip(app.name)
        self._chores.add(self._tips.write, PAUSE_SECONDS)
        if self._of_others:
            self._chores.add(self._fetch_applied)

    def _follow_tip(self, name: str) -> None:
        runtime, app = self._runtime, self._apps.get(name)
        if app is None or runtime.registry.apps.get(name) is not app:
            return  # Its new settings bring a reconcile.
        key, doubt = Key.of(app), runtime.registry.doubt(name)
        if doubt and doubt.is_pending:
            runtime.subscriptions.add(_DEFERRED + name, (TREE, doubt.app))
            if doubt.app == name:
                self._queue.add(key, RENDER_SECONDS)
            return
        exact, memory = runtime.tips.versions.resolved(app).app, self._reconciler.memory_of(key)
        # Only a reconcile can tell whether a range's tag is older than the running one.
        if (
            self._queue.is_running(key)
            or app.semver
            or doubt
            or not memory.carry_over(exact, runtime.tips.of(app))
        ):
            self._queue.add(key, urgent=True)
        self._chores.add(self._tips.write, PAUSE_SECONDS)

    async def _follow_trees(self) -> None:
        await self.assign()
        trees = self._runtime.registry.trees
        while trees and trees.altered:
            for app in self._runtime.registry.targets(trees.altered.pop()):
                if app.name in self._apps:
                    self._queue.add(Key.of(app), urgent=True)
        self.trees_moved()

    async def _ask_again(self) -> float:
        if trees := self._runtime.registry.trees:
            trees.retry(only_lacking=True)
        return ASK_AGAIN_SECONDS

    async def _retry_trees(self) -> float:
        if trees := self._runtime.registry.trees:
            trees.retry(only_lacking=False)
        return RETRY_TREES_SECONDS

    def _record_changed(self, name: str) -> None:
        """Another replica may have rendered a parent with new values from the cluster, or ended a child."""
        trees, record = (
            self._runtime.registry.trees,
            self._overview.record(name, self._runtime.store.namespace),
        )
        if trees is None:
            return
        if record is None or record.is_spent:
            trees.records_changed()
        elif (
            record.status.declarations and name not in self._apps and (render := record.status.applied_render)
        ):
            if self._seen_records.get(name) != render:
                trees.read_again(name)
            self._seen_records[name] = render

    async def _versions_moved(self, listing: Hashable) -> None:
        if self._runtime.registry.trees:
            self.configure()
        self._promotions.wake_all()
        for app in filter(has_range, self._apps.values()):
            if self._runtime.tips.versions.key(app) == listing:
                self._queue.add(Key.of(app), urgent=True)

    async def _link_changed(self, cluster: ClusterRef) -> None:
        keys = [Key.of(app) for app in self._apps.values() if app.cluster == cluster]
        await self._queue.forget(*keys)  # Their requests may be hanging.
        for key in keys:
            self._wake(key.app)
        self._promotions.wake_all()

    def _state_changed(self, key: ObjectId) -> None:
        (sort, name), subscriptions = layout.sort_of(key.name), self._runtime.subscriptions
        app = self._apps.get(name)
        if sort in (layout.APP, layout.REQUESTS, layout.STAGES):
            self._promotions.wake(name)
        if sort in (layout.APP, layout.STAGES):
            subscriptions.announce((sort, name))
        if sort == layout.APP:
            if app and app.member and self._overview.has_leftovers(fleet_of(name), key.namespace):
                self._chores.add(self._tidy, TIDY_SECONDS)
            if self._runtime.registry.trees:
                self._record_changed(name)
            if app and not (self._queue.is_running(Key.of(app)) or self._knows_record(Key.of(app))):
                self._wake(name)
            elif app is None and self.election.covers(name):
                self._chores.add(
                    self._tidy
                )  # The last write of a cancelled reconcile may have beaten the mark.
        elif sort == layout.REPO:
            subscriptions.announce(sort)
        elif sort == layout.REQUESTS:
            if (fleet := self._runtime.registry.fleets.by_name.get(name)) and fleet.app.stages:
                self.polling.wake(source_key(fleet.app))  # For `trigger`.
            for each in self._runtime.registry.targets(name):
                if each.name in self._apps:
                    self._queue.add(Key.of(each), urgent=True)

    def _knows_record(self, key: Key) -> bool:
        """So that an app's own writes do not wake it."""
        record = self._reconciler.memory_of(key).record
        return record is None or self._runtime.store.is_current(record)

    async def _fetch_applied(self) -> None:
        """For other replicas' apps that are not at their tip: the commit that drift is repaired from."""
        runtime, wanted = self._runtime, {}
        for name, app in runtime.registry.apps.items():
            view = None if name in self._apps else self._overview.find(name, runtime.store.namespace)
            if view and view.status.applied_revision and not (view.ok and not view.pinned_to):
                wanted[source_key(app), view.status.applied_revision] = app
        for (_, revision), app in wanted.items():
            with suppress(GitsyncError):
                await runtime.tips.sources.at(app, revision)

    async def _tidy(self) -> None:
        if self.election.held:
            await mark_left_behind(self._runtime, self.election.covers)
        if 0 in self.election.held:
            await self._tips.forget_other_sources()
            await self.election.forget_the_dead()

    async def _full_check(self) -> float:
        """A net under the watches. It costs no request for an object."""
        self._chores.add(self._tidy)
        self._promotions.wake_all()
        for name in self._apps:
            self._wake(name)
        # Each full check has every app open what it still needs.
        for cluster in list(self._runtime.clusters.values()):
            await cluster.close_unused(2 * FULL_CHECK_SECONDS)
        return FULL_CHECK_SECONDS
