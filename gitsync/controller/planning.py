"""Asks the engine for plans: the one to carry out or to print, and that of a commit that waits."""

from dataclasses import dataclass, replace

from gitsync.controller.decide import start_rollout
from gitsync.controller.memory import Memory
from gitsync.controller.situation import Situation
from gitsync.engine.context import Context
from gitsync.engine.decision import Decision, Deploy, Fail, Wait
from gitsync.engine.ownership import Ownership
from gitsync.engine.plan.changes import Applied
from gitsync.engine.plan.plan import Known, Plan
from gitsync.engine.plan.planner import make_plan
from gitsync.model.changes import Change, Preview
from gitsync.model.clock import now
from gitsync.model.errors import ManifestError, Problem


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

    async def postponed(self, decision: Decision) -> tuple[Change, ...]:
        """What a commit will do once it is let in. What is wrong with it is told then."""
        desired, memory = self.situation.goal.desired, self.memory
        if not (desired and isinstance(decision, Wait) and decision.hands_off and decision.because):
            memory.postponed = None
            return ()
        if memory.postponed is None or memory.postponed[0] is not desired:
            deploy, ctx = (
                Deploy(start_rollout(self.situation, now()), desired),
                replace(self._as_if_adopted(), notice=lambda _: None),
            )
            plan = await make_plan(
                ctx, self.ownership, deploy, self.situation.record, Applied(), Known(), now()
            )
            memory.postponed = desired, tuple(each for each in plan.changes() if not each.drift)
        return memory.postponed[1]

    def _as_if_adopted(self) -> Context:
        ctx = self.ctx
        return (
            replace(ctx, app=ctx.app.model_copy(update={"adopt": True}))
            if self.situation.family.trial
            else ctx
        )
