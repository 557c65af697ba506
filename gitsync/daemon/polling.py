"""One poller for each repository and ref, whatever the number of its apps."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from gitsync.config.app import App
from gitsync.daemon.supervision import keep_running
from gitsync.model.errors import GitsyncError
from gitsync.source.sources import source_key
from gitsync.source.tree import Snapshot
from gitsync.sync.back_off import BackOff
from gitsync.sync.load import Loader
from gitsync.sync.view.bells import Bell

JITTER = 0.1
MAX_RETRY_SECONDS = 30


class Poller:
    def __init__(self, loader: Loader, app: App, moved: Callable[["Poller"], Awaitable[None]]) -> None:
        self._loader, self.app, self._moved = loader, app, moved
        self.latest: Snapshot | None = None
        self.error: GitsyncError | None = None
        self.seconds = 0.0
        self.interval = 0.0
        self._bell, self._next_done = Bell(), asyncio.Event()

    def wake(self) -> None:
        """A burst gives one more poll, and one that comes during a poll is not lost."""
        self._bell.ring()

    async def run(self) -> None:
        retry = BackOff(max_seconds=MAX_RETRY_SECONDS)
        while True:
            rings, before = self._bell.rings, (self.latest, str(self.error))
            done, self._next_done = self._next_done, asyncio.Event()
            try:
                await self._poll()
                if before[0] is not self.latest or before[1] != str(self.error):
                    await self._moved(self)
            finally:
                done.set()
            if self.error is None:
                retry.reset()
            await self._bell.wait(rings, retry.failed() if self.error else None)

    async def poll_now(self) -> None:
        """Returns once a poll that began after this call has ended."""
        self.wake()
        await self._next_done.wait()

    def retire(self) -> None:
        """Nobody may be left waiting for a poll that will not come."""
        self._next_done.set()
        self._loader.forget(self.app)

    async def _poll(self) -> None:
        # One dropped connection is not worth an alert.
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(GitsyncError),
            stop=stop_after_attempt(1 if self.error else 2),
            wait=wait_fixed(0.5),
            reraise=True,
        )
        started = time.monotonic()
        try:
            self.latest, self.error = await retrying(self._loader.refresh, self.app), None
        except GitsyncError as error:
            self.error = error
        self.seconds = time.monotonic() - started


class Pollers:
    def __init__(
        self, loader: Loader, scheduler: AsyncIOScheduler, moved: Callable[[Poller], Awaitable[None]]
    ) -> None:
        self._loader, self._scheduler, self._moved = loader, scheduler, moved
        self._running: dict[Hashable, tuple[Poller, asyncio.Task[None]]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[Poller]:
        return (poller for poller, _ in self._running.values())

    def of(self, app: App) -> Poller:
        return self._running[source_key(app)][0]

    def is_failing(self, app: App) -> bool:
        return source_key(app) in self._running and self.of(app).error is not None

    def keep(self, apps: Iterable[App]) -> None:
        """Polls exactly these apps' sources, each as often as its most eager app asks."""
        eager: dict[Hashable, App] = {}
        for app in apps:
            if app.interval < eager.setdefault(key := source_key(app), app).interval:
                eager[key] = app
        for key in self._running.keys() - eager.keys():
            poller, task = self._running.pop(key)
            self._scheduler.remove_job(str(id(poller)))
            task.cancel()
            poller.retire()
            self._ending.add(task)
            task.add_done_callback(self._ending.discard)
        for key, app in eager.items():
            if key not in self._running:
                poller = Poller(self._loader, app, self._moved)
                self._running[key] = poller, asyncio.create_task(keep_running(poller.run))
            self._schedule(self._running[key][0], app)

    async def close(self) -> None:
        self.keep(())
        await asyncio.gather(*self._ending, return_exceptions=True)

    def _schedule(self, poller: Poller, app: App) -> None:
        async def wake() -> None:  # The scheduler would run a plain function in a thread.
            poller.wake()

        if poller.interval != app.interval:
            every = {"seconds": app.interval, "jitter": app.interval * JITTER}
            self._scheduler.add_job(wake, "interval", id=str(id(poller)), replace_existing=True, **every)
        poller.app, poller.interval = app, app.interval
