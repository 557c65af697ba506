"""Applies one batch: stage by stage, concurrently within each, retrying what time may cure."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence

from gitsync.cluster.errors import ApiError
from gitsync.model.errors import ClusterUnreachable, ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.sync import kinds
from gitsync.sync.apply.write import NotYet, cleans_itself_up, write
from gitsync.sync.check.explain import explain
from gitsync.sync.check.step import Step
from gitsync.sync.concurrently import for_each
from gitsync.sync.prune.delete import Pruner
from gitsync.sync.round import Round, Superseded
from gitsync.sync.wait.until import report_progress

# How long a new schema, role, ServiceAccount or freed quota may take to reach all of the API server.
PROPAGATION_SECONDS = 10
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.1, 2
_LAST = {kinds.SERVICE: 1} | dict.fromkeys(kinds.WORKLOADS, 2)


class Stages:
    def __init__(self, round: Round, pruner: Pruner) -> None:
        self._round, self._pruner = round, pruner
        self._problems: list[Problem] = []
        self._waiting: dict[ObjectId, list[Problem]] = {}
        self._first_failed: dict[ObjectId, float] = {}
        self._configuration: list[Step] = []

    async def apply(self, steps: Sequence[Step]) -> None:
        """Raises ManifestError with every object that could not be written."""
        round, pause = self._round, FIRST_PAUSE_SECONDS
        self._configuration = [
            each for each in steps if each.desired.id.type in (kinds.CONFIG_MAP, kinds.SECRET)
        ]
        while True:
            self._waiting = {}
            stages: defaultdict[int, list[Step]] = defaultdict(list)
            # Workloads go last in their stage: a pod learns only of the Services that exist when it starts.
            for step in sorted(steps, key=lambda each: _LAST.get(each.desired.id.type, 0)):
                stages[kinds.stage_of(step.desired.id.type)].append(step)
            for stage in sorted(stages):
                await for_each(stages[stage], self._try)
            if self._problems or not self._waiting or not round.seconds_left:
                break
            await report_progress(round, {key: _verdict(found) for key, found in self._waiting.items()})
            await asyncio.sleep(min(pause, round.seconds_left))
            steps = [each for each in steps if each.desired.id in self._waiting]
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
        if problems := self._problems + [each for found in self._waiting.values() for each in found]:
            raise ManifestError(problems)

    async def _try(self, step: Step) -> None:
        if self._round.interrupted():
            raise Superseded
        desired = step.desired
        if desired.reload and (
            unwritten := next((each for each in self._configuration if not each.done), None)
        ):
            self._waiting[desired.id] = [
                desired.problem(f"its pods restart only once {unwritten.desired.id} is written")
            ]
            return
        try:
            await write(self._round, step)
        except NotYet as error:
            self._waiting[desired.id] = [desired.problem(str(error))]
        except ClusterUnreachable as error:
            # Its one try may have arrived; the next looks before it sends again.
            if not cleans_itself_up(desired):
                raise
            self._waiting[desired.id] = [desired.problem(str(error))]
        except ApiError as error:
            problems = await explain(error, desired, self._round.cluster.schemas)
            in_the_way = await self._pruner.make_way(error, desired) and self._is_recent(step)
            if in_the_way or error.transient or self._may_propagate(error, step):
                self._waiting[desired.id] = problems
            else:
                self._problems += problems
                # The server refused it, so the object is as it was.
                step.sent = step.sent and not (step.live and step.entry and step.entry.uid == step.live.uid)

    def _may_propagate(self, error: ApiError, step: Step) -> bool:
        doubtful = step.deferred or "exceeded quota" in error.message or error.code == 409
        return doubtful and not error.denied_by_policy and self._is_recent(step)

    def _is_recent(self, step: Step) -> bool:
        first = self._first_failed.setdefault(step.desired.id, time.monotonic())
        return time.monotonic() - first < PROPAGATION_SECONDS


def _verdict(problems: list[Problem]) -> Verdict:
    return Verdict(Health.PROGRESSING, f"not written yet: {problems[0].cause}")
