"""Helm's and Argo CD's hooks: running each once, and clearing them away."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from gitsync.cluster import writes
from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.apply.write import cleans_itself_up
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.journal import Journal
from gitsync.engine.prune.claims import kept_by
from gitsync.engine.prune.dependents import find_collateral
from gitsync.engine.rollout import Rollout
from gitsync.engine.validate.step import Step
from gitsync.model.hooks import Phase
from gitsync.state.inventory import Entry, Origin, Run


async def start_of(
    ctx: Context, checked: Step, entry: Entry | None, rollout: Rollout, phase: Phase
) -> Step | None:
    """The step that runs the hook; None if it has run, or is running, for this revision and phase."""
    render = rollout.revision.render
    desired = replace(checked.desired, run_key=f"{render}/{phase.value}")
    run, live = _run_in(entry, render, phase) if entry else None, ctx.live.get(desired.resource, desired.id)
    if entry and run:
        never_arrived = run.outcome == "started" and not entry.uid and not (live and desired.is_replaced)
        again = rollout.runs_again(desired.id, entry, live is not None)
        if not again and (not never_arrived or cleans_itself_up(desired)):
            return None
    if ctx.live.is_served(desired.resource):
        live = await ctx.live.fetch(desired.resource, desired.id)
    return replace(checked, desired=desired, entry=entry, live=live)


def _run_in(entry: Entry, render: str, phase: Phase) -> Run | None:
    """A hook of two phases that has reached the later one has passed the earlier."""
    ran_for, _, ran_in = (entry.run.key if entry.run else "").partition("/")
    if entry.run is None or ran_for != render or int(ran_in) < phase:
        return None
    return entry.run if int(ran_in) == phase else entry.run._replace(outcome="succeeded")


def is_past(entry: Entry | None, render: str, phase: Phase) -> bool:
    run = _run_in(entry, render, phase) if entry else None
    return run is not None and run.outcome == "succeeded"


async def clear_away(
    ctx: Context, journal: Journal, hooks: Iterable[Desired], phase: Phase, outcome: str
) -> None:
    """Deletes the hooks that ended so in this phase, if their policy asks. One that stays does no harm."""
    for desired in hooks:
        assert desired.hook
        entry, live = journal.inventory.get(desired.id), ctx.live.get(desired.resource, desired.id)
        if not (entry and entry.run and live and ctx.owns(entry, live)) or live.terminating:
            continue
        asked = f"hook{outcome}" in desired.hook.delete_when and desired.id.type not in kinds.PRECIOUS
        ended_so = entry.run.outcome == outcome and entry.run.key.endswith(f"/{phase.value}")
        if not (asked and ended_so) or entry.origin is Origin.FOUND or kept_by(live.body()):
            continue
        if not (await find_collateral(ctx.api, ctx.cluster.discovery, {desired.id: live})).data:
            await journal.save()  # Its result must outlive it.
            with suppress(ApiError):
                await writes.delete(journal.guarded(ctx.api), desired.resource, desired.id, live.uid)
                ctx.live.forget(desired.resource, desired.id)
