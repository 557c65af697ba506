"""The commit last seen of each source."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from gitsync.apps.versions import Versions
from gitsync.config.app import App
from gitsync.model.errors import GitsyncError
from gitsync.model.events import Listener
from gitsync.source.charts import Charts
from gitsync.source.directory import from_bytes
from gitsync.source.mirrors import Mirrors
from gitsync.source.sources import Sources, source_key
from gitsync.source.tree import Snapshot


@dataclass(frozen=True)
class Tip:
    snapshot: Snapshot | None = None  # after a failed fetch, the last one seen
    error: GitsyncError | None = None
    asked_at: float = float("-inf")  # when its fetch began
    seconds: float = 0
    seen_at: float = 0  # when the fetch began that first brought this commit


class Tips:
    def __init__(
        self, listener: Listener, stdin: bytes | None = None, mirrors: Mirrors | None = None
    ) -> None:
        self.charts = Charts(mirrors)
        self.sources, self._stdin = Sources(listener, mirrors=self.charts.mirrors), stdin
        self.versions, self.key = Versions(self.charts), source_key
        self._tips: dict[Hashable, Tip] = {}
        self._asked_at: dict[Hashable, float] = {}
        self._first_fetches: dict[Hashable, asyncio.Task[Tip]] = {}

    def of(self, app: App) -> Tip:
        return self._tips.get(source_key(app)) or Tip()

    def is_due(self, app: App, needed_after: float) -> bool:
        """Whether no fetch has begun since that moment."""
        return self._asked_at.get(source_key(app), float("-inf")) < needed_after

    async def fetch(self, app: App, tries: int = 1) -> Tip:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(GitsyncError),
            stop=stop_after_attempt(tries),
            wait=wait_fixed(0.5),
            reraise=True,
        )
        started, before = time.monotonic(), self.of(app)
        snapshot, error, self._asked_at[source_key(app)] = before.snapshot, None, started
        try:
            snapshot = (
                from_bytes(self._stdin or b"") if app.repo == "-" else await retrying(self.sources.fetch, app)
            )
        except GitsyncError as failure:
            error = failure
        seen_at = before.seen_at if snapshot is before.snapshot else started
        tip = self._tips[source_key(app)] = Tip(snapshot, error, started, time.monotonic() - started, seen_at)
        return tip

    async def poll(self, app: App) -> tuple[bool, bool]:
        """Whether the answer is another than before, and whether it is an error."""
        before = self.of(app)
        # One dropped connection is not worth an alert.
        tip = await self.fetch(app, tries=1 if before.error else 2)
        return tip.snapshot is not before.snapshot or str(tip.error) != str(before.error), bool(tip.error)

    def fetch_once(self, app: App) -> "asyncio.Future[Tip]":
        """A command asks the remote once, so that all its apps see the same commit."""
        if (key := source_key(app)) not in self._first_fetches:
            self._first_fetches[key] = asyncio.create_task(self.fetch(app))
        return asyncio.shield(self._first_fetches[key])

    async def known(self, app: App) -> Snapshot:
        """The last one seen, even if a fetch has failed since. Fetches if nobody has yet."""
        tip = self._tips.get(source_key(app)) or await self.fetch_once(app)
        if tip.snapshot is None:
            raise tip.error or GitsyncError("the source has not been read")
        return tip.snapshot

    async def snapshot(self, app: App) -> Snapshot:
        tip = await self.fetch_once(app)
        if tip.error:
            raise tip.error
        assert tip.snapshot
        return tip.snapshot

    def forget(self, source: Hashable, /) -> None:
        """It is no longer polled, so what was last seen will soon be wrong."""
        self._tips.pop(source, None)
        self._asked_at.pop(source, None)
        if source in self._first_fetches and self._first_fetches[source].done():
            del self._first_fetches[source]

    async def close(self) -> None:
        for task in self._first_fetches.values():
            task.cancel()
        await asyncio.gather(*self._first_fetches.values(), return_exceptions=True)
        await self.versions.close()
        await self.sources.close()
