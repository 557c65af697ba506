"""From a commit to the objects that an app should have. Slow renders run beside the reconciles."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gitsync.config.app import App
from gitsync.engine.context import LookedUp, can_record, internal_error
from gitsync.engine.desired import DesiredApp
from gitsync.engine.prepare.preparation import Preparation, Refused, needs_key
from gitsync.engine.reader import AppReader
from gitsync.engine.releases import as_recorded
from gitsync.engine.runtime import Destination, Runtime
from gitsync.engine.validate.own_faults import faults_of_the_rest
from gitsync.engine.validate.report import report
from gitsync.model.errors import GitsyncError
from gitsync.model.status import SyncStatus
from gitsync.render.imported import is_same_in
from gitsync.render.reads import Reads
from gitsync.render.result import Render, RenderFailed
from gitsync.source.tree import Snapshot, Tree
from gitsync.state.key import REFUSAL_SECONDS, DigestKey
from gitsync.state.record import Record

DISCOVERY_SECONDS = 30
# How long a daemon's reconcile waits for a render before it goes on without.
PATIENCE_SECONDS = 0.5
# A newer commit lets a render this young finish, so that a stream of commits cannot starve an app.
YOUNG_SECONDS = 10

# For objects that a render has read, and that the app may not watch.
POLL_SECONDS = 2
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 2, 300


@dataclass(frozen=True)
class Build:
    """With neither `desired` nor `error`, it is still under way."""

    app: App
    snapshot: Snapshot | None = None
    render: Render | None = None
    desired: DesiredApp | None = None
    error: GitsyncError | None = None
    seconds: float = 0

    @property
    def is_pending(self) -> bool:
        return self.desired is None and self.error is None

    @property
    def digest(self) -> str | None:
        return self.desired.digest if self.desired else None

    @property
    def reads(self) -> Reads | None:
        return (
            self.render.reads
            if self.render
            else self.error.reads
            if isinstance(self.error, RenderFailed)
            else None
        )

    def holds_in(self, tree: Tree) -> bool:
        """Whether the render would be the same there."""
        return bool(
            self.render
            and self.snapshot
            and is_same_in(self.app, self.render.reads, self.snapshot.tree, tree)
        )


async def render_at(
    runtime: Runtime, app: App, commit: Snapshot | str, reader: AppReader | None = None
) -> Build:
    """Whatever goes wrong is the build's error."""
    started, snapshot = time.monotonic(), None
    try:
        snapshot = await runtime.tips.sources.at(app, commit) if isinstance(commit, str) else commit
        capabilities, reader = runtime.cluster(app.cluster).capabilities, reader or AppReader(runtime, app)
        exact = await runtime.tips.versions.exact(app)  # A neighbour's range may not have been looked up yet.
        render = await runtime.renderer.render(exact, snapshot.tree, capabilities, reader)
        return Build(app, snapshot, render, seconds=time.monotonic() - started)
    except GitsyncError as error:
        return Build(app, snapshot, error=error)
    except Exception as error:
        return Build(app, snapshot, error=internal_error(error))


class Builder:
    """Builds one commit of one app at a time, and gives the identical DesiredApp while nothing changes."""

    def __init__(
        self, runtime: Runtime, wake: Callable[[], None], note: Callable[[Build], None] | None
    ) -> None:
        """`wake` is called when a render ends that nobody waits for. `note` hears of every render."""
        self._runtime, self._wake, self._note = runtime, wake, note
        self._is_awaited = self._lacks_key = False
        self._task: asyncio.Task[Build] | None = None
        self._asked: tuple[App, Snapshot | str] | None = None
        self._asked_at = float("-inf")
        self._last: Build | None = None  # rendered, for what was asked
        self._prepared: tuple[tuple[object, ...], DesiredApp, Build] | None = None
        self._refused: tuple[Render, int, GitsyncError] | None = None
        self._pause, self._retry_at = 0.0, 0.0
        self._reader: AppReader | None = None
        self._has_changed = False  # since an app was synced whose releases were not counted

    @property
    def age(self) -> float:
        """Of the last render that was started."""
        return time.monotonic() - self._asked_at

    @property
    def snapshot(self) -> Snapshot | None:
        return self._last.snapshot if self._last else None

    @property
    def desired(self) -> DesiredApp | None:
        """The last that was built, perhaps of an earlier commit."""
        return self._prepared[1] if self._prepared else None

    def looked_up(self) -> LookedUp:
        reads = self._last and self._last.reads
        return self._reader.looked_up(reads) if self._reader and reads else {}

    def retry_in(self) -> float | None:
        if self._task:
            return YOUNG_SECONDS - self.age if self.age < YOUNG_SECONDS else None
        if self._reader and self._reader.must_poll:
            return POLL_SECONDS
        if self._refused or (self._last and self._last.error):
            return max(self._retry_at - time.monotonic(), FIRST_RETRY_SECONDS / 2)
        return REFUSAL_SECONDS if self._lacks_key else None

    def retry_now(self) -> None:
        self._pause = self._retry_at = 0

    async def build(
        self,
        app: App,
        commit: Snapshot | str,
        destination: Destination,
        record: Record,
        read_only: bool = False,
    ) -> Build:
        """A failure stands until its retry, as a daemon comes back to a broken commit again and again."""
        self._reader = AppReader(
            self._runtime, app, record, is_tip=bool(self._note), has_changed=self._has_changed
        )
        build, cluster = await self._render(app, commit), destination.cluster
        try:
            if not await self._is_current(build, destination):
                self._asked = self._last = None
                # Meanwhile a repair might undo the very edit that the chart has to see.
                build = await self._render(app, commit, patience=YOUNG_SECONDS)
                if not await self._is_current(build, destination):
                    self._wake()
            if build.render is None:
                self._refused = None
                return build
            # One that has not been told yet is judged afresh: a dependency may just have brought its kinds.
            is_told = record.status.sync is SyncStatus.FAILED and time.monotonic() < self._retry_at
            if (
                is_told
                and self._refused
                and self._refused[0] is build.render
                and self._refused[1] == cluster.discovery.generation
            ):
                return replace(build, error=self._refused[2])
            wants_key = needs_key(app, build.render)
            key = await self._runtime.key(create=not read_only) if wants_key else None
            self._lacks_key, self._refused = wants_key and key is None, None
            try:
                desired = await self._prepare(build, destination, key, record)
                is_uncounted = desired.releases and record.status.releases is None and record.status.installed
                if (
                    is_uncounted
                    and self._note
                    and not self._has_changed
                    and desired.digest != record.status.render
                ):
                    self._has_changed = True
                    return await self.build(app, commit, destination, record, read_only)
                return replace(build, desired=desired)
            except Refused as refused:
                error: GitsyncError = report(
                    refused.problems + await faults_of_the_rest(destination, refused.rest, record.inventory)
                )
        except GitsyncError as failure:
            if not can_record(error := failure, destination.is_remote):
                raise
        except Exception as failure:
            error = internal_error(failure)
        self._refused = (build.render, cluster.discovery.generation, error) if build.render else None
        self._back_off()
        return replace(build, error=error)

    def carry_over(self, app: App, snapshot: Snapshot) -> bool:
        """Takes the last render as that of a new commit, if nothing that it read has changed."""
        last = self._last
        if not (last and last.app is app and last.holds_in(snapshot.tree)):
            return False
        self._asked, self._last = (app, snapshot), replace(last, snapshot=snapshot)
        if self._note:
            self._note(self._last)
        return True

    async def close(self) -> None:
        task, self._task, self._asked, self._last, self._prepared = self._task, None, None, None, None
        if task:
            task.cancel()
            await asyncio.wait([task])

    async def _is_current(self, build: Build, destination: Destination) -> bool:
        """Whether the cluster still is as the render found it."""
        if not (self._reader and (reads := build.reads)):
            return True
        if reads.capabilities and reads.capabilities != await destination.cluster.capabilities():
            return False
        return await self._reader.still_hold(reads, has_failed=build.render is None)

    async def _render(self, app: App, commit: Snapshot | str, patience: float = PATIENCE_SECONDS) -> Build:
        if not self._was_asked(app, commit) and not (
            isinstance(commit, Snapshot) and self.carry_over(app, commit)
        ):
            if self._task and self._asked and self._asked[0] is app and self.age < YOUNG_SECONDS:
                await self._wait(self._task, patience)
                if self._task:
                    return Build(app, None if isinstance(commit, str) else commit)
            self._start(app, commit)
            self._last = None
            self.retry_now()
        elif self._task is None and self._last and self._last.error and time.monotonic() >= self._retry_at:
            self._start(app, commit)
        if self._task:
            await self._wait(self._task, patience)
        return self._last or Build(app, None if isinstance(commit, str) else commit)

    def _was_asked(self, app: App, commit: Snapshot | str) -> bool:
        return self._asked is not None and self._asked[0] is app and self._asked[1] == commit

    def _back_off(self) -> None:
        self._pause = min(2 * self._pause or FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._pause

    def _start(self, app: App, commit: Snapshot | str) -> None:
        if self._task:
            self._task.cancel()
        self._asked, self._asked_at = (app, commit), time.monotonic()
        self._task = asyncio.create_task(render_at(self._runtime, app, commit, self._reader))
        self._task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[Build]) -> None:
        if task is self._task and not task.cancelled():
            self._task, self._last = None, task.result()
            if self._last.error:
                self._back_off()
            if self._note:
                self._note(self._last)
            if not self._is_awaited:
                self._wake()

    async def _wait(self, task: asyncio.Task[Build], patience: float) -> None:
        self._is_awaited = True
        try:
            await asyncio.wait([task], timeout=max(patience - self.age, 0) if self._runtime.daemon else None)
            if task.done():
                self._finished(task)
        finally:
            self._is_awaited = False

    async def _prepare(
        self, build: Build, destination: Destination, key: DigestKey | None, record: Record
    ) -> DesiredApp:
        assert build.render and build.snapshot
        discovery = destination.cluster.discovery
        await discovery.refresh(max_age=DISCOVERY_SECONDS)
        inputs = (id(build.render), id(build.app), destination.bounds, key)
        if self._prepared is None or self._prepared[0] != (*inputs, discovery.generation):
            state_namespace, revision = self._runtime.store.namespace, build.snapshot.commit.revision
            preparation = partial(
                Preparation,
                build.app,
                destination.bounds,
                state_namespace,
                discovery,
                key,
                self._runtime.to_come.definitions,
            )
            is_alike = self._prepared and self._prepared[0][1:] == (*inputs[1:], discovery.generation)
            try:
                desired = preparation().of(build.render, revision, self.desired if is_alike else None)
            except Refused as refused:
                if not refused.unknown_kinds:
                    raise
                await discovery.refresh()
                desired = preparation().of(build.render, revision)
            self._prepared = (*inputs, discovery.generation), as_recorded(desired, record), build
        return self._prepared[1]
