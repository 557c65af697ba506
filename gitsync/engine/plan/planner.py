"""Makes a plan, by reads and dry runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from gitsync.engine import kinds
from gitsync.engine.annotations import is_set
from gitsync.engine.context import Context, internal_error
from gitsync.engine.decision import Decision, Deploy, Repair, Wait
from gitsync.engine.desired import Desired, DesiredApp
from gitsync.engine.ownership import Ownership
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.engine.plan.changes import Applied, beyond_repair, find_candidates
from gitsync.engine.plan.drift import triage
from gitsync.engine.plan.plan import Known, Plan
from gitsync.engine.plan.rebuild import Found, complete_inventory
from gitsync.engine.prune.candidates import Prune, plan_prune
from gitsync.engine.rollout import timed
from gitsync.engine.validate import stuck
from gitsync.engine.validate.dry_run import Validation, validate_all
from gitsync.engine.validate.report import report
from gitsync.engine.validate.step import Step, step_for
from gitsync.model import marks
from gitsync.model.changes import Action
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.state.key import differs
from gitsync.state.record import Record

DISCOVERY_SECONDS = 30


async def make_plan(
    ctx: Context,
    ownership: Ownership,
    decision: Decision,
    record: Record,
    applied: Applied,
    known: Known,
    now: datetime,
) -> Plan:
    """What is wrong becomes the plan's error, and then it writes nothing."""
    planner = _Planner(ctx, ownership, record, applied, known, now)
    try:
        return await (planner.deploy(decision) if isinstance(decision, Deploy) else planner.repair(decision))
    except GitsyncError as error:
        if not ctx.can_record(error):
            raise
        return Plan.empty(record, known, error)
    except Exception as error:
        return Plan.empty(record, known, internal_error(error))


@dataclass(frozen=True)
class _Planner:
    ctx: Context
    ownership: Ownership
    record: Record
    applied: Applied
    known: Known
    now: datetime

    async def deploy(self, decision: Deploy) -> Plan:
        ctx, record, known, desired = self.ctx, self.record, self.known, decision.desired
        seconds: dict[str, float] = {}
        for notice in desired.notices:
            ctx.notice(notice)
        with timed(seconds, "plan"):
            await ctx.observe(record.inventory, desired.objects.values())
            found, prune = await self._prune(decision, desired, decision.rollout.revision.commit.revision)
            installed = record.status.installed or found.rebuilt
            changes = await find_candidates(
                ctx, desired.objects, prune.inventory, installed, decision.rollout
            )
        with timed(seconds, "check"):
            checked = await validate_all(
                ctx, self.ownership, changes.candidates, prune.live, known.checked, self.now
            )
            # Taking over objects that exist is an upgrade.
            adopted = (each.desired.id for each in checked.steps if each.live)
            installed |= not record.inventory and not all(map(_may_predate_an_install, adopted))
            hooks_due = self._are_hooks_due(decision, found, prune, checked.steps)
            hooks = [
                Candidate(each, prune.inventory.get(key), None, Cause.GIT)
                for key, each in changes.objects.items()
                if hooks_due and each.hook and each.hook.phases(installing=not installed)
            ]
            if hooks:
                earlier, candidates = {**known.checked, **checked.checked}, [*changes.candidates, *hooks]
                checked = await validate_all(ctx, self.ownership, candidates, prune.live, earlier, self.now)
        if checked.problems:
            failed = Plan.empty(record, known, report(checked.problems))
            return replace(failed, contested=checked.contested, seconds=seconds)
        if checked.waiting:
            return replace(
                Plan.empty(record, replace(known, checked=checked.checked)), waiting=checked.waiting
            )

        steps = [each for each in checked.steps if not each.desired.hook]
        drifted = [each for each in steps if each.cause is Cause.CLUSTER or each.stuck]
        changed = [each for each in steps if not (each.cause is Cause.CLUSTER or each.stuck)]
        if hooks:  # The last of them may be what makes an injector usable.
            changed = [
                each for each in changed if not (each.cause is Cause.CONTEXT and each.desired.restart_on)
            ]
        # While its change waits for a hook or a wave, an object is kept at its old version.
        may_wait = hooks or any(each.wave or each.depends_on for each in desired.objects.values())
        behind = await self._old_versions({each.desired.id for each in changed if may_wait and each.entry})
        repairs = triage(
            [*drifted, *behind.steps],
            ctx.app.drift == "revert",
            False,
            ctx.is_hand,
            known.rivalries,
            self.now,
        )
        left = (
            change for each in changed for change in (each.unmet, None if each.needs_write else each.change)
        )
        # A new workload may be the replacement of one that goes, which then serves until it is ready.
        replaces = any(each.desired.id.type in kinds.WORKLOADS and each.entry is None for each in steps)
        return Plan(
            found,
            prune.once_ready(ctx.app.prune_after_ready, replaces),
            Known(
                checked.checked,
                behind.checked,
                repairs.rivalries,
                found.searched or known.searched,
                known.refused_since,
            ),
            tuple(changed),
            tuple(each for each in checked.steps if each.desired.hook),
            replace(repairs, pending=(*filter(None, left), *repairs.pending)),
            checked.new_namespace,
            sum(not each.hook for each in desired.objects.values())
            - sum(each.change is not None for each in steps),
            installed,
            hooks_due,
            changes.restarts_due,
            _not_awaited(desired.objects),
            seconds=seconds,
        )

    async def repair(self, decision: Decision) -> Plan:
        ctx, record, known, status = self.ctx, self.record, self.known, self.record.status
        plan, objects = Plan.empty(record, known), self.applied.objects(record)
        if record.damaged or not (record.inventory or objects):
            return plan  # Entries made now would pass for the whole inventory.
        await ctx.cluster.discovery.refresh(max_age=DISCOVERY_SECONDS)
        await ctx.observe(record.inventory, objects.values())
        if isinstance(decision, Repair) and decision.desired and status.applied_revision:
            found, prune = await self._prune(decision, decision.desired, status.applied_revision)
            plan = replace(plan, found=found, prune=prune)
        changes = await find_candidates(ctx, objects, plan.prune.inventory, status.installed)
        checked = await validate_all(ctx, self.ownership, changes.candidates, {}, known.checked, self.now)
        refusals = {each.object: each for each in reversed(checked.problems)}
        steps = [each for each in checked.steps if each.desired.id not in refusals] + [
            stuck.left_as_drift(step_for(each, each.live, Action.UPDATE), refusals[each.desired.id])
            for each in changes.candidates
            if each.desired.id in refusals
        ]
        steps = [self._unless_looked_up(each) for each in steps]
        hands_off = isinstance(decision, Wait) and decision.hands_off
        repairs = triage(steps, ctx.app.drift == "revert", hands_off, ctx.is_hand, known.rivalries, self.now)
        lost = beyond_repair(ctx, record.inventory, objects) if self.applied.is_complete else ()
        return replace(
            plan,
            known=Known(
                checked.checked,
                {},
                repairs.rivalries,
                plan.found.searched or known.searched,
                known.refused_since,
            ),
            repairs=replace(repairs, pending=(*repairs.pending, *lost)),
            new_namespace=checked.new_namespace,
            restarts_due=changes.restarts_due,
            not_awaited=_not_awaited(objects),
        )

    async def _prune(
        self, decision: Deploy | Repair, desired: DesiredApp, revision: str
    ) -> tuple[Found, Prune]:
        ctx, record = self.ctx, self.record
        found = await complete_inventory(ctx, self.ownership, record, desired, self.known.searched)
        if desired.emptiness and not found.inventory:  # With one, this is a prune like any other.
            if not record.status.applied_revision:
                raise ManifestError([desired.emptiness])
            ctx.notice(desired.emptiness.cause)
        return found, await plan_prune(
            ctx, self.ownership, record, found, desired, revision, decision.consent, self.now
        )

    async def _old_versions(self, keys: Collection[ObjectId]) -> Validation:
        ctx, record = self.ctx, self.record
        candidates: Sequence[Candidate] = ()
        if keys and (objects := self.applied.objects(record)):
            changes = await find_candidates(
                ctx, objects, record.inventory, record.status.installed, only=keys
            )
            candidates = [each for each in changes.candidates if each.cause is Cause.CLUSTER]
        old = await validate_all(ctx, self.ownership, candidates, {}, self.known.checked_repairs, self.now)
        return replace(old, steps=tuple(each for each in old.steps if not self._may_undo_a_rotation(each)))

    def _may_undo_a_rotation(self, step: Step) -> bool:
        return bool(step.live and step.change) and self.applied.is_made_from_itself(step.desired)

    def _unless_looked_up(self, step: Step) -> Step:
        if not self._may_undo_a_rotation(step):
            return step
        cause = "the chart looks it up, so the edit may be a new password"
        return stuck.left_as_drift(step, Problem(cause))

    def _are_hooks_due(self, decision: Deploy, found: Found, prune: Prune, steps: Sequence[Step]) -> bool:
        """Only a real change from Git makes them due, and they stay due until they have all run."""
        hooks = [each for each in decision.desired.objects.values() if each.hook]
        entries = ((each, found.inventory.get(each.id)) for each in hooks)
        changed = [
            each
            for each, entry in entries
            if entry is None
            or differs(entry.digest, each.applied_digest)
            or differs(entry.recipes, each.recipes)
        ]
        if decision.rollout.options.rollback:
            for each in changed:
                if not each.is_replaced and each.id in found.inventory:
                    self.ctx.notice(f"{each.id} is a hook, so it is not rolled back. Revert it in Git")
            return False
        return bool(hooks) and (
            self.record.status.hooks_due
            or any(map(_changes_from_git, steps))
            or (not found.rebuilt and (prune.is_news or bool(changed)))
        )


def _changes_from_git(step: Step) -> bool:
    if not (step.change and step.needs_write and step.cause is Cause.GIT):
        return False
    only_changes_apps = step.entry is None and step.live and step.live.app and not step.change.fields
    return not (only_changes_apps and step.action is Action.UPDATE)


def _may_predate_an_install(key: ObjectId) -> bool:
    comes_with_namespace = key.type == kinds.SERVICE_ACCOUNT and key.name == "default"
    return comes_with_namespace or key.type in (kinds.NAMESPACE, kinds.CRD)


def _not_awaited(objects: Mapping[ObjectId, Desired]) -> frozenset[ObjectId]:
    """Jobs, which may be gone when they are judged, and hooks. The others say so themselves."""
    runs = (each for key, each in objects.items() if each.hook or key.type == kinds.JOB)
    return frozenset(each.id for each in runs if is_set(each.body, marks.WAIT, "false"))
