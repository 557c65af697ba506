"""The one place that turns what a round found into an app's status."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime

from gitsync.model.durations import format_duration
from gitsync.model.errors import GitsyncError, ManifestError
from gitsync.model.events import SyncFinished, Waiting
from gitsync.model.objects import ObjectId
from gitsync.model.redact import mask
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict, overall
from gitsync.sync.record import wording
from gitsync.sync.record.history import continued_by, with_attempt
from gitsync.sync.round import Round

Unready = Mapping[ObjectId, Verdict]


def note_start(round: Round) -> None:
    ledger, rollout, engine = round.ledger, round.rollout, round.engine
    assert rollout
    status = ledger.status
    if (earlier := continued_by(status.history, rollout)) and earlier.started != rollout.started:
        rollout.continue_from(earlier)
    if not rollout.announced:
        rollout.is_retry = earlier is not None or (rollout.render != "" and rollout.render == status.render)
    if ledger.inventory and status.target.cluster not in (round.target.cluster, "unknown"):
        old_cluster = status.target.cluster or "this one"
        round.notice(f"it has moved to another cluster; its objects on {old_cluster} stay there")
    has_daemon = engine.daemon or (status.daemon and not status.left_behind)
    ledger.status = status.but(target=round.target, daemon=has_daemon, left_behind=False)
    if engine.daemon or not has_daemon:
        ledger.status = ledger.status.but(configured_in=engine.configured_in)
    if rollout.commit.revision:
        ledger.status = ledger.status.but(commit=rollout.commit, render=rollout.render)


def note_writing(round: Round) -> None:
    """Goes out with the intent: from here on the old commit's health says nothing."""
    assert round.rollout
    status = round.ledger.status
    history = with_attempt(status.history, round.rollout, Outcome.RUNNING)
    round.ledger.status = status.but(applied_render="", history=history, causes=(), retry_at=None, pending=())
    _set(round, SyncStatus.OUT_OF_SYNC, Health.PROGRESSING, "applying")


def note_applied(round: Round) -> None:
    assert round.rollout
    round.rollout.applied_at = time.monotonic()
    status = round.ledger.status.but(causes=(), contested=(), retry_at=None)
    sync = SyncStatus.SYNCED if status.sync is SyncStatus.FAILED else status.sync
    round.ledger.status = status.but(
        applied_revision=round.rollout.commit.revision, applied_render=status.render, sync=sync
    )


def note_progress(round: Round, unready: Unready) -> bool:
    """For a wait in the middle of a sync. Returns whether there is news to save."""
    _tell_waiting(round, unready)
    status, stored = round.ledger.status, round.ledger.stored
    if round.rollout is None or status.is_applied:
        return False
    round.ledger.verdicts.update(
        {key: each for key, each in unready.items() if key in round.ledger.inventory}
    )
    _set(round, status.sync, overall(unready.values()), wording.unready_lines(unready))
    return round.ledger.status.health is not stored.status.health or round.ledger.is_due()


def note_failure(round: Round, error: GitsyncError, retry_at: datetime | None) -> None:
    problems = error.problems if isinstance(error, ManifestError) else ()
    causes = {each.object: mask(each.cause) for each in reversed(problems) if each.object}
    round.ledger.status = round.ledger.status.but(
        causes=tuple(sorted(causes.items())), contested=tuple(sorted(round.contested)), retry_at=retry_at
    )
    _set(round, SyncStatus.FAILED, round.ledger.status.health, mask(str(error)))


def conclude(round: Round, unready: Unready) -> SyncFinished | None:
    """Completes the draft. Returns the rollout's result, if this is its end."""
    ledger, rollout = round.ledger, round.rollout
    status = ledger.status.but(pending=tuple(round.pending))
    ledger.status = status
    health, leaving = _health(round, unready), _leaving(round)
    sync = _sync(round)
    _set(
        round, sync, health, status.message if sync is SyncStatus.FAILED else wording.summary(round, unready)
    )
    if status.is_applied and health is Health.HEALTHY and status.commit:
        ledger.status = ledger.status.but(healthy_revision=status.commit.revision)
    if rollout is None:
        return None

    awaited = unready or leaving
    outcome, message = _outcome(round, awaited), ledger.status.message
    if outcome is Outcome.RUNNING:
        _tell_waiting(round, awaited)
        round.look_again(rollout.seconds_left)
    elif rollout.applied_at is not None:
        rollout.steps["wait"] = float(f"{time.monotonic() - rollout.applied_at:.3f}")
    if outcome is Outcome.FAILED and sync is not SyncStatus.FAILED:
        final = {key: each for key, each in awaited.items() if each.final}
        late = "" if final else f"not ready after {format_duration(rollout.timeout)}\n"
        message = f"{late}{wording.unready_lines(final or awaited)}\n{wording.hold_lines(round)}".strip()
    noted = "" if outcome in (Outcome.RUNNING, Outcome.HEALTHY, Outcome.APPLIED) else message
    ledger.status = ledger.status.but(history=with_attempt(status.history, rollout, outcome, noted))
    return None if outcome is Outcome.RUNNING else result_of(round, outcome, message, awaited)


def result_of(round: Round, outcome: Outcome, message: str, unready: Unready) -> SyncFinished:
    assert round.rollout
    status = round.ledger.status
    return round.rollout.result(round.app, outcome, status.sync, status.health, message, unready)


def _health(round: Round, unready: Unready) -> Health:
    ledger, status = round.ledger, round.ledger.status
    if ledger.damaged or not (status.applied_revision or ledger.inventory):
        return Health.UNKNOWN
    half_applied = not status.applied_render
    if half_applied and status.sync is SyncStatus.FAILED:
        return Health.DEGRADED
    health = overall(unready.values())
    return Health.PROGRESSING if half_applied and health is Health.HEALTHY else health


def _sync(round: Round) -> SyncStatus:
    status = round.ledger.status
    if status.sync is SyncStatus.FAILED:
        return SyncStatus.FAILED
    if status.hold and status.is_applied:
        return SyncStatus.HELD
    return (
        SyncStatus.SYNCED
        if status.is_applied and not (round.pending or round.postponed)
        else SyncStatus.OUT_OF_SYNC
    )


def _leaving(round: Round) -> dict[ObjectId, Verdict]:
    """What this commit has pruned and is still there. An earlier commit's leftovers hold nothing up."""
    ledger, revision = round.ledger, round.rollout.commit.revision if round.rollout else None
    return {
        key: verdict
        for key, verdict in ledger.verdicts.items()
        if verdict.health is Health.PROGRESSING
        and (departure := ledger.inventory[key].departure)
        and departure.revision == revision
    }


def _outcome(round: Round, awaited: Unready) -> Outcome:
    assert round.rollout
    status = round.ledger.status
    if status.sync is SyncStatus.FAILED:
        return Outcome.FAILED
    if awaited and round.rollout.wait:
        hopeless = round.rollout.is_late or any(each.final for each in awaited.values())
        return Outcome.FAILED if hopeless else Outcome.RUNNING
    return Outcome.HELD if status.hold else Outcome.APPLIED if awaited else Outcome.HEALTHY


def _tell_waiting(round: Round, unready: Unready) -> None:
    if round.rollout and round.rollout.last_told != unready:
        round.rollout.last_told = dict(unready)
        total = max(len(round.ledger.inventory), len(unready))
        round.engine.emit(Waiting(round.app.name, total, dict(unready)))


def _set(round: Round, sync: SyncStatus, health: Health, message: str) -> None:
    stored = round.ledger.stored.status
    since = (
        stored.since if stored.since and (sync, health) == (stored.sync, stored.health) else datetime.now(UTC)
    )
    round.ledger.status = round.ledger.status.but(sync=sync, health=health, message=message, since=since)
