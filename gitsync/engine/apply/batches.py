"""Takes a revision through its hooks, waves and dependencies, as far as it can go without waiting."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from gitsync.engine.apply import hooks
from gitsync.engine.apply.stages import Stages
from gitsync.engine.assess.pod_causes import with_events
from gitsync.engine.assess.verdicts import judge
from gitsync.engine.context import Context
from gitsync.engine.decision import Deploy
from gitsync.engine.desired import Desired
from gitsync.engine.journal import Journal
from gitsync.engine.plan.order import Batch, batches, prerequisites
from gitsync.engine.plan.plan import Plan
from gitsync.engine.plan.reload import Reloads
from gitsync.engine.validate.step import Step
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.hooks import Phase
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict


class Blocked(Exception):
    def __init__(self, by: Mapping[ObjectId, Verdict]) -> None:
        self.by = by


class Batches:
    """`advance` raises Blocked where it must wait, and ManifestError at the first batch that fails."""

    def __init__(
        self, ctx: Context, journal: Journal, stages: Stages, deploy: Deploy, plan: Plan, now: datetime
    ) -> None:
        self._ctx, self._journal, self._stages, self._plan = ctx, journal, stages, plan
        self._rollout, self._objects = deploy.rollout, deploy.desired.objects
        self._is_late = now >= deploy.rollout.deadline
        self._steps = {each.desired.id: each for each in plan.steps if each.needs_write}
        self._hooks = {each.desired.id: each for each in plan.hooks}
        turns = [
            (each.desired, phase)
            for each in plan.hooks
            for phase in (
                each.desired.hook.phases(installing=not plan.installed) if each.desired.hook else ()
            )
        ]
        self._batches = batches(self._objects, turns) if self._steps or turns else []

    async def advance(self, *phases: Phase) -> None:
        for phase in phases:
            group = [batch for batch in self._batches if batch.phase is phase]
            members = [each for batch in group for each in batch.members if each.hook]
            try:
                for batch in group:
                    await self._apply(batch)
            except ManifestError:
                await hooks.clear_away(self._ctx, self._journal, members, phase, "failed")
                raise
            # Only now: a later hook may need an earlier one's ServiceAccount.
            await hooks.clear_away(self._ctx, self._journal, members, phase, "succeeded")

    async def _apply(self, batch: Batch) -> None:
        inventory, render = self._journal.inventory, self._rollout.revision.render
        steps = [self._steps[each.id] for each in batch.members if each.id in self._steps]
        due = [
            each
            for each in batch.members
            if each.hook and not hooks.is_past(inventory.get(each.id), render, batch.phase)
        ]
        starts = [
            step
            for each in due
            if (
                step := await hooks.start_of(
                    self._ctx, self._hooks[each.id], inventory.get(each.id), self._rollout, batch.phase
                )
            )
        ]
        if needed := self._needed_first(batch, [each.desired for each in (*steps, *starts)]):
            await self._require_ready(needed, _who_waits(batch, starts))
        failed, curable = await self._stages.apply([*await self._restamped(steps), *starts])
        if failed or (curable and self._is_late):
            raise ManifestError([each for problems in (failed | curable).values() for each in problems])
        if curable:
            causes = {key: f"not written yet: {problems[0].cause}" for key, problems in curable.items()}
            raise Blocked({key: Verdict(Health.PROGRESSING, cause) for key, cause in causes.items()})
        effect = (
            "The rest of the commit is applied"
            if batch.phase is Phase.AFTER
            else "This hook stops the rollout"
        )
        command = f"gitsync trigger {self._ctx.app.name}" if self._ctx.is_daemon else "gitsync sync"
        advice = f"{effect}. Commit a fix, or run the hook again with `{command} --rerun`"
        await self._require_ready([each.id for each in due], advice)

    async def _require_ready(self, keys: Collection[ObjectId], consequence: str) -> None:
        # No restart is awaited: one that is due comes after the last wave.
        health = await judge(self._ctx, self._journal.inventory, keys, self._plan.not_awaited)
        self._journal.ended(health.runs)
        failed = {key: each for key, each in health.unready.items() if each.final}
        if failed or (health.unready and self._is_late):
            late = "" if failed else "not ready in time. "
            causes = failed or await with_events(self._ctx, self._journal.inventory, health.unready)
            raise ManifestError(
                [Problem(late + each.message, consequence, object=key) for key, each in causes.items()]
            )
        if health.unready:
            raise Blocked(health.unready)

    async def _restamped(self, steps: Sequence[Step]) -> list[Step]:
        """What their pods restart for may have changed since the plan, in an earlier batch."""
        reloads, restamped = (
            Reloads(self._ctx, self._objects, self._journal.inventory, self._plan.installed),
            [],
        )
        for step in steps:
            fresh = await reloads.stamp(step.desired) if step.desired.reload else step.desired
            restamped.append(step if fresh.reload == step.desired.reload else replace(step, desired=fresh))
        return restamped

    def _needed_first(self, batch: Batch, work: Collection[Desired]) -> set[ObjectId]:
        named = (key for each in work for key in prerequisites(each, self._objects))
        needed = {
            key
            for key in named
            if key in self._hooks or not (key in self._objects and self._objects[key].hook)
        }
        # As in Helm, its later hooks wait for readiness only if the sync does.
        waits = self._rollout.options.wait or any(each.hook and not each.hook.one_at_a_time for each in work)
        for earlier in self._batches if work else ():
            earlier_wave = batch.phase is Phase.MAIN and earlier.wave < batch.wave
            if earlier.phase is Phase.MAIN and (earlier_wave or (batch.phase is Phase.AFTER and waits)):
                needed.update(each.id for each in earlier.members if not each.hook)
        return needed


def _who_waits(batch: Batch, hooks: Sequence[Step]) -> str:
    if not (hooks and batch.phase is Phase.AFTER):
        return "The rest of this commit waits for it"
    hook = hooks[0].desired
    is_argos = hook.hook and not hook.hook.one_at_a_time
    cure = "make that a Sync hook" if is_argos else "set `wait: false` on the app, or sync with --no-wait"
    return f"The hook {hook.id} runs only once it is ready. If it needs that hook first, {cure}"
