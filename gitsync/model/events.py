"""What the engine tells the world. The terminal, logs, metrics and notifications all read these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from gitsync.model.changes import Action, Change
from gitsync.model.commit import Commit
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict


@dataclass(frozen=True, slots=True)
class Fetched:
    repo: str  # without credentials
    seconds: float
    error: str = ""


@dataclass(frozen=True, slots=True)
class Rendered:
    """Files were really rendered; a cached render emits nothing."""

    app: str
    objects: int
    seconds: float


@dataclass(frozen=True, slots=True)
class SyncStarted:
    """A new attempt has something to write."""

    app: str
    repo: str
    commit: Commit
    planned: Mapping[Action, int]
    unchanged: int


@dataclass(frozen=True, slots=True)
class ObjectWritten:
    app: str
    object: ObjectId
    action: Action


@dataclass(frozen=True, slots=True)
class Notice:
    """Worth knowing, and no failure: a skipped file, a retry, an object kept."""

    app: str
    message: str


@dataclass(frozen=True, slots=True)
class Waiting:
    """Emitted whenever the set of unready objects, or a reason, changes."""

    app: str
    total: int
    unready: Mapping[ObjectId, Verdict]


@dataclass(frozen=True, slots=True)
class SyncFinished:
    """The end of an attempt; also what a one-shot sync returns."""

    app: str
    repo: str
    commit: Commit  # its revision is empty where the fetch failed
    outcome: Outcome
    sync: SyncStatus
    health: Health
    message: str  # may have several lines: one for each problem
    written: Mapping[Action, int]
    unchanged: int
    seconds: float
    steps: Mapping[str, float]
    unready: Mapping[ObjectId, Verdict]


class AlertKind(StrEnum):
    DRIFT = "drift"
    FAILED = "failed"
    HELD = "held"
    RECOVERED = "recovered"
    HEALTHY = "healthy"
    STAGE = "stage"
    SUSPENDED = "suspended"
    ROLLBACK = "rollback"
    LEFT_BEHIND = "leftBehind"


@dataclass(frozen=True, slots=True)
class Alert:
    """A transition, judged against the stored record: a lasting error or a restart does not repeat it."""

    kind: AlertKind
    app: str
    repo: str
    commit: Commit
    message: str
    at: datetime
    # What drifted or is held; for `healthy` and `recovered`, nothing.
    changes: tuple[Change, ...] = ()
    # The objects that failed or are not ready, each with its cause.
    causes: tuple[tuple[ObjectId, str], ...] = ()
    parents: tuple[str, ...] = ()  # of an app that is declared in Git; the root first
    reverted: bool = False  # of drift


@dataclass(frozen=True, slots=True)
class StageChanged:
    """Where one revision is in one stage. `held` means that it waits to enter."""

    app: str
    repo: str
    stage: str
    commit: Commit
    outcome: Outcome
    message: str


Event = (
    Fetched | Rendered | SyncStarted | ObjectWritten | Notice | Waiting | SyncFinished | Alert | StageChanged
)

# Called on the event loop, so it must return at once.
Listener = Callable[[Event], None]
