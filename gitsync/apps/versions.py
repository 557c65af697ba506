"""The versions last seen in each chart repository, and each app with its range made exact."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from gitsync.config.app import App
from gitsync.model import versions
from gitsync.model.errors import GitsyncError, SourceError
from gitsync.source.charts import Charts, Listing


@dataclass(frozen=True)
class Listed:
    charts: Listing | None = None  # after a failed fetch, the last that was seen
    cause: str = ""  # why the fetch failed
    asked_at: float = float("-inf")  # when the fetch began


class Resolved(NamedTuple):
    app: App  # with an exact version, unless none is known
    error: GitsyncError | None = None


def has_range(app: App) -> bool:
    return bool(app.helm.version) and not versions.is_exact(app.helm.version or "")


class Versions:
    def __init__(self, charts: Charts) -> None:
        self._charts, self.key = charts, charts.key
        self._listed: dict[Hashable, Listed] = {}
        self._asked_at: dict[Hashable, float] = {}
        self._first_fetches: dict[Hashable, asyncio.Task[object]] = {}
        self._resolved: dict[str, tuple[App, Listed, Resolved]] = {}

    def of(self, app: App) -> Listed:
        return self._listed.get(self.key(app)) or Listed()

    def is_due(self, app: App, needed_after: float) -> bool:
        """Whether no fetch has begun since that moment."""
        return self._asked_at.get(self.key(app), float("-inf")) < needed_after

    def resolved(self, app: App) -> Resolved:
        """From what has been fetched. It is the identical App while the version is the same."""
        if not has_range(app):
            return Resolved(app)
        listed, last = self.of(app), self._resolved.get(app.name)
        earlier = last[2].app if last and last[0] is app else app
        if last is None or last[0] is not app or last[1] is not listed:
            last = self._resolved[app.name] = app, listed, self._resolve(app, listed, earlier)
        return last[2]

    async def exact(self, app: App) -> App:
        """For whoever needs the version now. Fetches if nobody has yet."""
        if has_range(app) and self.of(app).charts is None:
            await self.fetch_once(app)
        exact, error = self.resolved(app)
        if error and exact is app:
            raise error
        return exact

    async def poll(self, app: App) -> tuple[bool, bool]:
        """Whether the answer is another than before, and whether it is an error."""
        before = self.of(app)
        now = await self._fetch(app, time.monotonic(), tries=1 if before.cause else 2)
        return (now.charts, now.cause) != (before.charts, before.cause), bool(now.cause)

    async def fetch_once(self, app: App) -> None:
        """A command asks once, so that all its apps see the same versions."""
        if (key := self.key(app)) not in self._first_fetches:
            self._first_fetches[key] = asyncio.create_task(self._fetch(app, float("-inf"), tries=1))
        await asyncio.shield(self._first_fetches[key])

    def forget(self, key: Hashable) -> None:
        for index in (self._listed, self._asked_at, self._first_fetches):
            index.pop(key, None)

    async def close(self) -> None:
        for task in self._first_fetches.values():
            task.cancel()
        await asyncio.gather(*self._first_fetches.values(), return_exceptions=True)

    async def _fetch(self, app: App, since: float, tries: int) -> Listed:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(GitsyncError),
            stop=stop_after_attempt(tries),
            wait=wait_fixed(0.5),
            reraise=True,
        )
        key, started = self.key(app), time.monotonic()
        self._asked_at[key] = started
        try:
            listed = Listed(await retrying(self._charts.listing, app, since), "", started)
        except GitsyncError as error:
            listed = Listed(self.of(app).charts, str(error), started)
        self._listed[key] = listed
        return listed

    def _resolve(self, app: App, listed: Listed, earlier: App) -> Resolved:
        helm = app.helm
        place = f"the chart {helm.chart} in {self._charts.mirrors.describe(helm.repo or '')}"
        if listed.cause:
            return Resolved(earlier, SourceError(f"cannot list the versions of {place}: {listed.cause}"))
        if listed.charts is None:
            return Resolved(app)
        wanted, offered = helm.version or "", listed.charts.get(helm.chart or "", ())
        if (version := versions.newest(wanted, offered, helm.tag_filter)) is None:
            return Resolved(earlier, SourceError(versions.no_match(place, wanted, offered, helm.tag_filter)))
        if version == earlier.helm.version:
            return Resolved(earlier)
        return Resolved(app.model_copy(update={"helm": helm.model_copy(update={"version": version})}))
