"""Renders an app at each new tip, also while a sync is under way, and tells whether that changed anything."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gitsync.config.app import App
from gitsync.daemon.polling import Poller
from gitsync.model.errors import GitsyncError
from gitsync.render.renderer import Render
from gitsync.source.tree import Snapshot
from gitsync.sync.engine import Engine
from gitsync.sync.prepare.revision import render_app
from gitsync.sync.view.bells import Bell


@dataclass(frozen=True)
class Sighting:
    """The tip as one app sees it. After a failed fetch, the last good one with that error."""

    snapshot: Snapshot | None
    render: Render | None
    error: GitsyncError | None
    fetched: bool = True
    steps: dict[str, float] = field(default_factory=dict)

    def is_like(self, other: "Sighting | None") -> bool:
        return other is not None and self.render is other.render and str(self.error) == str(other.error)


class Follower:
    def __init__(
        self, engine: Engine, app: App, poller: Poller, seen: Callable[[Sighting, Sighting | None], None]
    ) -> None:
        self._engine, self.app, self.poller, self._seen = engine, app, poller, seen
        self.latest: Sighting | None = None
        self._bell, self._lock = Bell(), asyncio.Lock()

    @property
    def is_up_to_date(self) -> bool:
        return self.latest is not None and self.latest.snapshot is self.poller.latest

    def wake(self) -> None:
        self._bell.ring()

    async def run(self) -> None:
        while True:
            rings = self._bell.rings
            await self.look()
            await self._bell.wait(rings, None)

    async def look(self) -> None:
        async with self._lock:
            app, started = self.app, time.monotonic()
            snapshot, fetch_error = self.poller.latest, self.poller.error
            if snapshot is None and fetch_error is None:
                return
            render, error = None, None
            try:
                render = await render_app(self._engine, app, snapshot) if snapshot else None
            except GitsyncError as failure:
                error = failure
            if app is not self.app:
                return  # It was reconfigured meanwhile, so this may be a commit of another ref.
            steps = {"fetch": round(self.poller.seconds, 3), "render": round(time.monotonic() - started, 3)}
            sighting = Sighting(snapshot, render, fetch_error or error, fetch_error is None, steps)
            earlier, self.latest = self.latest, sighting
            self._seen(sighting, earlier)
