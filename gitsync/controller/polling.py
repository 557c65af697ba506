"""One poll for each repository and ref, or list of chart versions, whatever the number of its apps."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from gitsync.apps.tips import Tips
from gitsync.apps.versions import Versions
from gitsync.config.app import App
from gitsync.controller.queue import WorkQueue
from gitsync.engine.runtime import Runtime

JITTER = 0.1
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 2, 30


class Polling:
    """`moved` hears of a source whose commit, or error, is another than before."""

    def __init__(
        self,
        runtime: Runtime,
        polled: Tips | Versions,
        scheduler: AsyncIOScheduler,
        moved: Callable[[Hashable], Awaitable[None]],
    ) -> None:
        self._runtime, self._scheduler, self._moved = runtime, scheduler, moved
        self._polled = polled
        self.sources: Mapping[Hashable, App] = {}  # each with its most eager app
        self._queue = WorkQueue(self._poll)
        self._pauses: dict[Hashable, float] = {}
        self._jobs: dict[Hashable, str] = {}

    def wake(self, source: Hashable) -> None:
        """A burst gives one more poll, and one that comes during a poll is not lost."""
        if source in self.sources:
            self._queue.add(source, urgent=True)

    def keep(self, apps: Iterable[App]) -> None:
        """Polls exactly these apps' sources, each as often as its most eager app asks."""
        eager: dict[Hashable, App] = {}
        for app in apps:
            if app.interval < eager.setdefault(source := self._polled.key(app), app).interval:
                eager[source] = app
        earlier, self.sources = self.sources, eager
        for source in earlier.keys() - eager.keys():
            self._scheduler.remove_job(self._jobs.pop(source))
            self._queue.cancel(source)
            self._pauses.pop(source, None)
            self._polled.forget(source)
        for source, app in eager.items():
            if source not in earlier:
                self.wake(source)
            if source not in earlier or earlier[source].interval != app.interval:
                every = {"seconds": app.interval, "jitter": app.interval * JITTER, "replace_existing": True}
                job = self._scheduler.add_job(
                    self._on_time, "interval", [source], id=self._jobs.get(source), **every
                )
                self._jobs[source] = job.id

    async def close(self) -> None:
        await self._queue.close()

    async def _on_time(
        self, source: Hashable
    ) -> None:  # The scheduler would run a plain function in a thread.
        self.wake(source)

    async def _poll(self, source: Hashable) -> float | None:
        has_moved, has_failed = await self._polled.poll(self.sources[source])
        if has_moved:
            await self._moved(source)
        self._runtime.subscriptions.announce(source)
        pause = min(2 * self._pauses.pop(source, 0) or FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS)
        return self._pauses.setdefault(source, pause) if has_failed else None
