"""Records each source's tip, and the apps that it leaves unchanged, in one write."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from gitsync.apps.tips import Tip as Fetched
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.controller.election import shard_of
from gitsync.controller.memory import Memory
from gitsync.engine.runtime import Runtime, source_of
from gitsync.model.errors import GitsyncError
from gitsync.source.tree import Snapshot
from gitsync.state import layout
from gitsync.state.tips import Tip, decode_tip, tip_name, write_tip

PAUSE_SECONDS = 0.1
# How long slow apps, or a silent cluster, may keep the others from being shown at the tip.
PATIENCE_SECONDS = 3

Apps = list[tuple[App, Memory]]


class TipWriter:
    def __init__(self, runtime: Runtime, apps: Callable[[], Apps], is_idle: Callable[[], bool]) -> None:
        self._runtime, self._client, self._apps, self._is_idle = runtime, runtime.store.client, apps, is_idle
        self._deadline: float | None = None
        self._awaits_repairs = False

    async def write(self) -> float | None:
        """Returns when to come back."""
        by_source: defaultdict[tuple[str, str | None], Apps] = defaultdict(list)
        for app, memory in (each for each in self._apps() if not each[0].is_placed):
            by_source[app.repo, app.followed].append((app, memory))
        tips = {app.name: self._runtime.tips.of(app) for apps in by_source.values() for app, _ in apps}
        self._deadline = self._deadline or time.monotonic() + PATIENCE_SECONDS
        have_looked = all(
            memory.inherits[0] is tips[app.name].snapshot
            for apps in by_source.values()
            for app, memory in apps
        )
        if (
            not (have_looked and (self._is_idle() or not self._awaits_repairs))
            and time.monotonic() < self._deadline
        ):
            return PAUSE_SECONDS
        self._deadline, self._awaits_repairs = None, False
        # Apps with different credentials poll apart, yet share a tip.
        groups: defaultdict[tuple[str, str | None, int], Apps] = defaultdict(list)
        for apps in by_source.values():
            source = source_of(apps[0][0])
            for app, memory in (each for each in apps if tips[each[0].name].snapshot):
                groups[source, app.followed, shard_of(app.name, self._runtime.settings.shards)].append(
                    (app, memory)
                )
        whole = [
            await self._write(source, ref, str(shard), apps, tips)
            for (source, ref, shard), apps in groups.items()
        ]
        return None if all(whole) else PAUSE_SECONDS if self._awaits_repairs else PATIENCE_SECONDS

    async def forget_other_sources(self) -> None:
        settings, registry = self._runtime.settings, self._runtime.registry
        if registry.trees and registry.trees.is_busy:
            return
        apps = (
            *settings.apps,
            *registry.apps.values(),
            *(each.app for each in registry.fleets.by_name.values()),
        )
        sources, writers = (
            {(source_of(app), app.followed) for app in apps},
            (*range(settings.shards), layout.STAGES),
        )
        names = {tip_name(*source, str(writer)) for source in sources for writer in writers}
        for body in await self._client.of_sort(layout.REPO):
            if body["metadata"]["name"] not in names:
                await self._client.delete(body["metadata"]["name"])

    async def _write(
        self, source: str, ref: str | None, shard: str, apps: Apps, tips: Mapping[str, Fetched]
    ) -> bool:
        """False if some app is left out, as its objects may not be what the informers say."""
        snapshot, asked_at = tips[apps[0][0].name].snapshot, min(tips[app.name].seen_at for app, _ in apps)
        assert snapshot
        body = self._client.cached(tip_name(source, ref, shard))
        stored = decode_tip(body) if body else None
        earlier = stored.unchanged_since if stored and stored.commit == snapshot.commit else {}
        since = {app.name: _unchanged_since(memory, snapshot, earlier.get(app.name)) for app, memory in apps}
        heirs = [app for app, _ in apps if since[app.name] and since[app.name] != earlier.get(app.name)]
        doubted = {ref for ref in {app.cluster for app in heirs} if not await self._is_current(ref, asked_at)}
        since |= {app.name: None for app in heirs if app.cluster in doubted}
        unchanged: defaultdict[str, list[str]] = defaultdict(list)
        for name, revision in sorted(since.items()):
            if revision:
                unchanged[revision].append(name)
        names = {revision: tuple(each) for revision, each in unchanged.items()}
        tip = Tip(
            source=source, ref=ref, commit=snapshot.commit, parents=dict(snapshot.parents), unchanged=names
        )
        await write_tip(self._client, tip, shard)
        return not doubted

    async def _is_current(self, ref: ClusterRef | None, since: float) -> bool:
        """An app that inherits a commit is called healthy at it."""
        cluster = self._runtime.cluster(ref)
        if cluster.silence:
            return True  # Its apps say so themselves.
        with suppress(GitsyncError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS if ref else None):
                is_current = await cluster.ours.confirm(since)
            self._awaits_repairs |= not is_current
            return is_current
        return False


def _unchanged_since(memory: Memory, snapshot: Snapshot, recorded: str | None) -> str | None:
    looked_at, revision = memory.inherits
    revision = revision if looked_at and looked_at.commit == snapshot.commit else recorded
    return revision if revision != snapshot.commit.revision else None
