"""Reads how the apps are doing that an app depends on.

It comes before the build, so that a dependency which is found healthy has brought its kinds by then.
"""

from gitsync.apps.tree.surroundings import TREE
from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.controller.family import family_of
from gitsync.controller.situation import Dependency
from gitsync.engine.runtime import Runtime, source_of
from gitsync.model.status import Health, SyncStatus
from gitsync.state import layout
from gitsync.state.overview import Overview


async def dependencies_of(
    runtime: Runtime, overview: Overview | None, app: App, commit: str
) -> list[Dependency]:
    """Up to the first that is not ready."""
    found = []
    for name in runtime.registry.dependencies(app):
        found.append(last := await _dependency(runtime, overview, app, name, commit))
        if not (last.is_healthy and last.has_caught_up):
            break
    return found


async def _dependency(
    runtime: Runtime, overview: Overview | None, app: App, name: str, commit: str
) -> Dependency:
    status = (await runtime.store.read(name)).status
    if (doubt := runtime.registry.doubt(name)) and doubt.is_pending and runtime.daemon:
        runtime.subscriptions.add(app.name, (TREE, doubt.app))
        return Dependency(name, is_healthy=True, has_caught_up=False)  # More may come below it.
    if status.trial:
        return Dependency(name, is_healthy=True)  # The other tool sees to that.
    is_healthy, has_caught_up = status.is_applied and status.health is Health.HEALTHY, True
    view = overview and overview.find(name, runtime.store.namespace)
    if overview and view and (status.target.source, status.target.ref) == (source_of(app), app.recorded_ref):
        # A stage's commit may be older than any that is recorded.
        is_old = app.is_placed and not any(
            commit in tip.parents for tip in overview.tips(view.state_namespace)
        )
        has_caught_up = bool(view.pinned_to) or is_old or overview.is_healthy_at(view, commit)
    if view and _is_in_one_set(runtime, app, name):
        # Their charts may be in other sources, where no commit of ours tells how far they are.
        declared = (await family_of(runtime, runtime.registry.apps[name], is_command=True)).lineage
        has_caught_up &= status.lineage == declared and status.sync is SyncStatus.SYNCED
        has_caught_up &= not view.pinned_to  # What a step has rolled back goes no further.
    if not (is_healthy and has_caught_up):
        for topic in (layout.REPO, (layout.APP, name), (layout.STAGES, fleet_of(name))):
            runtime.subscriptions.add(app.name, topic)
    return Dependency(name, is_healthy, has_caught_up)


def _is_in_one_set(runtime: Runtime, app: App, other: str) -> bool:
    children = runtime.registry.trees.children if runtime.registry.trees else {}
    ours, theirs = children.get(app.name), children.get(other)
    is_together = ours and theirs and ours.lineage.made_by and ours.lineage.made_by == theirs.lineage.made_by
    return bool(is_together) and other in runtime.registry.apps
