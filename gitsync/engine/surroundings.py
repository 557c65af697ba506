"""Gives the trees of apps what they need of a process that has a cluster."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from gitsync.apps.tree.clusters import KnownCluster, known_clusters
from gitsync.apps.tree.surroundings import Surroundings
from gitsync.config.app import App
from gitsync.engine.build import render_at
from gitsync.engine.reader import AppReader
from gitsync.engine.runtime import Runtime
from gitsync.model.objects import Json
from gitsync.render.cluster import Lookup
from gitsync.render.result import Render
from gitsync.source.tree import Snapshot
from gitsync.state.record import Record


def surroundings_of(runtime: Runtime, records: Callable[[], Mapping[str, Record]]) -> Surroundings:
    async def render(app: App, commit: Snapshot | str) -> Render:
        build = await render_at(runtime, app, commit)
        if build.error:
            raise build.error
        assert build.render
        return build.render

    async def read(app: App, lookup: Lookup) -> Json | None:
        return (await AppReader(runtime, app).read(lookup)).body

    @lru_cache(maxsize=1)
    def clusters(_settings: str) -> list[KnownCluster]:
        return known_clusters(runtime.settings.clusters, runtime.setup.kubeconfig)

    return Surroundings(
        render,
        lambda: clusters(repr(runtime.settings.clusters)),
        read,
        records,
        runtime.subscriptions.announce,
        runtime.setup.is_trusted,
    )
