"""The alerts whose cause still stands, from an app's stored status."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from gitsync.model import clock
from gitsync.model.commit import Commit
from gitsync.model.events import Alert, AlertKind
from gitsync.model.status import SyncStatus
from gitsync.state.record import Status

# For each app that this replica answers for, also one with none. Of any other app it knows nothing.
Lasting = Callable[[], Mapping[str, Sequence[Alert]]]


def is_lasting(alert: Alert) -> bool:
    """As opposed to news of something that is over."""
    return alert.kind in (AlertKind.FAILED, AlertKind.HELD, AlertKind.DRIFT) and not alert.reverted


def lasting_alerts(app: str, status: Status, parents: tuple[str, ...] = ()) -> list[Alert]:
    alert = partial(
        Alert,
        app=app,
        repo=status.target.repo,
        commit=status.commit or Commit(""),
        at=status.since or clock.now(),
        parents=parents,
    )
    found = []
    # A record that cannot be read is Failed, and cannot say that it is failing.
    if status.failing or status.sync is SyncStatus.FAILED:
        found.append(alert(AlertKind.FAILED, message=status.message, causes=status.causes))
    if hold := status.hold:
        message = status.message if status.sync is SyncStatus.HELD else hold.reason
        found.append(alert(AlertKind.HELD, message=message, at=hold.since))
    if drift := tuple(each for each in status.pending if each.drift):
        message = "changed in the cluster, and not reverted"
        # Drift is measured against this one, whatever has been tried since.
        applied = Commit(status.applied_revision or "")
        found.append(alert(AlertKind.DRIFT, commit=applied, message=message, changes=drift))
    return found
