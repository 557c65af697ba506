"""The health of a whole app, from reads that are known to be current."""

import time
from dataclasses import replace
from datetime import datetime

from gitsync.engine.assess.pod_causes import with_events
from gitsync.engine.assess.verdicts import Assessment, judge, wanted_objects
from gitsync.engine.context import Context
from gitsync.engine.journal import Journal
from gitsync.engine.plan.plan import Plan
from gitsync.engine.rollout import Rollout
from gitsync.model.errors import ClusterUnreachable, GitsyncError
from gitsync.model.redact import mask
from gitsync.model.status import Health, Verdict

DISCOVERY_SECONDS = 30


async def assess_app(
    ctx: Context, journal: Journal, plan: Plan, rollout: Rollout | None, now: datetime
) -> Assessment:
    """The Jobs and hooks that have ended go into the journal."""
    try:
        if ctx.unusable:
            raise ctx.unusable
        health = await _assess(ctx, journal, plan, rollout, now) if journal.inventory else Assessment()
    except GitsyncError as error:
        if not ctx.can_record(error):
            raise
        cause = (
            "Its cluster cannot be reached"
            if ctx.unusable or isinstance(error, ClusterUnreachable)
            else mask(f"It cannot be read: {error}")
        )
        return Assessment(dict.fromkeys(wanted_objects(journal.inventory), Verdict(Health.UNKNOWN, cause)))
    journal.ended(health.runs)
    return health


async def _assess(
    ctx: Context, journal: Journal, plan: Plan, rollout: Rollout | None, now: datetime
) -> Assessment:
    inventory, started = journal.inventory, time.monotonic()
    await ctx.cluster.discovery.refresh(max_age=DISCOVERY_SECONDS)
    await ctx.observe(inventory)
    hooks = (key for key, each in inventory.items() if each.hook and each.run and not each.prune)
    health = await judge(
        ctx, inventory, [*wanted_objects(inventory), *hooks], plan.not_awaited, plan.restarts_due
    )
    if rollout and health.unready and rollout.options.wait and now >= rollout.deadline:
        return replace(
            health, verdicts={**health.verdicts, **await with_events(ctx, inventory, health.unready)}
        )
    if rollout and ctx.is_daemon and not health.unready:
        # A watch may have died in silence, and a new revision is about to be called healthy.
        began = started - (now - rollout.resumed).total_seconds()
        return replace(health, is_current=await ctx.live.confirm(began))
    return health
