"""Reads an app's place in a tree: whether its declaration is known and in force, and who manages it."""

import time
from contextlib import suppress

from gitsync.apps.tree.surroundings import TREE
from gitsync.cluster.errors import ApiError
from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.controller.memory import Memory
from gitsync.controller.situation import Family, Goal, Inputs
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.desired import DesiredApp
from gitsync.engine.digests import declaration_digest
from gitsync.engine.prune.claims import other_tool
from gitsync.engine.runtime import Runtime
from gitsync.model.objects import ObjectId
from gitsync.state import layout

HANDED_BACK = "the tool that it was handed back to"
TRIAL_SECONDS = 60

_RECONCILED = ("Kustomization", "HelmRelease", "Application")


async def family_of(runtime: Runtime, app: App, is_command: bool) -> Family:
    """It comes before the build, as the app's dependencies do. Its trial is only its parent's."""
    trees = runtime.registry.trees
    if trees is None or not (app.children or app.declared):
        return Family(parents=parents_of(runtime, app))
    name = runtime.registry.in_trees(app.name)
    child, doubt = trees.children.get(name), trees.doubt(name)
    if doubt:
        runtime.subscriptions.add(app.name, (TREE, doubt.app))
    lineage, not_in_force, trial = child.lineage if child else None, "", ""
    for declaration in child.uses if child else ():
        holder = (await runtime.store.read(declaration.holder)).status
        key = await runtime.key(create=False) if declaration.manifest.sensitive else None
        digest = declaration_digest(declaration.manifest, key)
        if child and declaration is child.declaration:
            lineage, trial = child.lineage.but(digest=digest), holder.trial
        # A command has its own order, and may be asked for one child alone.
        if digest not in holder.declarations and not is_command:
            runtime.subscriptions.add(app.name, (layout.APP, declaration.holder))
            if not holder.trial:
                not_in_force = (
                    f"app {declaration.holder} has not applied the commit that declares {declaration.name}"
                )
    below = [each for each in trees.children_of(name) if not trees.children[each].lineage.is_gone]
    return Family(
        lineage,
        parents_of(runtime, app),
        None if doubt else len(below),
        doubt.because if doubt else "",
        is_brief=bool(doubt and doubt.is_pending),
        is_hopeless=bool(doubt and doubt.app and not doubt.is_pending),
        not_in_force=not_in_force,
        trial=trial,
        notes=(*(child.translated.notes if child else ()), *trees.listeners.notes.get(name, ())),
    )


def parents_of(runtime: Runtime, app: App) -> tuple[str, ...]:
    trees = runtime.registry.trees if app.children or app.declared else None
    above = trees.ancestors(runtime.registry.in_trees(app.name))[::-1] if trees else []
    fleet = (fleet_of(app.name),) if app.member else ()
    return tuple(dict.fromkeys((*map(fleet_of, above[:1]), *above, *fleet)))


async def trial_of(runtime: Runtime, ctx: Context, inputs: Inputs, goal: Goal, memory: Memory) -> str:
    """The other tool that manages an app of a tree, unless that has been handed over."""
    app, adoption, record, of_parent = inputs.app, inputs.requests.adopt, inputs.record, inputs.family.trial
    if not (app.children or app.declared) or (app.declared and app.declared.is_gone):
        return ""
    if adoption and adoption.back and not ctx.adopt:
        return HANDED_BACK
    if ctx.adopts or record.status.applied_revision or record.inventory:
        return ""
    if goal.desired is None:
        return of_parent or record.status.trial
    if (
        memory.manager is None
        or memory.manager[0] is not goal.desired
        or time.monotonic() > memory.manager[2]
    ):
        memory.manager = (
            goal.desired,
            await _manager_of(runtime, ctx, goal.desired),
            time.monotonic() + TRIAL_SECONDS,
        )
    return memory.manager[1] or of_parent


async def _manager_of(runtime: Runtime, ctx: Context, desired: DesiredApp) -> str:
    """The tool whose mark is on one of its objects, or that has one of the resources which it declares."""
    trees, found = runtime.registry.trees, list[str]()
    contents = trees and trees.contents.get(ctx.app.name)
    declared = {
        ObjectId(ObjectId.of(each.body).group, *each.name): str(each.tool)
        for each in (contents.declarations if contents else ())
        if each.name.kind in _RECONCILED
    }

    async def look_at(key: ObjectId) -> None:
        resource = ctx.cluster.discovery.find(key.group, key.kind)
        with suppress(ApiError):  # The plan looks again, and says what it may not read.
            if resource and not found and (body := await ctx.api.find(resource.path_of(key))):
                found.extend(filter(None, [declared.get(key) or other_tool(body)]))

    await for_each([*declared, *(key for key, each in desired.objects.items() if not each.hook)], look_at)
    return min(found, default="")
