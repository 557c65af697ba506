"""The guards: which prunes wait for a person. Pure."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import has_argo_option
from gitsync.engine.digests import digest
from gitsync.engine.prune.claims import maker_of
from gitsync.engine.prune.dependents import Collateral
from gitsync.model.objects import ObjectId, dig
from gitsync.state.inventory import Entry, Origin
from gitsync.state.record import Hold

MIN_LARGE_DROP = 3
MAX_REASONS = 5
REBUILT = "the inventory was rebuilt, so these may not be this app's to delete"

# Kustomize's hash of a generated object's content, or a chart's checksum.
_CONTENT_HASH = re.compile(r"[-.](?:[2456789bcdfghkmt]{10}|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,})\Z")


@dataclass(frozen=True)
class Proposal:
    """A prune that has not been cleared yet."""

    objects: Collection[ObjectId]
    app_size: int  # before the commit
    empties_app: bool = False
    has_left_git: bool = False
    guarded: bool = True
    rebuilt: bool = False
    replaced: Collection[ObjectId] = ()  # generated objects that have a successor
    data_loss: Sequence[str] = ()  # the reasons, which `prune: always` overrules
    doubts: Sequence[str] = ()  # the reasons that no setting overrules
    blockers: Sequence[str] = ()


def with_successors(dropped: Iterable[ObjectId], added: Iterable[ObjectId]) -> set[ObjectId]:
    """The generated ConfigMaps and Secrets that only get another hash. Each successor stands for one."""

    def stems(keys: Iterable[ObjectId]) -> dict[ObjectId, ObjectId]:
        generated = (key for key in keys if key.type in (kinds.CONFIG_MAP, kinds.SECRET))
        matches = ((key, _CONTENT_HASH.search(key.name)) for key in generated)
        return {key._replace(name=key.name[: match.start()]): key for key, match in matches if match}

    successors = stems(added)
    return {key for stem, key in stems(dropped).items() if stem in successors}


def destroys_data(key: ObjectId, live: LiveObject) -> bool:
    if key.type == kinds.STATEFUL_SET:
        policy = dig(live.body(), "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
        return bool(policy == "Delete")
    return key.type in kinds.PRECIOUS


def data_loss(objects: Mapping[ObjectId, LiveObject], collateral: Collateral) -> list[str]:
    reasons = []
    for key, live in sorted(objects.items()):
        own = "destroys data that Git cannot bring back" if destroys_data(key, live) else ""
        if effects := ", and ".join(filter(None, [own, collateral.describe(key)])):
            reasons.append(f"deleting {key} {effects}")
    return reasons


def doubt_about(key: ObjectId, entry: Entry, live: LiveObject) -> str:
    """Why this object may not be gitsync's to delete."""
    if entry.origin is Origin.STRAY:
        return f"{key} has this app's labels, but is not an object that its inventory knew"
    body = live.body()
    if maker := maker_of(body, entry.origin):
        made = "did not make" if entry.origin is Origin.FOUND else "may not have made"
        return f"gitsync {made} {key}, and {maker} still owns fields in it"
    if has_argo_option(body, "Prune=confirm"):
        return f"{key} asks for confirmation (Prune=confirm)"
    return ""


def hold_for(
    proposal: Proposal, standing: Hold | None, held: Collection[ObjectId], reverted: bool, now: datetime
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
    name = digest([now.isoformat(), sorted(map(list, proposal.objects))])
    return Hold(id=name, reason=reason, since=now, sticky=sticky, blockers=blockers)


def _reason(proposal: Proposal) -> tuple[str, bool]:
    """All that a person should know before approving, and whether the hold is sticky."""
    if proposal.rebuilt:
        return REBUILT, True
    large = _large_drop(proposal)
    reasons = [*filter(None, [large]), *(proposal.data_loss if proposal.guarded else ()), *proposal.doubts]
    if proposal.blockers:
        apps = ", ".join(proposal.blockers[:MAX_REASONS])
        reasons.append(f"app {apps} does not render, and these may have moved there (mending it ends this)")
    if len(reasons) > MAX_REASONS:
        reasons[MAX_REASONS:] = [f"and {len(reasons) - MAX_REASONS} more"]
    return "; ".join(reasons), bool(large)


def _large_drop(proposal: Proposal) -> str:
    if proposal.empties_app:
        return "this commit empties the app" + (
            ", which Git no longer declares" if proposal.has_left_git else ""
        )
    count = len(proposal.objects) - len(proposal.replaced)
    size = max(count, proposal.app_size - len(proposal.replaced))
    if proposal.guarded and count >= MIN_LARGE_DROP and 2 * count > size:
        return f"this commit drops {count} of the app's {size} objects"
    return ""
