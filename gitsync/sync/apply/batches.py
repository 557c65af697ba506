"""Takes a commit through its hooks, waves and dependencies, waiting between them."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from gitsync.model.errors import ManifestError
from gitsync.model.hooks import Phase
from gitsync.model.objects import ObjectId
from gitsync.sync.apply import hooks
from gitsync.sync.apply.stages import Stages
from gitsync.sync.check.step import Step
from gitsync.sync.desired import Desired, DesiredApp
from gitsync.sync.plan.order import Batch, batches, prerequisites
from gitsync.sync.plan.reload import Reloads
from gitsync.sync.prune.delete import Pruner
from gitsync.sync.round import Round
from gitsync.sync.wait.until import wait_until_ready


class Batches:
    def __init__(
        self,
        round: Round,
        desired: DesiredApp,
        steps: Sequence[Step],
        due_hooks: Sequence[Step],
        pruner: Pruner,
    ) -> None:
        self._round, self._desired, self._pruner = round, desired, pruner
        self._steps = {each.desired.id: each for each in steps if each.needs_write}
        self._hooks = {each.desired.id: each for each in due_hooks}
        turns = [
            (each.desired, phase) for each in due_hooks for phase in hooks.phases_of(round, each.desired)
        ]
        self._batches = batches(desired.objects, turns)

    async def apply(self) -> None:
        """Raises ManifestError at the first batch that fails."""
        try:
            for phase in (Phase.FOUNDATION, Phase.BEFORE, Phase.MAIN, Phase.AFTER):
                await self._apply_phase(phase)
        except ManifestError:
            with suppress(ManifestError):
                await self._apply_phase(Phase.ON_FAILURE)
            raise

    async def _apply_phase(self, phase: Phase) -> None:
        group = [batch for batch in self._batches if batch.phase is phase]
        members = [each for batch in group for each in batch.members if each.hook]
        try:
            for batch in group:
                await self._apply_batch(batch)
        except ManifestError:
            await hooks.clear_away(self._round, members, phase, "failed")
            raise
        # Only now: a later hook may need an earlier one's ServiceAccount.
        await hooks.clear_away(self._round, members, phase, "succeeded")

    async def _apply_batch(self, batch: Batch) -> None:
        round, render = self._round, self._desired.digest
        steps = [self._steps[each.id] for each in batch.members if each.id in self._steps]
        due = [
            each
            for each in batch.members
            if each.hook and not hooks.is_past(round, each, render, batch.phase)
        ]
        if needed := self._needed_first(batch, [*(each.desired for each in steps), *due]):
            await wait_until_ready(round, needed, "The rest of this commit waits for it")
        await self._restamp(steps)
        for each in due:
            if step := await hooks.start_of(round, self._hooks[each.id], render, batch.phase):
                steps.append(step)
        await Stages(round, self._pruner).apply(steps)
        if due:
            await wait_until_ready(round, [each.id for each in due], self._if_a_hook_fails(batch), hooks=True)

    async def _restamp(self, steps: Sequence[Step]) -> None:
        """What their pods restart for may have changed since the plan, in an earlier batch."""
        reloads = Reloads(self._round, self._desired.objects)
        for step in steps:
            if (
                step.desired.reload
                and (fresh := await reloads.stamp(step.desired)).reload != step.desired.reload
            ):
                step.desired = fresh

    def _if_a_hook_fails(self, batch: Batch) -> str:
        round = self._round
        effect = (
            "The rest of the commit is applied"
            if batch.phase is Phase.AFTER
            else "This hook stops the rollout"
        )
        command = f"gitsync trigger {round.app.name}" if round.engine.daemon else "gitsync sync"
        return f"{effect}. Commit a fix, or run the hook again with `{command} --rerun`"

    def _needed_first(self, batch: Batch, work: Collection[Desired]) -> set[ObjectId]:
        named = (key for each in work for key in prerequisites(each, self._desired.objects))
        needed = {key for key in named if key in self._hooks or not self._is_hook(key)}
        # As in Helm, its later hooks wait for readiness only if the sync does.
        waits = self._round.options.wait or any(each.hook and not each.hook.one_at_a_time for each in work)
        for earlier in self._batches if work else ():
            earlier_wave = batch.phase is Phase.MAIN and earlier.wave < batch.wave
            if earlier.phase is Phase.MAIN and (earlier_wave or (batch.phase is Phase.AFTER and waits)):
                needed.update(each.id for each in earlier.members if not each.hook)
        return needed

    def _is_hook(self, key: ObjectId) -> bool:
        return key in self._desired.objects and self._desired.objects[key].hook is not None
