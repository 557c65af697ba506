"""What a reconcile tells the world. Pure.

Alerts are changes of the stored record, so neither a lasting error nor a restart repeats one.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from gitsync.config.names import fleet_of
from gitsync.controller import wording
from gitsync.controller.findings import Findings, Verdicts
from gitsync.controller.status import new_drift
from gitsync.engine.rollout import Rollout
from gitsync.model.changes import Action, Change
from gitsync.model.commit import Commit, short
from gitsync.model.events import Alert, AlertKind, SyncFinished
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.record import Record, Status


def alerts_for(found: Findings, after: Record) -> Iterator[Alert]:
    situation, before, status = found.situation, found.situation.record.status, after.status
    alert = partial(
        Alert,
        app=situation.app.name,
        repo=situation.target.repo,
        at=found.now,
        parents=situation.family.parents,
    )
    commit, drift = status.commit or Commit(""), new_drift(found)
    reverted = tuple(
        each.change
        for each in drift
        if each.reverted and each.change.object not in found.plan.repairs.repeats
    )
    for changes, what in (
        (reverted, "reverted"),
        (tuple(each.change for each in drift if not each.reverted), "not reverted"),
    ):
        if changes:
            message = f"changed in the cluster, and {what}"
            yield alert(
                AlertKind.DRIFT,
                commit=_applied_commit(status),
                message=message,
                changes=changes,
                reverted=changes is reverted,
            )

    rollout, was_alarming = found.rollout, bool(situation.rollout and situation.rollout.is_alarming)
    # A fetch that fails has no commit, and a lasting outage may be worded anew at each try.
    has_failed_anew = found.outcome is Outcome.FAILED and status.message != before.message
    is_another = (
        rollout
        and rollout.revision.commit.revision
        and not (rollout.is_retry or (was_alarming and rollout.continues(situation.rollout)))
        and (has_failed_anew or rollout.is_alarming)
    )
    if status.failing and (not before.failing or is_another):
        causes = status.causes or tuple((key, each.message) for key, each in found.awaited.items())
        message = wording.verdict_on_rollout(found, status)
        yield alert(AlertKind.FAILED, commit=commit, message=message, causes=causes)
    elif before.failing and not status.failing:
        rolled_back = ", after a rollback" if status.history and status.history[0].rollback else ""
        yield alert(AlertKind.RECOVERED, commit=commit, message=f"healthy again{rolled_back}")
    if status.hold and status.alerted_hold != before.alerted_hold:
        held = tuple(Change(key, Action.PRUNE, held=True) for key in after.held())
        yield alert(AlertKind.HELD, commit=commit, message=status.hold.reason, changes=held)
    if (suspension := situation.requests.suspend) and status.alerted_suspension != before.alerted_suspension:
        yield alert(AlertKind.SUSPENDED, commit=commit, message=suspension.describe())
    last = status.history[0] if status.history and situation.goal.is_pinned else None
    if last and last.rollback and not any(each.started == last.started for each in before.history):
        why = (
            f"as {short(status.pin.failed_revision)} failed"
            if status.pin and not last.by
            else f"by {last.by or 'request'}"
        )
        yield alert(
            AlertKind.ROLLBACK,
            commit=last.commit,
            message=f"rolled back to {short(last.commit.revision)}, {why}",
        )
    renders = (before.healthy_render or status.healthy_render, status.healthy_render)
    is_newly_healthy = status.healthy_revision != before.healthy_revision or renders[0] != renders[1]
    if is_newly_healthy and status.history and status.history[0].written:
        yield alert(AlertKind.HEALTHY, commit=commit, message="every object is ready")


def left_behind_alert(record: Record, now: datetime) -> Alert:
    status, name = record.status, record.name
    text = f"it has left the configuration, and its objects stay. `gitsync uninstall {name}` deletes them"
    above = (status.lineage.root, status.lineage.parent) if status.lineage else ()
    parents = tuple(dict.fromkeys((*above, *([fleet_of(name)] if status.member else []))))
    return Alert(
        AlertKind.LEFT_BEHIND,
        name,
        status.target.repo,
        status.commit or Commit(""),
        text,
        now,
        parents=parents,
    )


def finished(
    app: str,
    repo: str,
    rollout: Rollout | None,
    outcome: Outcome,
    message: str,
    now: datetime,
    status: Status | None = None,
    unready: Verdicts | None = None,
) -> SyncFinished:
    """Without a status, the rollout has ended before it could record one."""
    unrecorded = (
        (SyncStatus.FAILED, Health.UNKNOWN)
        if outcome is Outcome.FAILED
        else (SyncStatus.OUT_OF_SYNC, Health.PROGRESSING)
    )
    before = sum(rollout.steps.get(each, 0) for each in ("fetch", "render")) if rollout else 0
    return SyncFinished(
        app,
        repo,
        rollout.revision.commit if rollout else Commit(""),
        outcome,
        *((status.sync, status.health) if status else unrecorded),
        message=message,
        written=dict(rollout.written) if rollout else {},
        unchanged=rollout.unchanged if rollout else 0,
        seconds=(now - rollout.resumed).total_seconds() + before if rollout else 0,
        steps=rollout.seconds(now) if rollout else {},
        unready=dict(unready or {}),
    )


def _applied_commit(status: Status) -> Commit:
    """Drift is measured against this one, whatever has been tried since."""
    known = (each for each in (status.commit, *(attempt.commit for attempt in status.history)) if each)
    revision = status.applied_revision or ""
    return next((each for each in known if each.revision == revision), Commit(revision))
