"""Makes a lost or damaged inventory anew, from our marks."""

from collections.abc import Collection

from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.health.assess import needs_hints
from gitsync.model import marks
from gitsync.model.hooks import hook_of
from gitsync.model.objects import Json, ObjectId
from gitsync.state.inventory import Entry
from gitsync.sync.annotations import opt_out
from gitsync.sync.concurrently import for_each
from gitsync.sync.desired import Desired
from gitsync.sync.prepare import trust
from gitsync.sync.round import Round


async def rebuild_if_lost(round: Round, objects: Collection[Desired]) -> None:
    ledger = round.ledger
    has_synced = ledger.inventory or ledger.status.applied_revision
    if not ledger.damaged and (has_synced or not _any_is_marked(round)):
        return
    namespaces = {round.target.namespace, *(each.id.namespace for each in objects)} - {""}

    async def scan(resource: Resource) -> None:
        found = await _marked(round, resource, "")
        if found is None and resource.namespaced:
            found = [body for each in namespaces for body in await _marked(round, resource, each) or ()]
        for body in found or ():
            key = ObjectId.of(body | {"apiVersion": resource.api_version, "kind": resource.kind})
            live = LiveObject(body)
            if live.applied_by_us and not trust.out_of_bounds(round.app, round.target.namespace, key):
                hook = hook_of(body) is not None
                ledger.inventory[key] = Entry(resource.version, resource.plural, live.uid, hook=hook)

    await for_each(round.cluster.discovery.preferred(), scan)
    ledger.damaged, round.rebuilt = False, True
    ledger.status = ledger.status.but(installed=True, applied_render="", hold=None)
    round.notice(f"its inventory was lost, and is rebuilt from {len(ledger.inventory)} marked objects")
    await round.open_live()


def _any_is_marked(round: Round) -> bool:
    """What an uninstall has kept is no sign of a loss."""
    ours = filter(round.is_marked, round.live.all())
    return any(live.applied_by_us and not opt_out(live.body(), uninstalling=True) for live in ours)


async def _marked(round: Round, resource: Resource, namespace: str) -> list[Json] | None:
    """None where the kind cannot be listed."""
    selector = f"{marks.APP}={round.app.name},{marks.STATE_NAMESPACE}={round.engine.store.namespace}"
    try:
        return await round.api.items(resource.path(namespace), {"labelSelector": selector})
    except ApiError as error:
        if error.transient and not needs_hints(resource.group, resource.kind):
            raise
        if error.transient:  # Someone else's broken operator must not keep every app from recovering.
            round.notice(f"{resource.kind} objects cannot be listed; any that Git has dropped stay: {error}")
        return None
