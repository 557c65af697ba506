"""Takes a commit through its hooks, waves and dependencies, waiting between them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import groupby

from gitsync.model.errors import ManifestError
from gitsync.model.objects import ObjectId
from gitsync.sync.annotations import Phase
from gitsync.sync.apply import hooks
from gitsync.sync.apply.stages import Stages
from gitsync.sync.check.step import Step
from gitsync.sync.desired import Desired, DesiredApp
from gitsync.sync.plan.order import Batch, batches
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
            for phase, group in groupby(self._batches, lambda batch: batch.phase):
                if phase is not Phase.ON_FAILURE:
                    await self._apply_phase(list(group))
        except ManifestError:
            with suppress(ManifestError):
                await self._apply_phase([each for each in self._batches if each.phase is Phase.ON_FAILURE])
            raise

    async def _apply_phase(self, group: list[Batch]) -> None:
        members = [each for batch in group for each in batch.members if each.hook]
        try:
            for batch in group:
                await self._apply_batch(batch)
        except ManifestError:
            await hooks.clear_away(self._round, members, "failed")
            raise
        # Only now: a later hook may need an earlier one's ServiceAccount.
        await hooks.clear_away(self._round, members, "succeeded")

    async def _apply_batch(self, batch: Batch) -> None:
        round, render = self._round, self._desired.digest
        steps = [self._steps[each.id] for each in batch.members if each.id in self._steps]
        due = [
            each
            for each in batch.members
            if each.hook and not hooks.is_past(round, each, render, batch.phase)
        ]
        if needed := self._needed_first(batch, [*(each.desired for each in steps), *due]):
            await wait_until_ready(round, needed, "the rest of this commit waits for it")
        for each in due:
            if step := await hooks.start_of(round, self._hooks[each.id], render, batch.phase):
                steps.append(step)
        await Stages(round, self._pruner).apply(steps)
        if due:
            consequence = "this hook stops the rollout. Push a fix, or run it again with --rerun"
            await wait_until_ready(round, [each.id for each in due], consequence, interruptible=False)

    def _needed_first(self, batch: Batch, work: Collection[Desired]) -> set[ObjectId]:
        needed = {
            key for each in work for key in each.depends_on if key in self._hooks or not self._is_hook(key)
        }
        # As in Helm, its later hooks wait for readiness only if the sync does.
        waits = self._round.options.wait or any(each.hook and not each.hook.one_at_a_time for each in work)
        for earlier in self._batches if work else ():
            earlier_wave = batch.phase is Phase.MAIN and earlier.wave < batch.wave
            if earlier.phase is Phase.MAIN and (earlier_wave or (batch.phase is Phase.AFTER and waits)):
                needed.update(each.id for each in earlier.members if not each.hook)
        return needed

    def _is_hook(self, key: ObjectId) -> bool:
        return key in self._desired.objects and self._desired.objects[key].hook is not None
