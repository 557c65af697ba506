"""The five ways a thing can look. Each has a colour, a shape and a word."""

from enum import StrEnum

from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.record import Status
from gitsync.state.stages import Awaits
from gitsync.state.views import StageView


class Tone(StrEnum):
    """Worst first."""

    FAILING = "failing"
    ATTENTION = "attention"
    PROGRESSING = "progressing"
    PAUSED = "paused"
    HEALTHY = "healthy"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {tone: rank for rank, tone in enumerate(Tone)}

TONE_OF: dict[Health | SyncStatus | Outcome, Tone] = {
    Health.DEGRADED: Tone.FAILING,
    Health.UNKNOWN: Tone.ATTENTION,
    Health.PROGRESSING: Tone.PROGRESSING,
    Health.SUSPENDED: Tone.PAUSED,
    Health.HEALTHY: Tone.HEALTHY,
    SyncStatus.FAILED: Tone.FAILING,
    SyncStatus.HELD: Tone.ATTENTION,
    SyncStatus.OUT_OF_SYNC: Tone.ATTENTION,
    SyncStatus.SUSPENDED: Tone.PAUSED,
    SyncStatus.SYNCED: Tone.HEALTHY,
    Outcome.FAILED: Tone.FAILING,
    Outcome.HELD: Tone.ATTENTION,
    Outcome.RUNNING: Tone.PROGRESSING,
    Outcome.SUPERSEDED: Tone.PAUSED,
    Outcome.APPLIED: Tone.PAUSED,
    Outcome.HEALTHY: Tone.HEALTHY,
}
_OF_A_STAGE = {
    Awaits.NOTHING: Tone.HEALTHY,
    Awaits.EARLIER_STAGE: Tone.PAUSED,
    Awaits.RESUME: Tone.PAUSED,
    **dict.fromkeys((Awaits.APPROVAL, Awaits.FIX, Awaits.CLUSTER), Tone.ATTENTION),
}


def app_tone(status: Status) -> Tone:
    worst = min(TONE_OF[status.health], TONE_OF[status.sync], key=lambda tone: tone.rank)
    if worst is Tone.FAILING:
        return worst
    if status.left_behind:
        return Tone.PAUSED  # Nothing keeps its health current.
    if status.sync is SyncStatus.OUT_OF_SYNC and status.health is Health.PROGRESSING:
        return Tone.PROGRESSING  # An ordinary rollout needs nobody's attention.
    return worst


def stage_tone(stage: StageView) -> Tone:
    tones = [app_tone(each.status) for each in stage.targets] or [Tone.PAUSED]
    own = _OF_A_STAGE.get(stage.progress.awaits, Tone.PROGRESSING)
    return min(*tones, own, key=lambda tone: tone.rank)
