"""Whether a stage's objects are the same under two revisions. Such a revision needs no soak or approval."""

import asyncio
import time
from collections.abc import Callable, Hashable

from gitsync.config.app import App
from gitsync.controller.placing import Placing
from gitsync.controller.settings import settings_of
from gitsync.engine.build import Build, render_at
from gitsync.engine.runtime import Runtime
from gitsync.model.errors import GitsyncError
from gitsync.model.redact import redact
from gitsync.source.tree import Snapshot
from gitsync.state.encoding import clip

# For a cluster that does not answer, of which most renders ask nothing.
SILENT_SECONDS = 1
RETRY_SECONDS = 30


class Comparisons:
    """Those of one fleet. They run beside its promotion, and `wake` hears of each that ends."""

    def __init__(self, runtime: Runtime, wake: Callable[[], None]) -> None:
        self._runtime, self._wake = runtime, wake
        self._tasks: dict[Hashable, asyncio.Task[bool | str]] = {}
        self._doubts: dict[Hashable, tuple[str, float]] = {}  # the cause, and when to try again
        self._asked: set[Hashable] = set()

    def same(self, placing: Placing, stage: str, one: int, other: int) -> bool | str | None:
        targets = [name for name, slot in placing.fleet.slots.items() if slot.stage == stage]
        key = one, other, *(id(placing.fleet.targets[name]) for name in targets)
        self._asked.add(key)
        if key in self._doubts and self._doubts[key][1] < time.monotonic() and self._tasks[key].done():
            del self._tasks[key]
            self._doubts[key] = self._doubts[key][0], time.monotonic() + RETRY_SECONDS
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._compare(placing, stage, targets, one, other))
            self._tasks[key].add_done_callback(lambda _: self._wake())
        if not self._tasks[key].done():
            return self._doubts[key][0] if key in self._doubts else None
        if isinstance(found := self._tasks[key].result(), str):
            self._doubts[key] = found, self._doubts.get(key, ("", time.monotonic() + RETRY_SECONDS))[1]
        else:
            self._doubts.pop(key, None)
        return found

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubts)

    async def wait(self, seconds: float | None) -> bool:
        """Whether any was under way."""
        if pending := [each for each in self._tasks.values() if not each.done()]:
            await asyncio.wait(pending, timeout=seconds)
        return bool(pending)

    async def forget_the_rest(self) -> None:
        """All that has not been asked for since the last call."""
        unused = [self._tasks.pop(key) for key in self._tasks.keys() - self._asked]
        self._doubts = {key: each for key, each in self._doubts.items() if key in self._asked}
        self._asked = set()
        for task in unused:
            task.cancel()
        await asyncio.gather(*unused, return_exceptions=True)

    async def close(self) -> None:
        self._asked = set()
        await self.forget_the_rest()

    async def _compare(
        self, placing: Placing, stage: str, targets: list[str], one: int, other: int
    ) -> bool | str:
        known = placing.progress.stage(stage)
        is_rejected = bool(known and known.rejected == one)
        # Elsewhere it does no harm to take a revision that turns out to change nothing.
        renders_both = is_rejected or bool(known and known.is_manual)
        doubt = ""  # What may be the rejected revision stays out.
        for name in targets:
            first, second = placing.at(name, one), placing.at(name, other)
            if not (first and second):
                return False
            try:
                async with asyncio.timeout(
                    SILENT_SECONDS if self._runtime.cluster(first.cluster).silence else None
                ):
                    if not await self._is_same(first, second, renders_both):
                        return False
            except (GitsyncError, TimeoutError) as error:
                if not is_rejected:
                    return False
                doubt = clip(redact(str(error)), 300) or f"{name} does not answer"
        return doubt or True

    async def _is_same(self, one: App, other: App, renders_both: bool) -> bool:
        has_same_settings = settings_of(one) == settings_of(other)
        if not (has_same_settings or renders_both):
            return False
        build, snapshot = await self._build(one), await self._snapshot(other)
        if has_same_settings and build.holds_in(snapshot.tree):
            return True
        return renders_both and bool(build.render) and _bodies(build) == _bodies(await self._build(other))

    async def _build(self, app: App) -> Build:
        return await render_at(self._runtime, app, await self._snapshot(app))

    async def _snapshot(self, app: App) -> Snapshot:
        return await self._runtime.tips.sources.at(app.model_copy(update={"ref": None}), app.ref or "")


def _bodies(build: Build) -> list[object] | None:
    """With stand-ins for random values."""
    return [each.probes or each.body for each in build.render.manifests] if build.render else None
