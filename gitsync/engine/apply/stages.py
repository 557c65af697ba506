"""Writes one batch: stage by stage, and concurrently within each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.apply.write import NotYet, write
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.journal import Journal
from gitsync.engine.prune.delete import Pruner
from gitsync.engine.validate.explain import explain
from gitsync.engine.validate.step import Step
from gitsync.model.errors import Problem
from gitsync.model.objects import ObjectId

# How long a new schema, role, ServiceAccount or freed quota may take to reach all of the API server.
PROPAGATION = timedelta(seconds=10)
_LAST = {kinds.SERVICE: 1} | dict.fromkeys(kinds.WORKLOADS, 2)

Refusals = dict[ObjectId, list[Problem]]


class Stages:
    def __init__(
        self,
        ctx: Context,
        journal: Journal,
        pruner: Pruner,
        refused_since: Mapping[ObjectId, datetime],
        now: datetime,
    ) -> None:
        self._ctx, self._journal, self._pruner = ctx, journal, pruner
        self._earlier, self._now = refused_since, now
        self.refused_since: dict[ObjectId, datetime] = {}

    async def apply(self, steps: Sequence[Step]) -> tuple[Refusals, Refusals]:
        """The writes that have failed, and those that time may cure."""
        failed: Refusals = {}
        curable: Refusals = {}
        if steps:
            await self._journal.claim()
        configuration = [
            each.desired.id for each in steps if each.desired.id.type in (kinds.CONFIG_MAP, kinds.SECRET)
        ]

        async def apply_one(step: Step) -> None:
            self._ctx.stop_if_outdated()
            desired, key = step.desired, step.desired.id
            try:
                if desired.reload and (unwritten := set(configuration) - self._journal.done):
                    raise NotYet(f"its pods restart only once {min(unwritten)} is written")
                await write(self._ctx, self._journal, step)
                return
            except NotYet as error:
                curable[key] = [desired.problem(str(error))]
            except ApiError as error:
                problems = await explain(error, desired, self._ctx.cluster.schemas)
                (curable if await self._may_pass(error, step) else failed)[key] = problems
                was_in_place = step.live and step.entry and step.entry.uid == step.live.uid
                if was_in_place and not error.transient:  # The server refused it, so it is as it was.
                    self._journal.sent.discard(key)
            self.refused_since[key] = self._earlier.get(key, self._now)

        stages: defaultdict[int, list[Step]] = defaultdict(list)
        # Workloads go last in their stage: a pod learns only of the Services that exist when it starts.
        for step in sorted(steps, key=lambda each: _LAST.get(each.desired.id.type, 0)):
            stages[kinds.stage_of(step.desired.id.type)].append(step)
        for stage in sorted(stages):
            await for_each(stages[stage], apply_one)
        return failed, curable

    async def _may_pass(self, error: ApiError, step: Step) -> bool:
        is_recent = self._now - self._earlier.get(step.desired.id, self._now) < PROPAGATION
        was_in_the_way = await self._pruner.make_way(error, step.desired)
        doubtful = step.deferred or "exceeded quota" in error.message or error.code == 409
        return error.transient or (
            is_recent and (was_in_the_way or (doubtful and not error.denied_by_policy))
        )
