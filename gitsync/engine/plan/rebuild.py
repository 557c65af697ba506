"""Finds the objects that have an app's marks and that its inventory lacks, as after a loss or a restore."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from gitsync.cluster import managed_fields
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired, DesiredApp
from gitsync.engine.digests import digest, storable, without_unstable
from gitsync.engine.ownership import Ownership
from gitsync.engine.prune.claims import is_left_alone
from gitsync.engine.prune.containers import CONTAINERS
from gitsync.model import marks
from gitsync.model.fields import with_field
from gitsync.model.hooks import hook_of
from gitsync.model.objects import Json, ObjectId
from gitsync.state.inventory import Entry, Inventory, Origin, Run
from gitsync.state.record import Record

# A Service's labels are copied to these, and a backup tool restores them as it does the Service.
_ENDPOINTS = ("", "Endpoints")


@dataclass(frozen=True)
class Found:
    inventory: Inventory
    searched: frozenset[str] | None = None  # the UIDs that gave cause for a search, if there was one
    rebuilt: bool = False
    released: tuple[str, ...] = ()


async def complete_inventory(
    ctx: Context, ownership: Ownership, record: Record, desired: DesiredApp, searched: frozenset[str]
) -> Found:
    """Costs a request for each kind, but only where the inventory is in doubt."""
    is_new = not (record.inventory or record.status.applied_revision)
    suspects = frozenset(
        live.uid
        for key, live in ctx.cluster.marked[ctx.app.name].items()
        if _is_suspect(ctx, record, desired, key, live)
    )
    found = Found(record.inventory)
    in_doubt = record.damaged or record.restored or not suspects <= searched
    if in_doubt or (is_new and await ctx.cluster.has_marks_of(ctx.app.name, ctx.target.namespace)):
        namespaces = {ctx.target.namespace, *(key.namespace for key in desired.objects)} - {""}
        found = _completed(ctx, record, desired, await _search(ctx, namespaces), suspects, is_new)
        await ctx.observe(found.inventory)
    runs = await _runs_elsewhere(ctx, ownership, desired, found)
    return replace(found, inventory={**found.inventory, **runs}) if runs else found


async def _runs_elsewhere(
    ctx: Context, ownership: Ownership, desired: DesiredApp, found: Found
) -> dict[ObjectId, Entry]:
    """That a hook has run, or a Job that cleaned itself up, is known only from some app's record."""
    absent = [
        each
        for key, each in desired.objects.items()
        if key not in found.inventory
        and (each.hook or (key.type == kinds.JOB and not ctx.live.get(each.resource, key)))
    ]
    earlier, runs = await ownership.entries_of_others(ctx, [each.id for each in absent]), {}
    for job in absent:
        name, entry = earlier.get(job.id, ("", None))
        if entry and entry.hook and job.hook:
            if entry.manifest_digest == _digest_under(name, job, ctx):
                runs[job.id] = entry._replace(prune=None, digest=job.applied_digest)
        elif entry and entry.run and not (entry.hook or job.hook):
            runs[job.id] = entry._replace(prune=None)
        elif found.rebuilt and not job.hook and "ttlSecondsAfterFinished" in (job.body.get("spec") or ()):
            runs[job.id] = Entry(job.resource.version, job.resource.plural, run=Run(job.run_key, "started"))
    return runs


def _digest_under(app: str, desired: Desired, ctx: Context) -> str:
    body = with_field(desired.body, ("metadata", "labels", marks.APP), app)
    return storable(digest(without_unstable(body, desired.unstable)), desired.sensitive, ctx.key)


def _is_suspect(ctx: Context, record: Record, desired: DesiredApp, key: ObjectId, live: LiveObject) -> bool:
    if entry := record.inventory.get(key):
        return entry.uid not in ("", live.uid) and live.uid not in record.status.released
    return live.applied_by_us and _is_stray(ctx, record, desired, key, live)


def _is_stray(ctx: Context, record: Record, desired: DesiredApp, key: ObjectId, live: LiveObject) -> bool:
    """What gitsync has let go on purpose keeps its marks."""
    if ctx.bounds.refusal(key) or live.terminating or live.uid in record.status.released:
        return False
    is_kept = key not in desired.objects and (key.type in CONTAINERS or desired.skips(key))
    return not (is_kept or is_left_alone(live.body()))


def _completed(
    ctx: Context,
    record: Record,
    desired: DesiredApp,
    marked: Mapping[ObjectId, tuple[Resource, LiveObject]],
    suspects: frozenset[str],
    is_new: bool,
) -> Found:
    label_owners = {
        key: managed_fields.owners_of_label(live.body(), marks.APP) for key, (_, live) in marked.items()
    }
    # A backup tool owns the fields of what it has restored. A controller that copies labels restores nothing.
    known = {*desired.objects, *(record.inventory if record.restored else ())}
    restorers = {manager for key in known & marked.keys() for manager in label_owners[key]}
    ours = {
        key: (resource, live)
        for key, (resource, live) in marked.items()
        if live.applied_by_us or (restorers & label_owners[key] and (key.type != _ENDPOINTS or key in known))
    }
    strays = {key for key, (_, live) in ours.items() if _is_stray(ctx, record, desired, key, live)}
    rebuilt, inventory = record.damaged or (is_new and bool(strays)), dict(record.inventory)
    for key, (resource, live) in ours.items():
        entry, is_declared = inventory.get(key), key in desired.objects
        if entry and (is_declared or entry.uid in ("", live.uid)):
            inventory[key] = entry._replace(uid=entry.uid and live.uid)
        elif key in strays or (
            rebuilt and not ctx.bounds.refusal(key) and (is_declared or key.type in CONTAINERS)
        ):
            origin = Origin.UNKNOWN if rebuilt or is_declared else Origin.STRAY
            is_hook = hook_of(live.body()) is not None
            inventory[key] = Entry(resource.version, resource.plural, live.uid, hook=is_hook, origin=origin)
    if rebuilt:
        ctx.notice(f"its inventory was lost, and is rebuilt from {len(inventory)} marked objects")
    others = tuple(live.uid for key, (_, live) in marked.items() if key not in ours and live.uid in suspects)
    return Found(inventory, suspects, rebuilt, others)


async def _search(ctx: Context, namespaces: Collection[str]) -> dict[ObjectId, tuple[Resource, LiveObject]]:
    found = {}

    async def search(resource: Resource) -> None:
        bodies = await _marked(ctx, resource, "")
        if bodies is None and resource.namespaced:
            bodies = [body for each in namespaces for body in await _marked(ctx, resource, each) or ()]
        for body in bodies or ():
            body |= {"apiVersion": resource.api_version, "kind": resource.kind}
            found[ObjectId.of(body)] = resource, LiveObject(body)

    await for_each(ctx.cluster.discovery.preferred(), search)
    return found


async def _marked(ctx: Context, resource: Resource, namespace: str) -> list[Json] | None:
    """None where the kind cannot be listed."""
    selector = f"{marks.APP}={ctx.app.name},{marks.STATE_NAMESPACE}={ctx.state_namespace}"
    try:
        return await ctx.api.items(resource.path(namespace), {"labelSelector": selector})
    except ApiError as error:
        if error.transient and not kinds.is_custom((resource.group, resource.kind)):
            raise
        if error.transient:  # Someone else's broken operator must not keep every app from recovering.
            ctx.notice(f"{resource.kind} objects cannot be listed; any that Git has dropped stay: {error}")
        return None
