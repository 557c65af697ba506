"""The words for how an app and its objects are doing."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Health(StrEnum):
    HEALTHY = "Healthy"
    PROGRESSING = "Progressing"
    DEGRADED = "Degraded"
    SUSPENDED = "Suspended"
    UNKNOWN = "Unknown"


class SyncStatus(StrEnum):
    SYNCED = "Synced"
    OUT_OF_SYNC = "OutOfSync"
    FAILED = "Failed"
    HELD = "Held"
    SUSPENDED = "Suspended"


class Outcome(StrEnum):
    """How one attempt to roll out a revision ended."""

    RUNNING = "running"
    HEALTHY = "healthy"
    APPLIED = "applied"  # nobody waited for readiness
    FAILED = "failed"
    HELD = "held"
    SUPERSEDED = "superseded"


@dataclass(frozen=True, slots=True)
class Verdict:
    health: Health
    message: str = ""
    # Waiting longer cannot help: a failed Job, a passed progress deadline. A crash loop is not final.
    final: bool = False

    @property
    def ready(self) -> bool:
        return self.health in (Health.HEALTHY, Health.SUSPENDED)


def overall(verdicts: Iterable[Verdict]) -> Health:
    """An app is as well as its worst object. A suspended object counts as healthy."""
    seen = {verdict.health for verdict in verdicts}
    worst_first = (Health.DEGRADED, Health.PROGRESSING, Health.UNKNOWN)
    return next((health for health in worst_first if health in seen), Health.HEALTHY)
