"""Asks the engine for plans: the one to carry out or to print, and that of a commit that waits."""

from dataclasses import dataclass, replace

from gitsync.controller.decide import start_rollout
from gitsync.controller.memory import Memory
from gitsync.controller.situation import Goal, KeptOut, Situation
from gitsync.engine.context import Context
from gitsync.engine.decision import Decision, Deploy, Fail, Wait
from gitsync.engine.desired import DesiredApp
from gitsync.engine.ownership import Ownership
from gitsync.engine.plan.changes import Applied
from gitsync.engine.plan.plan import Known, Plan
from gitsync.engine.plan.planner import make_plan
from gitsync.engine.rollout import Revision
from gitsync.model.changes import Action, Preview
from gitsync.model.clock import now
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.redact import mask
from gitsync.state.encoding import fit_waiting
from gitsync.state.record import Waiting

_DELETING = (Action.PRUNE, Action.RECREATE)


@dataclass(frozen=True)
class Planning:
    ctx: Context
    ownership: Ownership
    situation: Situation
    memory: Memory

    async def plan(self, decision: Decision, applied: Applied) -> Plan:
        situation, known = self.situation, self.memory.known
        if self.ctx.unusable or (situation.command and isinstance(decision, Fail | Wait)):
            return Plan.empty(situation.record, known)
        if isinstance(decision, Deploy) and not decision.rollout.continues(situation.rollout):
            known = Known(rivalries=known.rivalries, searched=known.searched)
        ctx = self._as_if_adopted() if situation.command and situation.command.preview else self.ctx
        return await make_plan(ctx, self.ownership, decision, situation.record, applied, known, now())

    def preview(self, plan: Plan) -> Preview:
        goal = self.situation.goal
        if tool := self.situation.family.trial:
            self.ctx.notice(f"{tool} still manages it. This is what a handover would change")
        for key in goal.desired.unavailable if goal.desired else ():
            self.ctx.notice(f"{key} cannot be compared: the API {key.group} does not answer")
        if plan.error or plan.waiting:
            raise plan.error or ManifestError(
                [Problem(each.message, object=key) for key, each in plan.waiting.items()]
            )
        hold = plan.prune.hold.reason if plan.prune.hold else ""
        return Preview(
            self.ctx.app.name, goal.revision.commit.revision, tuple(plan.changes()), plan.unchanged, hold
        )

    async def waiting(self, kept_out: KeptOut | None) -> Waiting | None:
        """What a commit will do once it is let in, and whether it will fail."""
        situation, memory, status = self.situation, self.memory, self.situation.record.status
        desired = kept_out and kept_out.desired
        if kept_out is None or situation.command or (desired and desired.digest == status.applied_render):
            memory.waiting = None
            return None
        if not (desired or kept_out.error):
            return status.waiting
        error = mask(str(kept_out.error)) if kept_out.error and kept_out.is_lasting else ""
        waiting = Waiting(
            commit=kept_out.commit,
            render=desired.digest if desired else "",
            because=kept_out.because,
            error=error,
        )
        if desired and kept_out.is_lasting and not self.ctx.unusable:
            inputs = desired.digest, status.applied_render, status.pending
            if memory.waiting is None or memory.waiting[0] != inputs:
                memory.waiting = inputs, await self._planned(waiting, desired)
            waiting = memory.waiting[1].but(commit=waiting.commit, because=waiting.because)
        # Else each unrelated commit would rewrite the record. A stage's approval names the newest.
        earlier = status.waiting
        is_same = (
            earlier
            and (earlier.render, earlier.error) == (waiting.render, waiting.error)
            and not situation.app.is_placed
        )
        return waiting.but(commit=earlier.commit) if earlier and is_same else waiting

    async def _planned(self, waiting: Waiting, desired: DesiredApp) -> Waiting:
        goal = Goal(Revision(waiting.commit, desired.digest), desired)
        deploy = Deploy(start_rollout(replace(self.situation, goal=goal), now()), desired)
        ctx = replace(self._as_if_adopted(), notice=lambda _: None)
        plan = await make_plan(ctx, self.ownership, deploy, self.situation.record, Applied(), Known(), now())
        changes = sorted(
            (each for each in plan.changes() if not each.drift), key=lambda each: each.action not in _DELETING
        )
        return fit_waiting(waiting.but(changes=tuple(changes), error=mask(str(plan.error or ""))))

    def _as_if_adopted(self) -> Context:
        ctx = self.ctx
        return (
            replace(ctx, app=ctx.app.model_copy(update={"adopt": True}))
            if self.situation.family.trial
            else ctx
        )
