"""Notices that another cluster has gone silent. Its watches alone would take minutes to give up."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.model.errors import GitsyncError
from gitsync.sync.engine import Engine

PROBE_SECONDS = 30


async def wake_apps_of_silent_clusters(engine: Engine, apps: Iterable[App]) -> None:
    """Each app then meets the failure itself, and records it."""
    by_cluster: defaultdict[ClusterRef, list[str]] = defaultdict(list)
    for app in apps:
        if app.cluster:
            by_cluster[app.cluster].append(app.name)

    async def probe(cluster: ClusterRef) -> None:
        try:
            async with asyncio.timeout(PROBE_SECONDS / 2):
                await engine.cluster(cluster).api.send("GET", "/version", attempts=2)
        except (GitsyncError, TimeoutError):
            for name in by_cluster[cluster]:
                engine.bells.ring(name)

    await asyncio.gather(*map(probe, by_cluster))
