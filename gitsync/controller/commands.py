"""`gitsync sync` reconciles each app until its rollout ends. `gitsync diff` reconciles it once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace

from gitsync.config.app import App
from gitsync.controller.alerts import finished
from gitsync.controller.queue import WorkQueue
from gitsync.controller.reconcile import Reconciler
from gitsync.controller.situation import Key
from gitsync.controller.targets import mark_left_behind
from gitsync.engine.runtime import Runtime
from gitsync.engine.setup import SyncOptions
from gitsync.model.changes import Preview
from gitsync.model.clock import now
from gitsync.model.errors import ClusterUnreachable, GitsyncError, StateError, UsageError
from gitsync.model.events import SyncFinished
from gitsync.model.status import Outcome
from gitsync.source import urls

# A burst of events gives one reconcile.
SETTLE_SECONDS = 0.02


async def select_apps(runtime: Runtime, names: Sequence[str]) -> list[App]:
    apps = await runtime.registry.select(names)
    runtime.spans_namespaces = len({app.namespace for app in apps}) > 1
    return apps


@asynccontextmanager
async def previews(
    runtime: Runtime, adopt: bool = False
) -> AsyncIterator[Callable[[App], Awaitable[Preview]]]:
    async def preview(app: App) -> Preview:
        result = (await reconciler.reconcile(Key.of(app))).result
        assert isinstance(result, Preview)
        return result

    options = SyncOptions(adopt=adopt, preview=True)
    async with aclosing(Reconciler(runtime, options_for=lambda _: options)) as reconciler:
        yield preview


async def sync_apps(runtime: Runtime, apps: Sequence[App], options: SyncOptions) -> list[SyncFinished]:
    """An app's failure is a result. Only a wrong call or an unreachable cluster raises."""
    if len(apps) > 1:
        await runtime.store.client.load(watch=True)
        for app in apps:
            runtime.cluster(app.cluster).follow()
    async with aclosing(_Sync(runtime, apps, options)) as sync:
        results = await sync.results()
    if runtime.configured_in:
        with suppress(StateError):  # It only tidies; the results stand.
            await mark_left_behind(runtime)
    return results


class _Sync:
    def __init__(self, runtime: Runtime, apps: Sequence[App], options: SyncOptions) -> None:
        self._runtime, self._apps = runtime, {app.name: app for app in apps}
        self._dependents: dict[str, list[str]] = {}
        for app in apps:
            for name in app.depends_on:
                self._dependents.setdefault(name, []).append(app.name)
        self._reconciler = Reconciler(
            runtime,
            options_for=lambda app: replace(
                options, wait=app.name in self._dependents or (options.wait and app.wait)
            ),
        )
        self._queue, self._results = WorkQueue(self._work), dict[str, SyncFinished]()
        self._end: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        runtime.subscriptions.wake = lambda name: self._queue.add(name, SETTLE_SECONDS)

    async def results(self) -> list[SyncFinished]:
        for name in self._apps:
            self._queue.add(name)
        await self._end
        return [self._results[name] for name in self._apps]

    async def aclose(self) -> None:
        await self._queue.close()
        await self._reconciler.aclose()

    async def _work(self, name: str) -> float | None:
        app = self._apps.get(name)
        earlier = [each for each in app.depends_on if each in self._apps] if app else []
        if (
            app is None
            or name in self._results
            or self._end.done()
            or not all(each in self._results for each in earlier)
        ):
            return None
        try:
            return await self._reconcile(app, earlier)
        except Exception as error:
            if isinstance(error, GitsyncError) and not isinstance(error, UsageError | ClusterUnreachable):
                result = finished(name, urls.display(app.repo), None, Outcome.FAILED, str(error), now())
                self._runtime.emit(result)
                self._ended(result)
            elif not self._end.done():
                self._end.set_exception(error)
            return None

    async def _reconcile(self, app: App, earlier: list[str]) -> float | None:
        for name in earlier:
            if self._results[name].outcome is Outcome.SUPERSEDED:
                raise GitsyncError(f"not synced: a newer sync took over app {name}, which it depends on")
            if self._results[name].outcome is Outcome.FAILED:
                raise GitsyncError(
                    f"not synced: it depends on app {name}, which is not healthy. Sync that first"
                )
        requeue = await self._reconciler.reconcile(Key.of(app))
        if isinstance(requeue.result, SyncFinished):
            self._ended(requeue.result)
            return None
        self._runtime.cluster(app.cluster).follow()
        return requeue.after

    def _ended(self, result: SyncFinished) -> None:
        self._results[result.app] = result
        for name in self._dependents.get(result.app, ()):
            self._queue.add(name)
        if len(self._results) == len(self._apps) and not self._end.done():
            self._end.set_result(None)
