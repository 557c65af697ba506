"""Alerts are transitions of the stored record, so neither a lasting error nor a restart repeats one."""

from collections.abc import Mapping
from datetime import UTC, datetime

from gitsync.model.changes import Action, Change
from gitsync.model.commit import Commit
from gitsync.model.events import Alert, AlertKind, SyncFinished
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.state.record import Status
from gitsync.sync.round import Round


def raise_alert(
    round: Round,
    kind: AlertKind,
    message: str,
    changes: tuple[Change, ...] = (),
    causes: tuple[tuple[ObjectId, str], ...] = (),
) -> None:
    """It goes out once the record that explains it is saved."""
    status = round.ledger.status
    commit = _applied_commit(status) if kind is AlertKind.DRIFT else status.commit or Commit("")
    round.alerts.append(
        Alert(kind, round.app.name, round.target.repo, commit, message, datetime.now(UTC), changes, causes)
    )


def _applied_commit(status: Status) -> Commit:
    """Drift is measured against this one, whatever has been tried since."""
    known = (each for each in (status.commit, *(attempt.commit for attempt in status.history)) if each)
    revision = status.applied_revision or ""
    return next((each for each in known if each.revision == revision), Commit(revision))


def note_transitions(round: Round, result: SyncFinished | None, unready: Mapping[ObjectId, Verdict]) -> None:
    ledger, rollout = round.ledger, round.rollout
    status, before = ledger.status, round.before
    under_way = rollout is not None and result is None
    failed_now = result is not None and result.outcome is Outcome.FAILED
    if failed_now or status.sync is SyncStatus.FAILED or (status.health is Health.DEGRADED and not under_way):
        # A fetch that fails has no commit, and a lasting outage may be worded anew at each try.
        new_commit = rollout and rollout.commit.revision and not rollout.is_retry
        another_failure = failed_now and new_commit and status.message != before.message
        if not status.failing or another_failure:
            causes = status.causes or tuple(
                (key, each.message) for key, each in (result.unready if result else unready).items()
            )
            raise_alert(round, AlertKind.FAILED, result.message if result else status.message, causes=causes)
        ledger.status = status.but(failing=True)
    elif status.failing and status.is_applied and status.health is Health.HEALTHY and _has_succeeded(status):
        rolled_back = status.history and status.history[0].rollback
        raise_alert(
            round, AlertKind.RECOVERED, "healthy again" + (", after a rollback" if rolled_back else "")
        )
        ledger.status = status.but(failing=False)

    if status.hold and status.hold.id != status.alerted_hold:
        held = (
            key for key, each in ledger.inventory.items() if each.departure and each.departure.state == "held"
        )
        changes = tuple(Change(key, Action.PRUNE, held=True) for key in sorted(held))
        raise_alert(round, AlertKind.HELD, status.hold.reason, changes)
        ledger.status = ledger.status.but(alerted_hold=status.hold.id)
    if status.healthy_revision != before.healthy_revision and status.history and status.history[0].written:
        raise_alert(round, AlertKind.HEALTHY, "every object is ready")


def _has_succeeded(status: Status) -> bool:
    return not status.history or status.history[0].outcome not in (Outcome.FAILED, Outcome.RUNNING)
