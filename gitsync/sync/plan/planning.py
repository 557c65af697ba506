"""Gathers what the plan needs from the cluster, and makes it."""

from collections.abc import Mapping

from gitsync.cluster.live import LiveObject
from gitsync.model.objects import ObjectId
from gitsync.sync.desired import Desired
from gitsync.sync.plan.autoscalers import mark_autoscaled
from gitsync.sync.plan.candidates import Candidate, Cause, Plan, make_plan
from gitsync.sync.plan.kept_fields import with_live_values
from gitsync.sync.plan.reload import Reloads
from gitsync.sync.plan.takeover import plan_takeover
from gitsync.sync.policies import Policy, wish_for
from gitsync.sync.round import Round


async def plan(round: Round, objects: Mapping[ObjectId, Desired]) -> Plan:
    objects = {**objects, **await mark_autoscaled(round, objects)}
    objects |= await Reloads(round, objects).stamped()

    def edited_by_hand(desired: Desired, live: LiveObject) -> bool:
        if not any(map(round.is_hand, live.managers)):
            return False
        current = live.body()
        if wish_for(desired.body, current).policy is Policy.MERGE:
            return False
        body, kept = with_live_values(desired, current)
        return bool(plan_takeover(body, current, round.is_hand, kept).removed)

    def is_worth_checking(candidate: Candidate) -> bool:
        desired = candidate.desired
        unseen = round.live.refusal(desired.resource, desired.id)
        return candidate.cause is not Cause.CLUSTER or not (unseen or round.app.drift == "ignore")

    found = make_plan(
        objects.values(),
        round.ledger.inventory,
        lambda desired: round.live.get(desired.resource, desired.id),
        edited_by_hand,
        round.key,
        round.options.rerun,
    )
    found.unchanged += (each.desired.id for each in found.candidates if not is_worth_checking(each))
    found.candidates = list(filter(is_worth_checking, found.candidates))
    return found
