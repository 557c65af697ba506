"""Lets the targets of a fleet use each other's renders, where their inputs are the same."""

import asyncio
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from gitsync.config.app import App
from gitsync.model.objects import ObjectId
from gitsync.render.checks import duplicates
from gitsync.render.cluster import ClusterReader
from gitsync.render.job import CapabilitySource
from gitsync.render.reads import Kind
from gitsync.render.result import Render
from gitsync.source.tree import Tree

# For a sibling's render, which may hang on a cluster that has gone silent.
PATIENCE_SECONDS = 10


class Siblings:
    """The targets that have the same settings."""

    def __init__(self) -> None:
        self._renders: WeakValueDictionary[int, Render] = WeakValueDictionary()
        self._under_way: dict[Hashable, asyncio.Future[bool]] = {}

    async def render_for(
        self, app: App, tree: Tree, capabilities: CapabilitySource | None, cluster: ClusterReader | None
    ) -> Render | None:
        """With None, the app renders for itself, and tells `follow` of that before it awaits anything."""
        tried: list[Render] = []
        while True:
            if render := next(
                (each for each in self._renders.values() if not any(each is it for it in tried)), None
            ):
                tried.append(render)
                if await _serves(render, app, tree, capabilities, cluster):
                    return render
            elif (under_way := self._under_way.get(tree.entry(""))) is None:
                return None
            else:
                await asyncio.wait([under_way], timeout=PATIENCE_SECONDS)
                if not (under_way.done() and under_way.result()):
                    return None

    def follow(self, tree: Tree) -> Callable[[Render | None], None]:
        """Call what it returns when the render ends, in whatever way."""
        key, future = tree.entry(""), asyncio.get_running_loop().create_future()
        self._under_way.setdefault(key, future)

        def ended(render: Render | None) -> None:
            if self._under_way.get(key) is future:
                del self._under_way[key]
            if render and _is_for_all(render):
                self._renders[id(render)] = render
            future.set_result(id(render) in self._renders)

        return ended


async def _serves(
    render: Render, app: App, tree: Tree, capabilities: CapabilitySource | None, cluster: ClusterReader | None
) -> bool:
    reads = render.reads
    if not reads.hold_in(tree):
        return False
    for namespace in reads.of_kind(Kind.NAMESPACE).values():
        if namespace != (await cluster.namespace() if cluster else app.namespace):
            return False
    if reads.depend_on_cluster and reads.capabilities != (capabilities and await capabilities()):
        return False
    for release in reads.of_kind(Kind.RELEASE).values():
        if not (cluster and await cluster.is_next(release)):
            return False
    return not duplicates(((ObjectId.of(each.body), each) for each in render.manifests), app.namespace)


def _is_for_all(render: Render) -> bool:
    """Each target has its own objects to look up, and its own passwords."""
    reads = render.reads
    is_own = reads.of_kind(Kind.OBJECT) or reads.of_kind(Kind.AWAITED)
    return reads.are_repeatable and not (is_own or any(each.unstable for each in render.manifests))
