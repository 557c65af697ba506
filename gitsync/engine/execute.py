"""Carries out a plan, as far as it goes without waiting: Git's changes, then repairs, then the prune."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from gitsync.cluster.namespaces import create_namespace
from gitsync.engine.apply.batches import Batches, Blocked
from gitsync.engine.apply.stages import PROPAGATION, Stages
from gitsync.engine.assess.verdicts import judge, wanted_objects
from gitsync.engine.context import Context, Interrupted, internal_error
from gitsync.engine.decision import Decision, Deploy
from gitsync.engine.digests import storable
from gitsync.engine.journal import Journal
from gitsync.engine.plan.plan import Plan
from gitsync.engine.prune.delete import Pruner
from gitsync.engine.rollout import timed
from gitsync.engine.validate import stuck
from gitsync.engine.validate.step import Step
from gitsync.model.changes import Action, Change
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.hooks import Phase
from gitsync.model.objects import ObjectId
from gitsync.model.redact import masked
from gitsync.model.status import Verdict


@dataclass(frozen=True)
class Result:
    is_applied: bool = False  # all of the revision that was to be deployed is in the cluster
    is_touched: bool = False  # some of it may be
    is_unfinished: bool = False  # more is due at once
    waiting: Mapping[ObjectId, Verdict] = field(default_factory=dict)  # the deploy goes on when these end
    error: GitsyncError | None = None
    failure: ManifestError | None = None  # it becomes the error once the hooks for a failure have run
    done: frozenset[ObjectId] = frozenset()
    written: Counter[Action] = field(default_factory=Counter)
    pruned: tuple[ObjectId, ...] = ()
    reverted: tuple[Change, ...] = ()
    not_reverted: tuple[Change, ...] = ()
    refused_since: Mapping[ObjectId, datetime] = field(default_factory=dict)  # writes to try again
    prune_verdicts: Mapping[ObjectId, Verdict] = field(default_factory=dict)
    released: tuple[str, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)


async def execute(
    ctx: Context,
    decision: Decision,
    plan: Plan,
    journal: Journal,
    now: datetime,
) -> Result:
    """What goes wrong becomes the result's error."""
    pruner, seconds = Pruner(ctx, journal, plan.prune), dict[str, float]()
    stages = Stages(ctx, journal, pruner, plan.known.refused_since, now)
    result = Result(waiting=plan.waiting, error=plan.error)
    _note_unwritten(ctx, journal, plan)
    repairs: list[Step] = []
    try:
        if plan.new_namespace and (plan.steps or plan.hooks or plan.repairs.steps):
            await journal.claim()
            await create_namespace(journal.guarded(ctx.api), plan.new_namespace.name)
            journal.wrote(plan.new_namespace, Action.CREATE)
        if isinstance(decision, Deploy) and not (plan.error or plan.waiting):
            batches = Batches(ctx, journal, stages, decision, plan, now)
            with timed(seconds, "apply"):
                result = await _deploy(journal, batches, decision, plan)
        repairs = [
            each for each in plan.repairs.steps if each.needs_write and each.desired.id not in journal.sent
        ]
        result = replace(result, not_reverted=await _repair(journal, stages, repairs, now))
        if pruner.cleared and (result.is_applied or not isinstance(decision, Deploy)):
            with timed(seconds, "prune"):
                wanted = wanted_objects(journal.inventory)
                health = await judge(ctx, journal.inventory, wanted, plan.not_awaited, plan.restarts_due)
                await pruner.run(not health.unready, decision.rollout, now)
            left = [key for key, live in pruner.cleared.items() if not live.terminating]
            if left and decision.rollout and not (decision.rollout.options.wait or ctx.is_daemon):
                more = f" and {len(left) - 1} more" if left[1:] else ""
                ctx.notice(f"the prune of {left[0]}{more} is left to a later sync, once the app is ready")
    except GitsyncError as error:
        if not ctx.can_record(error):
            raise
        result = replace(result, error=error)
    except Exception as error:
        result = replace(result, error=internal_error(error))
    if isinstance(result.error, Interrupted):
        result = replace(result, error=None, is_unfinished=True)
    repaired = (each.change for each in repairs if each.desired.id in journal.done)
    touched = {each.desired.id for each in (*plan.steps, *plan.hooks) if each.needs_write}
    return replace(
        result,
        error=result.error and masked(result.error),
        done=frozenset(journal.done),
        is_touched=not touched.isdisjoint(journal.sent),
        written=journal.written,
        reverted=tuple(each for each in repaired if each and each.drift),
        pruned=tuple(journal.pruned),
        refused_since=stages.refused_since,
        prune_verdicts=pruner.verdicts,
        released=tuple(journal.released),
        seconds={name: took for name, took in seconds.items() if name == "prune" or touched},
    )


def _note_unwritten(ctx: Context, journal: Journal, plan: Plan) -> None:
    """Objects that the dry run found as they should be, or that may not be written."""
    for step in (each for each in (*plan.steps, *plan.repairs.steps) if not each.needs_write):
        if step.live and (ctx.is_marked(step.live) or not step.withheld):
            journal.applied(
                step, step.live.uid, storable(step.live.fingerprint, step.desired.sensitive, ctx.key)
            )
        else:
            journal.inventory.pop(step.desired.id, None)


async def _deploy(journal: Journal, batches: Batches, deploy: Deploy, plan: Plan) -> Result:
    steps, failure = [each for each in plan.steps if each.needs_write], deploy.rollout.failure
    journal.intend(steps)
    try:
        if not failure:
            try:
                await batches.advance(Phase.FOUNDATION, Phase.BEFORE, Phase.MAIN, Phase.AFTER)
            except ManifestError as error:
                failure = error
        if failure:
            with suppress(ManifestError):
                await batches.advance(Phase.ON_FAILURE)
            return Result(error=failure)
    except Blocked as blocked:
        return Result(waiting=blocked.by, failure=failure)
    finally:
        journal.withdraw(steps)
    # Those that were applied before are only Unknown. A new one means that the commit is not in whole.
    known = {(key.type, key.name) for key in journal.inventory} if deploy.desired.unavailable else set()
    if problems := [
        Problem(f"the API {key.group} does not answer", "Repair its APIService", str(manifest.origin), key)
        for key, manifest in deploy.desired.unavailable.items()
        if (key.type, key.name) not in known
    ]:
        return Result(error=ManifestError(problems))
    journal.hooks_done(deploy.desired)
    # What pods restart for may have been written after them.
    again = bool(journal.sent or plan.hooks) and any(each.reload for each in journal.inventory.values())
    return Result(is_applied=True, is_unfinished=again)


async def _repair(
    journal: Journal, stages: Stages, steps: Sequence[Step], now: datetime
) -> tuple[Change, ...]:
    """Returns the drift that could not be reverted."""
    journal.intend(steps)
    try:
        if steps:
            await journal.save()
        failed, curable = await stages.apply(steps)
    finally:
        journal.withdraw(steps)
    failed |= {key: each for key, each in curable.items() if now - stages.refused_since[key] > PROPAGATION}
    refused = (each for each in steps if each.change and each.desired.id in failed)
    left = (stuck.left_as_drift(each, failed[each.desired.id][0]).change for each in refused)
    return tuple(filter(None, left))
