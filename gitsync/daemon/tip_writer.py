"""Records each source's tip, and the apps that it leaves unchanged, in one write."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection

from gitsync.daemon.polling import Poller
from gitsync.daemon.seats import shard_of
from gitsync.daemon.worker import Worker
from gitsync.state import layout
from gitsync.state.tips import Tip, decode_tip, tip_name, write_tip
from gitsync.sync.engine import Engine, source_of
from gitsync.sync.view.bells import Bell

PAUSE_SECONDS = 0.1
# How long slow renders may keep the others from being shown at the tip.
PATIENCE_SECONDS = 3


class TipWriter:
    def __init__(self, engine: Engine, shards: int, workers: Callable[[], Collection[Worker]]) -> None:
        self._engine, self._shelf, self._shards, self._workers = engine, engine.store.shelf, shards, workers
        self.bell = Bell()

    async def run(self) -> None:
        while True:
            deadline = time.monotonic() + PATIENCE_SECONDS
            await asyncio.sleep(PAUSE_SECONDS)
            while (
                not all(each.follower.is_up_to_date for each in self._workers())
                and time.monotonic() < deadline
            ):
                await asyncio.sleep(PAUSE_SECONDS)
            rings = self.bell.rings
            await self._write_all()
            await self.bell.wait(rings, None)

    async def forget_other_sources(self) -> None:
        sources = {(source_of(app), app.ref) for app in self._engine.settings.apps}
        names = {tip_name(*source, str(shard)) for source in sources for shard in range(self._shards)}
        for body in await self._shelf.of_sort(layout.REPO):
            if body["metadata"]["name"] not in names:
                await self._shelf.delete(body["metadata"]["name"])

    async def _write_all(self) -> None:
        by_poller: defaultdict[Poller, list[Worker]] = defaultdict(list)
        for worker in self._workers():
            by_poller[worker.follower.poller].append(worker)
        # Apps with different credentials poll apart, yet share a tip.
        groups: defaultdict[tuple[str, str | None, int], list[Worker]] = defaultdict(list)
        for poller, workers in by_poller.items():
            source = source_of(poller.app)
            for worker in workers if poller.latest else ():
                groups[source, poller.app.ref, shard_of(worker.name, self._shards)].append(worker)
        for (source, ref, shard), workers in groups.items():
            await write_tip(self._shelf, self._tip(source, ref, shard, workers), str(shard))

    def _tip(self, source: str, ref: str | None, shard: int, workers: list[Worker]) -> Tip:
        snapshot = workers[0].follower.poller.latest
        assert snapshot
        body = self._shelf.cached(tip_name(source, ref, str(shard)))
        stored = decode_tip(body) if body else None
        earlier = stored.unchanged_since if stored and stored.commit == snapshot.commit else {}
        unchanged: defaultdict[str, list[str]] = defaultdict(list)
        for worker in sorted(workers, key=lambda each: each.name):
            seen = worker.follower.latest
            here = worker.has_looked and seen and seen.snapshot and seen.snapshot.commit == snapshot.commit
            since = worker.inherits_from() if here else earlier.get(worker.name)
            if since and since != snapshot.commit.revision:
                unchanged[since].append(worker.name)
        return Tip(
            source=source,
            ref=ref,
            commit=snapshot.commit,
            parents=dict(snapshot.parents),
            unchanged={revision: tuple(names) for revision, names in unchanged.items()},
        )
