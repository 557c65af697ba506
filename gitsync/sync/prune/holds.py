"""The guards: which prunes wait for a person. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from gitsync.cluster.live import LiveObject
from gitsync.model.objects import ObjectId, dig
from gitsync.state.record import Hold
from gitsync.sync import kinds
from gitsync.sync.digests import digest

MAX_UNGUARDED = 5
REBUILT = "the inventory was rebuilt, so these may not be this app's to delete"


@dataclass(frozen=True)
class Proposal:
    """A prune that has not been cleared yet."""

    objects: Collection[ObjectId]
    app_size: int  # before the commit
    empties_app: bool = False
    guarded: bool = True
    rebuilt: bool = False
    destroys_data: Collection[ObjectId] = ()
    asks_to_confirm: Collection[ObjectId] = ()
    blockers: Sequence[str] = ()


def destroys_data(key: ObjectId, live: LiveObject) -> bool:
    if key.type == kinds.STATEFUL_SET:
        policy = dig(live.body(), "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
        return bool(policy == "Delete")
    return key.type in kinds.PRECIOUS


def hold_for(
    proposal: Proposal, standing: Hold | None, held: Collection[ObjectId], reverted: bool
) -> Hold | None:
    """`held` is what the standing hold covers; `reverted` says that Git has brought some of it back."""
    if not proposal.objects:
        return None
    still_stands = standing and standing.sticky and not set(held).isdisjoint(proposal.objects)
    reason, sticky = _reason(proposal)
    undiluted = proposal.guarded and not (sticky or reverted)
    if standing and still_stands and (standing.reason == REBUILT or undiluted):
        reason, sticky = standing.reason, True
    if not reason:
        return None
    blockers = tuple(proposal.blockers)
    if standing and set(held) == set(proposal.objects):
        return standing.but(reason=reason, sticky=sticky, blockers=blockers)
    since = datetime.now(UTC)
    name = digest([since.isoformat(), sorted(map(list, proposal.objects))])
    return Hold(id=name, reason=reason, since=since, sticky=sticky, blockers=blockers)


def _reason(proposal: Proposal) -> tuple[str, bool]:
    count = len(proposal.objects)
    if proposal.rebuilt:
        return REBUILT, True
    if proposal.empties_app:
        return "this commit empties the app", True
    if proposal.guarded and count > MAX_UNGUARDED and 2 * count > proposal.app_size:
        return f"this commit drops {count} of the app's {max(count, proposal.app_size)} objects", True
    if proposal.guarded and proposal.destroys_data:
        return f"deleting {min(proposal.destroys_data)} destroys data that Git cannot bring back", False
    if proposal.asks_to_confirm:
        return f"{min(proposal.asks_to_confirm)} asks for confirmation (Prune=confirm)", False
    if proposal.blockers:
        apps = ", ".join(proposal.blockers[:5])
        return f"app {apps} does not render, and these may have moved there (mending it ends this)", False
    return "", False
