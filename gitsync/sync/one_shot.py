"""`gitsync sync`: each app is rolled out once and followed to its result."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from gitsync.config.app import App
from gitsync.model.commit import Commit, short
from gitsync.model.errors import ClusterUnreachable, GitsyncError, StateError, UsageError
from gitsync.model.events import SyncFinished
from gitsync.model.redact import mask, masking
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.requests import read_requests
from gitsync.sync.engine import Engine
from gitsync.sync.pipeline import AppSync
from gitsync.sync.record.left_behind import mark_left_behind
from gitsync.sync.rollout import Rollout
from gitsync.sync.setup import SyncOptions
from gitsync.sync.wait.until import SETTLE_SECONDS


async def sync_apps(engine: Engine, apps: Sequence[App], options: SyncOptions) -> list[SyncFinished]:
    """An app's failure is a result. Only a wrong call or an unreachable cluster raises."""
    tasks: dict[str, asyncio.Task[SyncFinished]] = {}
    depended_on = {name for app in apps for name in app.depends_on}
    if len(apps) > 1:
        await engine.store.shelf.load(watch=True)
        for app in apps:
            engine.cluster(app.cluster).follow()

    async def run(app: App) -> SyncFinished:
        try:
            recorded = (await engine.store.read(app.name)).status.commit
            if obstacle := await _obstacle(engine, app, tasks):
                raise GitsyncError(obstacle)
            if app.name in depended_on:
                waiting = app.model_copy(update={"wait": True})
                return await _sync(engine, waiting, replace(options, wait=True), recorded)
            return await _sync(engine, app, options, recorded)
        except (UsageError, ClusterUnreachable):
            raise
        except GitsyncError as error:
            failure = (Outcome.FAILED, SyncStatus.FAILED, Health.UNKNOWN, mask(str(error)))
            result = Rollout(Commit(""), "", 0).result(app, *failure, {})
            engine.emit(result)
            return result

    try:
        async with asyncio.TaskGroup() as group:
            for app in apps:
                with masking(engine.loader.renderer.masks(app.name)):
                    tasks[app.name] = group.create_task(run(app))
    except* GitsyncError as errors:
        raise errors.exceptions[0] from None
    if engine.configured_in:
        with suppress(StateError):  # It only tidies; the results stand.
            await mark_left_behind(engine)
    return [task.result() for task in tasks.values()]


async def _obstacle(engine: Engine, app: App, tasks: dict[str, asyncio.Task[SyncFinished]]) -> str:
    for name in app.depends_on:
        if name in tasks:
            result = await asyncio.shield(tasks[name])
            if result.outcome is Outcome.SUPERSEDED:
                return f"not synced: a newer sync took over app {name}, which it depends on"
            ready = result.outcome in (Outcome.HEALTHY, Outcome.HELD)
        else:
            status = (await engine.store.read(name)).status
            ready = status.is_applied and status.health is Health.HEALTHY
        if not ready:
            return f"not synced: it depends on app {name}, which is not healthy. Sync that first"
    return ""


async def _sync(engine: Engine, app: App, options: SyncOptions, recorded: Commit | None) -> SyncFinished:
    sync, bell, commit = AppSync(engine, app), engine.bells.of(app.name), None
    sync.seen_on_record = recorded.revision if recorded else ""
    rings, started = bell.rings, time.monotonic()
    requests = await read_requests(engine.store.shelf, app.name)
    if suspension := requests.suspension(datetime.now(UTC)):
        raise GitsyncError(
            f"app {app.name} is {suspension.describe()}. `gitsync resume {app.name}` ends that"
        )
    if pin := requests.pin or (await engine.store.read(app.name)).status.pin:
        rolled_back = f"app {app.name} is rolled back to {short(pin.revision)}"
        raise GitsyncError(f"{rolled_back}. `gitsync resume {app.name}` lets it follow Git again")
    sync.approved_hold = requests.approve.hold if requests.approve else ""
    try:
        snapshot = await engine.loader.fetch(app)
        commit, fetched = snapshot.commit, time.monotonic()
        revision = await sync.revisions.at(app, snapshot)
    except GitsyncError as error:
        # A mistyped source must not leave an app behind.
        unknown = commit is None and (await engine.store.read(app.name)).stored is None
        if unknown or isinstance(error, UsageError):
            raise
        await sync.fail(commit, error, options)
    else:
        steps = {"fetch": round(fetched - started, 3), "render": round(time.monotonic() - fetched, 3)}
        await sync.roll_out(revision, options, steps)
    spent = 0.0
    while sync.result is None:
        engine.cluster(app.cluster).follow()
        await bell.wait(rings, sync.look_again_in)
        await asyncio.sleep(max(SETTLE_SECONDS, spent))
        rings, started = bell.rings, time.process_time()
        await sync.tend([revision])
        spent = min(time.process_time() - started, 0.5)
    return sync.result
