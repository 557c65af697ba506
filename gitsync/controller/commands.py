"""`gitsync sync` reconciles each app until its rollout ends. `gitsync diff` reconciles it once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace

from gitsync.apps.tree.surroundings import TREE, Surroundings
from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.controller.alerts import finished
from gitsync.controller.placing import Placing
from gitsync.controller.promoter import Promoter
from gitsync.controller.queue import WorkQueue
from gitsync.controller.reconcile import Reconciler
from gitsync.controller.situation import Key
from gitsync.controller.targets import mark_left_behind
from gitsync.engine.runtime import Runtime
from gitsync.engine.setup import SyncOptions
from gitsync.engine.surroundings import surroundings_of
from gitsync.engine.to_come import ToCome
from gitsync.model.changes import Preview
from gitsync.model.clock import now
from gitsync.model.commit import short
from gitsync.model.errors import ClusterUnreachable, GitsyncError, StateError, UsageError
from gitsync.model.events import Notice, SyncFinished
from gitsync.model.status import Outcome
from gitsync.source import urls
from gitsync.state import layout
from gitsync.state.stages import Awaits, decode_progress

# A burst of events gives one reconcile.
SETTLE_SECONDS = 0.02
# For a Secret that a declaration names, and that an operator may be about to make.
RETRY_SECONDS = 2

_THE_TREES, _THE_STAGES, _MOVED_ON = "the trees", "the stages", "an app of this sync has moved on"


async def select_apps(runtime: Runtime, names: Sequence[str]) -> list[App]:
    async def surroundings() -> Surroundings:
        records = {each.name: each for each in await runtime.store.read_all()}
        return surroundings_of(runtime, lambda: records)

    runtime.spans_namespaces = any(app.children for app in runtime.settings.apps)
    apps = await runtime.registry.select(names, surroundings)
    if runtime.setup.is_preview and (trees := runtime.registry.trees):
        runtime.to_come = ToCome.of(
            (each.app, each.render) for each in trees.contents.values() if each.render
        )
    runtime.spans_namespaces |= len({app.namespace for app in apps}) > 1
    return apps


async def of_stage(runtime: Runtime, apps: Sequence[App], stage: str) -> list[App]:
    """Its targets, at the revision that waits to enter it, if one does and no other ref was asked for."""
    found = []
    for app in (each for each in apps if each.stage == stage):
        fleet, key = runtime.registry.fleets.by_name[fleet_of(app.name)], await runtime.key(create=False)
        progress = decode_progress(
            await runtime.store.client.get(layout.name_of(layout.STAGES, fleet.app.name))
        )
        offered = known.offered if (known := progress.stage(stage)) and not app.previews else 0
        if waiting := key and offered and Placing(fleet, progress, key).at(app.name, offered):
            fleet.targets = {**fleet.targets, app.name: waiting}
            runtime.emit(Notice(app.name, f"this is {short(waiting.ref)}, which waits to enter {stage}"))
        found.append(app.name)
    if not found:
        raise UsageError(f"no app here has a stage named {stage}. `gitsync status APP` lists an app's stages")
    runtime.registry.replace_targets()
    return [runtime.registry.apps[name] for name in found]


@asynccontextmanager
async def previews(
    runtime: Runtime, adopt: bool = False
) -> AsyncIterator[Callable[[App], Awaitable[Preview]]]:
    async def preview(app: App) -> Preview:
        while (result := (await reconciler.reconcile(Key.of(app))).result) is None and runtime.registry.trees:
            await runtime.registry.trees.settled()
            if (app := runtime.registry.apps.get(name := app.name, app)) is not runtime.registry.apps.get(
                name
            ):
                raise GitsyncError("its parent no longer declares it")
        assert isinstance(result, Preview)
        return result

    options = SyncOptions(adopt=adopt, preview=True)
    async with aclosing(Reconciler(runtime, options_for=lambda _: options)) as reconciler:
        yield preview


async def sync_apps(
    runtime: Runtime, apps: Sequence[App], options: SyncOptions, named: Sequence[str] = ()
) -> list[SyncFinished]:
    """An app's failure is a result. Only a wrong call or an unreachable cluster raises.

    A child that is suspended in Git, or syncs only when asked, is left out unless it is `named`.
    """
    if len(apps) > 1 or runtime.registry.fleets.by_name:
        await runtime.store.client.load(watch=True)
        for app in apps:
            runtime.cluster(app.cluster).follow()
    async with aclosing(_Sync(runtime, apps, options, named)) as sync:
        results = await sync.results()
    if runtime.configured_in or runtime.registry.trees:
        with suppress(StateError):  # It only tidies; the results stand.
            await mark_left_behind(runtime)
    return results


class _Sync:
    """Each app starts once its parent has applied, and those that it depends on have ended."""

    def __init__(
        self, runtime: Runtime, apps: Sequence[App], options: SyncOptions, named: Sequence[str]
    ) -> None:
        self._runtime, self._registry, self._named = runtime, runtime.registry, named
        self._first = [name if name in named else fleet_of(name) for name in (app.name for app in apps)]
        self._promoter = Promoter(runtime, self._confirm, lambda _: None)
        self._synced: dict[str, App] = {}
        self._has_promoted = False  # since the last app ended
        self._names: dict[str, None] = {}
        self._left_out, self._depended_on, self._applied = set[str](), set[str](), set[str]()
        self._reconciler = Reconciler(
            runtime,
            options_for=lambda app: replace(
                options, wait=app.name in self._depended_on or (options.wait and app.wait)
            ),
        )
        self._queue, self._results = WorkQueue(self._work), dict[str, SyncFinished]()
        self._end: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        runtime.subscriptions.wake = lambda name: self._queue.add(name, SETTLE_SECONDS)
        self._registry.changed = self._take_apps

    async def results(self) -> list[SyncFinished]:
        self._registry.fleets.follows_stages = True
        self._registry.replace_targets()
        self._queue.add(_THE_TREES, RETRY_SECONDS)
        await self._end
        return [self._results[name] for name in self._names]

    async def aclose(self) -> None:
        self._registry.changed = lambda: None
        await self._queue.close()
        await self._promoter.aclose()
        await self._reconciler.aclose()

    def _take_apps(self) -> None:
        """A parent that needs values from the cluster may declare its children only during the sync."""
        registry, earlier = self._registry, self._names
        wanted = [name for name in registry.with_descendants(self._first) if name in registry.apps]
        moved = [
            name
            for name in self._results
            if name in self._synced
            and name in registry.apps
            and registry.apps[name].member != self._synced[name].member
        ]
        for name in moved:  # Its stage has given it another revision.
            del self._results[name]
        self._names = dict.fromkeys(name for name in wanted if not self._is_left_out(registry.apps[name]))
        self._names |= dict.fromkeys(self._results)
        self._depended_on = {each for name in wanted for each in registry.dependencies(registry.apps[name])}
        for name in (each for each in self._names if each not in earlier or each in moved):
            self._queue.add(name)
        self._end_if_done()

    def _is_left_out(self, app: App) -> bool:
        if app.declared is None or app.name in self._named:
            return False
        cause = (
            "it is suspended in Git"
            if app.suspend
            else "it syncs only when it is named"
            if app.sync == "manual"
            else ""
        )
        if cause and app.name not in self._left_out:
            self._runtime.emit(Notice(app.name, f"left out, as {cause}"))
        if cause or app.declared.parent in self._left_out:
            self._left_out.add(app.name)
        return app.name in self._left_out

    async def _work(self, name: str) -> float | None:
        if name == _THE_TREES:
            if self._registry.trees:
                self._registry.trees.retry(only_lacking=True)
            self._end_if_done()
            return RETRY_SECONDS if self._registry.trees else None
        if name == _THE_STAGES:
            try:
                await self._promote()
            except GitsyncError as error:
                self._end.set_exception(error)
            return None
        app = self._registry.apps.get(name)
        if (
            app is None
            or name not in self._names
            or name in self._results
            or self._end.done()
            or not self._may_start(app)
        ):
            return None
        try:
            return await self._reconcile(app)
        except Exception as error:
            is_of_all = isinstance(error, UsageError | ClusterUnreachable) and not (
                app.member and app.cluster
            )
            if isinstance(error, GitsyncError) and not is_of_all:
                result = finished(name, urls.display(app.repo), None, Outcome.FAILED, str(error), now())
                self._runtime.emit(result)
                self._ended(result)
            elif not self._end.done():
                self._end.set_exception(error)
            return None

    def _fleets(self) -> list[str]:
        wanted = self._registry.with_descendants(self._first)
        return [
            name for name in dict.fromkeys(map(fleet_of, wanted)) if name in self._registry.fleets.by_name
        ]

    async def _promote(self) -> None:
        """Each time that all apps have ended. It goes as far as it can without a soak or an approval."""
        runtime, fleets = self._runtime, self._fleets()
        for name in fleets:
            await self._promoter.promote(name)
        self._has_promoted = len(self._results) == len(self._names)
        for name in fleets if self._has_promoted else ():
            progress = decode_progress(await runtime.store.client.get(layout.name_of(layout.STAGES, name)))
            waits = {
                each.awaits: f"stage {each.name} waits for {each.waiting_for}"
                for each in progress.stages[::-1]
            }
            if cause := progress.error or waits.get(Awaits.FIX):
                self._names[name] = None
                self._results[name] = finished(name, progress.repo, None, Outcome.FAILED, cause, now())
            for awaits in [] if cause else waits.keys() - {Awaits.NOTHING, Awaits.EARLIER_STAGE}:
                runtime.emit(Notice(name, waits[awaits]))
        self._end_if_done()

    async def _confirm(self, apps: Sequence[App]) -> list[str]:
        return [app.name for app in apps if app.name in self._results]

    def _parent_of(self, app: App) -> str | None:
        is_awaited = app.declared and not app.declared.is_gone and app.declared.parent in self._names
        return app.declared.parent if app.declared and is_awaited else None

    def _may_start(self, app: App) -> bool:
        parent = self._parent_of(app)
        earlier = [
            *filter(None, [None if parent in self._applied else parent]),
            *self._registry.dependencies(app),
        ]
        for name in earlier:
            if name in self._names and name not in self._results:
                self._runtime.subscriptions.add(app.name, (_MOVED_ON, name))
                return False
            if (doubt := self._registry.doubt(name)) and doubt.is_pending:
                self._runtime.subscriptions.add(app.name, (TREE, doubt.app))
                return False
        # What has left Git is judged last, when its objects have found their new apps.
        if app.declared and app.declared.is_gone and any(map(self._is_still_to_end, self._names)):
            self._runtime.subscriptions.add(app.name, _MOVED_ON)
            return False
        return True

    def _is_still_to_end(self, name: str) -> bool:
        app = self._registry.apps.get(name)
        return name not in self._results and not (app and app.declared and app.declared.is_gone)

    async def _reconcile(self, app: App) -> float | None:
        is_stopped = app.declared and app.declared.problems
        if (parent := self._parent_of(app)) and parent not in self._applied and not is_stopped:
            raise GitsyncError(f"not synced: its parent {parent} is not")
        for name in (each for each in self._registry.dependencies(app) if each in self._results):
            if self._results[name].outcome is Outcome.SUPERSEDED:
                raise GitsyncError(f"not synced: a newer sync took over app {name}, which it depends on")
            if self._results[name].outcome is Outcome.FAILED:
                raise GitsyncError(
                    f"not synced: it depends on app {name}, which is not healthy. Sync that first"
                )
        if app.member and self._synced.get(app.name, app).member != app.member:
            await self._reconciler.forget(Key.of(app))
        self._synced[app.name] = app
        requeue = await self._reconciler.reconcile(key := Key.of(app))
        memory = self._reconciler.memory_of(key)
        if (
            memory.record
            and memory.tip.desired
            and memory.record.status.declarations == memory.tip.desired.declarations
        ):
            self._applied.add(app.name)
            self._runtime.subscriptions.announce((_MOVED_ON, app.name))
        if isinstance(requeue.result, SyncFinished):
            self._ended(requeue.result)
            return None
        self._runtime.cluster(app.cluster).follow()
        return requeue.after

    def _ended(self, result: SyncFinished) -> None:
        self._results[result.app], self._has_promoted = result, False
        for topic in (_MOVED_ON, (_MOVED_ON, result.app)):
            self._runtime.subscriptions.announce(topic)
        self._end_if_done()

    def _end_if_done(self) -> None:
        is_growing = self._registry.trees and self._registry.trees.is_busy
        if len(self._results) < len(self._names) or is_growing or self._end.done():
            return
        if self._has_promoted or not (self._registry.fleets.by_name and self._fleets()):
            self._end.set_result(None)
        else:
            self._queue.add(_THE_STAGES)
