from datetime import UTC, datetime

from gitsync.model.changes import Action
from gitsync.model.commit import Commit
from gitsync.model.events import Alert, AlertKind, SyncFinished, SyncStarted
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, SyncStatus

DASHBOARD = "https://gitsync.example.com"
WEB = ObjectId("apps", "Deployment", "shop", "web")


def alert(kind="failed", app="shop", message="The image cannot be pulled.", **fields):
    fields.setdefault("commit", Commit("a1b2c3d" + "0" * 33, "release-bot", "Raise the limit"))
    at = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
    return Alert(
        AlertKind(kind), app, "https://git.example.com/acme/deploy", message=message, at=at, **fields
    )


def started(repo, revision, app="shop"):
    return SyncStarted(app, repo, Commit(revision), {Action.UPDATE: 1}, 0)


def finished(repo, revision, outcome, message="", app="shop", written=1):
    state = SyncStatus.SYNCED, Health.UNKNOWN
    return SyncFinished(
        app, repo, Commit(revision), outcome, *state, message, {Action.UPDATE: written}, 0, 1, {}, {}
    )
