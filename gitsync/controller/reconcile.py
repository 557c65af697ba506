"""One look at one app. The daemon's work queue, `sync` and `diff` all call `reconcile`."""

from collections.abc import Callable
from dataclasses import replace

from gitsync.config.app import App
from gitsync.controller.decide import decide
from gitsync.controller.findings import Findings
from gitsync.controller.goal import Goals
from gitsync.controller.load import Loader
from gitsync.controller.memory import Memory
from gitsync.controller.planning import Planning
from gitsync.controller.report import Reporter
from gitsync.controller.requeue import Requeue, next_due
from gitsync.controller.situation import Key
from gitsync.controller.status import next_record
from gitsync.engine.assess.app import assess_app
from gitsync.engine.build import Builder
from gitsync.engine.decision import Stop
from gitsync.engine.execute import execute
from gitsync.engine.journal import Journal
from gitsync.engine.ownership import Ownership
from gitsync.engine.runtime import Runtime
from gitsync.engine.setup import SyncOptions
from gitsync.model.clock import now
from gitsync.model.errors import StateError
from gitsync.model.redact import masking
from gitsync.state.client import Conflict
from gitsync.state.overview import Overview

MAX_CONFLICTS = 10


class Reconciler:
    """A daemon gives `overview`. A command gives `options_for`: what a person asks of each app."""

    def __init__(
        self,
        runtime: Runtime,
        *,
        overview: Overview | None = None,
        options_for: Callable[[App], SyncOptions] | None = None,
    ) -> None:
        self._runtime, self._loader = runtime, Loader(runtime, overview, options_for)
        self._ownership = Ownership(runtime)
        self._memories: dict[Key, Memory] = {}

    async def reconcile(self, key: Key) -> Requeue:
        """Raises only where nothing can be recorded: StateError, UsageError, ClusterUnreachable."""
        memory, cluster = self.memory_of(key), self._runtime.cluster(key.cluster)
        with masking(self._runtime.renderer.masks(key.app)):
            try:
                return await self._reconcile(key, memory)
            except Conflict:
                if (conflicts := memory.note_conflict()) < MAX_CONFLICTS:
                    cluster.follow()  # Whoever wrote the record may have written objects too.
                    return Requeue(0)
                cause = f"the record of app {key.app} has changed under {conflicts} syncs in a row"
                raise StateError(f"{cause}. Is another gitsync syncing it?") from None
            finally:
                cluster.release_names(key.app)

    async def _reconcile(self, key: Key, memory: Memory) -> Requeue:
        runtime, report = self._runtime, Reporter(self._runtime, key.app, memory)
        inputs = await self._loader.load(key, memory)
        if isinstance(inputs, Requeue):
            return inputs
        goals = Goals(runtime, inputs, memory)
        goal = await goals.build(now())
        if (seconds := goals.seconds_to_wait(goal)) is not None:
            return Requeue(seconds)
        ctx = await self._loader.context(inputs, report.notice, goals.looked_up(goal))
        situation = await self._loader.situation(ctx, inputs, goal, memory)

        decision = decide(situation, now())
        if isinstance(decision, Stop):
            return Requeue(result=report.stopped(situation, decision))
        planning = Planning(ctx, self._ownership, situation, memory)
        plan = await planning.plan(decision, await goals.applied(goal, decision))
        if inputs.is_preview:
            return Requeue(result=planning.preview(plan))

        intent = Findings(situation, decision, plan, now(), plan.prune.inventory, report.notices)
        report.starting(intent)
        async with Journal(runtime, inputs.record, intent.inventory, lambda: next_record(intent)) as journal:
            result = await execute(ctx, decision, plan, journal, now())
            health = await assess_app(ctx, journal, plan, decision.rollout, now())
            found = intent.after(now(), result, health, journal.inventory, report.notices)
            found = replace(found, waiting=await planning.waiting(await goals.kept_out(goal, decision)))
            record = next_record(found)
            save_in = await report.save(journal, found, record)

        memory.remember(inputs, found, journal.stored)
        ending = report.finished(found, record)
        return Requeue.soonest([next_due(found, record.status), save_in, goals.retry_in()], ending)

    def memory_of(self, key: Key) -> Memory:
        def builder(*, of_tip: bool = False) -> Builder:
            note = self._ownership.note if of_tip else None
            return Builder(self._runtime, lambda: self._runtime.subscriptions.wake(key.app), note)

        if key not in self._memories:
            self._memories[key] = Memory(builder(of_tip=True), builder)
        return self._memories[key]

    async def forget(self, key: Key) -> None:
        self._ownership.forget(key.app)
        self._runtime.cluster(key.cluster).forget(key.app)
        if memory := self._memories.pop(key, None):
            await memory.close()

    async def aclose(self) -> None:
        for key in list(self._memories):
            await self.forget(key)
        await self._ownership.close()
