"""When an app must be reconciled again although no event comes. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from gitsync.config.windows import next_change
from gitsync.controller.findings import ALARM_AFTER, Findings
from gitsync.engine.decision import Deploy, Wait
from gitsync.health.pods import changes_with_time
from gitsync.model.changes import Preview
from gitsync.model.events import SyncFinished
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.record import Status

# For what no watch tells of: a right that comes back, a pod that stops using a ConfigMap, a deadline.
RECHECK_SECONDS = 10
# While a rollout waits for a prune, or for something that the cluster does not have yet.
POLL_SECONDS = 2
FIRST_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Requeue:
    after: float | None = None  # seconds; None to wait for an event
    result: SyncFinished | Preview | None = None  # of a rollout that has ended, or of `diff`

    @classmethod
    def soonest(cls, times: Iterable[float | None], result: SyncFinished | None) -> "Requeue":
        return cls(min((each for each in times if each is not None), default=None), result)


def next_due(found: Findings, status: Status) -> float | None:
    return min(_times(found, status), default=None)


def _times(found: Findings, status: Status) -> Iterator[float]:
    def until(moment: datetime | None) -> list[float]:
        return [max((moment - found.now).total_seconds(), 0) + 0.01] if moment else []

    situation, decision, rollout = found.situation, found.decision, found.rollout
    # A failure is followed by the repairs that its reconcile left out, and perhaps by a rollback.
    has_failed = rollout and found.outcome is Outcome.FAILED
    if found.done.is_unfinished or not found.is_current or has_failed:
        yield 0
    for key, since in found.done.refused_since.items():
        if key not in found.left_as_is:
            yield min(max((found.now - since).total_seconds(), FIRST_PAUSE_SECONDS), POLL_SECONDS)
    if rollout and found.outcome is Outcome.RUNNING:
        yield from until(rollout.deadline)
        if rollout.degraded_at and rollout.degraded_at + ALARM_AFTER > found.now:
            yield from until(rollout.degraded_at + ALARM_AFTER)
        if isinstance(decision, Deploy) or not found.unready:
            yield POLL_SECONDS
    if isinstance(decision, Wait) and situation.command:
        yield POLL_SECONDS
    if isinstance(decision, Wait) and decision.until:
        yield from until(decision.until)
    elif situation.app.windows:
        yield from until(next_change(situation.app.windows, found.now))
    is_gated = isinstance(decision, Wait) and (decision.because or decision.hands_off)
    if status.sync is SyncStatus.FAILED and situation.goal.desired and not (is_gated or situation.goal.error):
        yield from until(found.retry.at or found.now)
    if found.plan.prune.awaits:
        yield POLL_SECONDS
    known = found.plan.known
    ends = (
        *(each.until for each in known.checked.values()),
        *(each.yields_until for each in known.rivalries.values()),
    )
    yield from until(min((each for each in ends if each and each > found.now), default=None))
    is_unseen = any(
        each.health is Health.UNKNOWN or changes_with_time(each) for each in found.verdicts.values()
    )
    is_leaving = any(each.prune and each.prune.state == "cleared" for each in found.inventory.values())
    if is_unseen or is_leaving or found.done.not_reverted or found.plan.error:
        yield RECHECK_SECONDS
