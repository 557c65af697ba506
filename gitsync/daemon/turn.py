"""One turn of an app's worker: decides from the state as it stands what is due, and does it."""

from gitsync.daemon import gates
from gitsync.daemon.goal import Goal
from gitsync.daemon.versions import Versions
from gitsync.model.errors import GitsyncError
from gitsync.model.redact import mask
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state.encoding import fit
from gitsync.state.record import Record, Status
from gitsync.state.requests import Requests
from gitsync.sync.engine import Engine
from gitsync.sync.pipeline import AppSync
from gitsync.sync.setup import SyncOptions


class Turn:
    """It records a failure, or rolls out a commit, or tends what was last applied."""

    def __init__(
        self,
        engine: Engine,
        sync: AppSync,
        versions: Versions,
        record: Record,
        requests: Requests,
        goal: Goal,
    ) -> None:
        self._engine, self._sync, self._versions = engine, sync, versions
        self._record, self._status, self._goal = record, record.status, goal
        self._trigger = gates.open_trigger(record.status, requests)
        self._gate = gates.hands_off(sync.app, requests, rolling_back=goal.pin is not None)
        self._waits_because = self._gate.closed_because or goal.unmet_dependency
        sync.approved_hold = requests.approve.hold if requests.approve else ""
        sync.amendments = {"pin": goal.automatic_pin}

    async def take(self) -> bool:
        """Returns whether it tended the app. If not, drift may still be waiting."""
        goal, sync, trigger = self._goal, self._sync, self._trigger
        if self._waits_because:
            await self._tend()
            return True
        if trigger:
            sync.amendments["handled_trigger"] = trigger.id
        options = SyncOptions(rerun=bool(trigger and trigger.rerun), rollback=goal.pin is not None)
        if goal.error and not is_recorded(goal.error, self._status):
            await sync.fail(goal.commit, goal.error, options)
        elif goal.revision and not goal.error and (trigger or await self._is_behind()):
            await sync.roll_out(goal.revision, options, goal.steps)
        else:
            if goal.error and not sync.retry.seconds_left:
                sync.retry.failed()
            await self._tend()
            return True
        return False

    def next_due_in(self, status: Status) -> float | None:
        """The time until something is due that no event will tell of."""
        retrying = (self._goal.error or status.sync is SyncStatus.FAILED) and not self._waits_because
        retry_in = self._sync.retry.seconds_left if retrying else None
        times = (self._sync.look_again_in, self._gate.changes_in, retry_in)
        return min((each for each in times if each is not None), default=None)

    async def _is_behind(self) -> bool:
        status, sync = self._status, self._sync
        if status.render != self._goal.render or status.left_behind or not status.daemon:
            return True
        if status.target != (await self._engine.destination(sync.app)).target:
            return True
        if status.sync is SyncStatus.FAILED:
            return not sync.retry.seconds_left
        abandoned = bool(status.history) and status.history[0].outcome is Outcome.RUNNING and not sync.rollout
        in_doubt = self._record.damaged or self._record.restored or sync.doubts_inventory
        return abandoned or in_doubt or not status.is_applied

    async def _tend(self) -> None:
        goal, hands_off = self._goal, bool(self._gate.closed_because)
        postponed = self._waits_because and goal.differs_from(self._status)
        await self._sync.tend(
            await self._versions.for_repairs(goal.revision, self._status),
            hands_off=hands_off,
            # No commit is named, or each unrelated one would rewrite the record.
            postponed=f"a commit waits: {self._waits_because}" if postponed else "",
            pending=await self._versions.changes_of(goal.revision) if postponed and hands_off else (),
        )


def is_recorded(error: GitsyncError | None, status: Status) -> bool:
    message = fit(Status(message=mask(str(error)))).message
    return (status.sync, status.message, status.left_behind) == (SyncStatus.FAILED, message, False)
