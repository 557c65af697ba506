"""Finds and renders apps without a cluster, for `render` and `tree`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from gitsync.apps.registry import Registry
from gitsync.apps.tips import Tips
from gitsync.apps.tree.clusters import known_clusters
from gitsync.apps.tree.surroundings import Surroundings
from gitsync.config.app import App
from gitsync.engine.setup import Setup
from gitsync.render.job import Downloads
from gitsync.render.renderer import Renderer
from gitsync.render.result import Render
from gitsync.source.tree import Snapshot


class NoCluster:
    def __init__(self, setup: Setup, downloads: Downloads) -> None:
        self._setup, self._downloads = setup, downloads
        self.tips = Tips(lambda _: None, setup.stdin, setup.mirrors_with(setup.settings))
        self.registry = Registry(self.tips, lambda _: None)
        self._renderer = Renderer(charts=self.tips.charts, downloads=downloads)

    async def select(self, names: Sequence[str]) -> list[App]:
        async def surroundings() -> Surroundings:
            clusters = known_clusters(self._setup.settings.clusters, None)
            return Surroundings(
                self.render,
                lambda: clusters,
                is_trusted=self._setup.is_trusted,
                is_offline=self._downloads is Downloads.NONE,
            )

        self.registry.configure(self._setup.settings)
        return await self.registry.select(names, surroundings)

    async def render(self, app: App, commit: Snapshot | str | None = None) -> Render:
        snapshot = commit if isinstance(commit, Snapshot) else await self.tips.snapshot(app)
        exact = await self.tips.versions.exact(app) if self._downloads is Downloads.ALL else app
        return await self._renderer.render(exact, snapshot.tree)


@asynccontextmanager
async def without_cluster(setup: Setup, downloads: Downloads = Downloads.ALL) -> AsyncIterator[NoCluster]:
    apps = NoCluster(setup, downloads)
    try:
        yield apps
    finally:
        await apps.registry.close()
        await apps.tips.close()
