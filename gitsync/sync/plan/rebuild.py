"""Finds the objects that have an app's marks and that its inventory lacks, as after a loss or a restore."""

from collections.abc import Collection, Iterator

from gitsync.cluster import managed_fields
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.health.assess import needs_hints
from gitsync.model import marks
from gitsync.model.hooks import hook_of
from gitsync.model.objects import Json, ObjectId
from gitsync.state.inventory import Entry, Origin
from gitsync.sync.concurrently import for_each
from gitsync.sync.desired import DesiredApp
from gitsync.sync.prune.claims import is_left_alone
from gitsync.sync.prune.containers import CONTAINERS
from gitsync.sync.round import Round


def is_in_doubt(round: Round, desired: DesiredApp) -> bool:
    """Whether the inventory may lack objects. It costs no request."""
    ledger = round.ledger
    if ledger.damaged or ledger.restored:
        return True
    for key, live in _ours(round):
        entry = ledger.inventory.get(key)
        if entry and entry.uid not in ("", live.uid):
            return True
        if entry is None and live.applied_by_us and _is_stray(round, desired, key, live):
            return True
    return False


async def complete_inventory(round: Round, desired: DesiredApp) -> None:
    ledger = round.ledger
    is_new = not (ledger.inventory or ledger.status.applied_revision)
    if not (
        is_in_doubt(round, desired)
        or (is_new and await round.cluster.has_marks_of(round.app.name, round.target.namespace))
    ):
        return
    found = await _scan(round, {round.target.namespace, *(key.namespace for key in desired.objects)} - {""})
    # A backup tool owns the fields of what it has restored. A controller that copies labels restores nothing.
    restorers = {
        manager
        for key, (_, live) in found.items()
        if key in desired.objects or (ledger.restored and key in ledger.inventory)
        for manager in managed_fields.owners_of_label(live.body(), marks.APP)
    }
    round.rebuilt = ledger.damaged or (
        is_new
        and any(
            _is_stray(round, desired, key, live)
            for key, (_, live) in found.items()
            if live.applied_by_us or key in desired.objects
        )
    )
    ledger.restored = False
    for key, (resource, live) in found.items():
        body = live.body()
        is_ours = live.applied_by_us or restorers & managed_fields.owners_of_label(body, marks.APP)
        entry = ledger.inventory.get(key)
        is_known = entry is not None and (entry.uid in ("", live.uid) or key in desired.objects)
        if is_ours and not is_known and _is_stray(round, desired, key, live, round.rebuilt):
            origin = Origin.UNKNOWN if round.rebuilt or key in desired.objects else Origin.STRAY
            ledger.inventory[key] = Entry(
                resource.version, resource.plural, live.uid, hook=hook_of(body) is not None, origin=origin
            )
    if round.rebuilt:
        ledger.damaged = False
        ledger.status = ledger.status.but(installed=True, applied_render="", hold=None)
        round.notice(f"its inventory was lost, and is rebuilt from {len(ledger.inventory)} marked objects")
    await round.open_live()


def _ours(round: Round) -> Iterator[tuple[ObjectId, LiveObject]]:
    return ((key, live) for key, live in round.live.all() if round.is_marked(live))


def _is_stray(
    round: Round, desired: DesiredApp, key: ObjectId, live: LiveObject, rebuilding: bool = False
) -> bool:
    """What gitsync has let go on purpose keeps its marks."""
    if round.bounds.refusal(key) or live.terminating or live.uid in round.ledger.status.released:
        return False
    if key in desired.objects:
        return rebuilding or not is_left_alone(live.body())
    return not (
        (key.type in CONTAINERS and not rebuilding) or desired.skips(key) or is_left_alone(live.body())
    )


async def _scan(round: Round, namespaces: Collection[str]) -> dict[ObjectId, tuple[Resource, LiveObject]]:
    """A request for each kind."""
    found = {}

    async def scan(resource: Resource) -> None:
        bodies = await _marked(round, resource, "")
        if bodies is None and resource.namespaced:
            bodies = [body for each in namespaces for body in await _marked(round, resource, each) or ()]
        for body in bodies or ():
            body |= {"apiVersion": resource.api_version, "kind": resource.kind}
            found[ObjectId.of(body)] = resource, LiveObject(body)

    await for_each(round.cluster.discovery.preferred(), scan)
    return found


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
