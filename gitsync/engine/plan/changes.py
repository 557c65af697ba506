"""Finds the objects that may need a write, from digests and the informers, with no request for any one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gitsync.cluster.live import LiveObject
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired, DesiredApp
from gitsync.engine.digests import storable
from gitsync.engine.plan.autoscalers import mark_autoscaled
from gitsync.engine.plan.candidates import Candidate, Cause, cause_for
from gitsync.engine.plan.generated import with_generated_values
from gitsync.engine.plan.kept_fields import with_live_values
from gitsync.engine.plan.reload import Reloads
from gitsync.engine.plan.takeover import plan_takeover
from gitsync.engine.policies import Policy, wish_for
from gitsync.engine.rollout import Rollout
from gitsync.model.changes import Action, Change
from gitsync.model.objects import ObjectId
from gitsync.state.inventory import Inventory
from gitsync.state.key import differs
from gitsync.state.record import Record


@dataclass(frozen=True)
class Applied:
    """The revisions that an app's objects may be at. After a sync that stopped half way there are several."""

    revisions: Sequence[DesiredApp] = ()
    is_complete: bool = False  # no other is on its way
    current: DesiredApp | None = None  # the one whose lookups have just been checked

    def is_made_from_itself(self, desired: Desired) -> bool:
        """By an earlier render, which has looked it up and cannot have seen a later edit."""
        earlier = (each for each in self.revisions if each is not self.current)
        own = self.current.objects.get(desired.id) if self.current else None
        is_current = own is not None and own.manifest is desired.manifest
        return not is_current and any(desired.id[1:] in each.looked_up for each in earlier)

    def objects(self, record: Record) -> Mapping[ObjectId, Desired]:
        """Each as it was last applied."""
        found = {}
        for revision in self.revisions:
            is_whole = revision.digest == record.status.applied_render
            for key, each in revision.objects.items():
                entry = record.inventory.get(key)
                is_applied = is_whole or (
                    entry
                    and each.digest
                    and entry.manifest_digest == each.digest
                    and not differs(entry.recipes, each.recipes)
                )
                if is_applied and not (entry and entry.prune):
                    found[key] = each
            if is_whole:
                break
        return found


@dataclass(frozen=True)
class Changes:
    objects: Mapping[ObjectId, Desired]  # with what the cluster adds to them
    candidates: Sequence[Candidate]
    restarts_due: Mapping[ObjectId, ObjectId]


async def find_candidates(
    ctx: Context,
    objects: Mapping[ObjectId, Desired],
    inventory: Inventory,
    installed: bool,
    rollout: Rollout | None = None,
    only: Collection[ObjectId] | None = None,
) -> Changes:
    objects = await with_generated_values(ctx, objects, inventory, rollout, remember=only is None)
    objects = {**objects, **await mark_autoscaled(ctx, objects, inventory)}
    reloads = Reloads(ctx, objects, inventory, installed)
    objects |= await reloads.stamped()
    for notice in reloads.notices if rollout else ():
        ctx.notice(notice)
    candidates = []
    for key, desired in objects.items():
        if desired.hook or (only is not None and key not in only):
            continue
        entry, live = inventory.get(key), ctx.live.get(desired.resource, key)
        cause = cause_for(desired, entry, live, ctx.key)
        if rollout and entry and cause is not Cause.GIT and rollout.runs_again(key, entry, live is not None):
            cause = Cause.RERUN
        elif cause is None and desired.note:  # It shares a value that is drawn anew.
            cause = Cause.CONTEXT if rollout and rollout.options.regenerate else Cause.CLUSTER
        elif cause is None and live and live.managers and _has_additions_by_hand(ctx, desired, live):
            cause = Cause.CLUSTER
        is_unseen = cause is Cause.CLUSTER and (
            ctx.app.drift == "ignore" or ctx.live.refusal(desired.resource, key)
        )
        if cause and not is_unseen:
            candidates.append(Candidate(desired, entry, live, cause))
    return Changes(objects, candidates, reloads.restarts_due)


def _has_additions_by_hand(ctx: Context, desired: Desired, live: LiveObject) -> bool:
    if not any(map(ctx.is_hand, live.managers)):
        return False
    current = live.body()
    body, kept = with_live_values(desired, current)
    merges = wish_for(desired.body, current).policy is Policy.MERGE
    return not merges and bool(plan_takeover(body, current, ctx.is_hand, kept).removed)


def beyond_repair(ctx: Context, inventory: Inventory, at_hand: Collection[ObjectId]) -> Iterator[Change]:
    """Drift of objects whose manifests are not to be had. The inventory alone shows it."""
    note = "It cannot be put back, as the commit that it came from cannot be fetched or rendered"
    for key, entry in inventory.items() if ctx.app.drift != "ignore" else ():
        if key in at_hand or not entry.digest or entry.hook or entry.run or entry.prune:
            continue
        if (resource := ctx.resource_of(key, entry)) is None or ctx.live.refusal(resource, key):
            continue
        if (live := ctx.live.get(resource, key)) is None:
            yield Change(key, Action.CREATE, drift=True, note=note)
        elif differs(entry.fingerprint, storable(live.fingerprint, ":" in entry.fingerprint, ctx.key)):
            yield Change(key, Action.UPDATE, drift=True, note=note)
