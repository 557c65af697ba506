"""An app's list of attempts. Retries and syncs that change nothing do not lengthen it."""

from datetime import UTC, datetime

from gitsync.model.status import Outcome
from gitsync.state.encoding import MAX_HISTORY, clip
from gitsync.state.record import Attempt
from gitsync.sync.rollout import Rollout

History = tuple[Attempt, ...]


def continued_by(history: History, rollout: Rollout) -> Attempt | None:
    """The attempt that this rollout takes up again."""
    last = history[0] if history else None
    same = last and (last.commit.revision, last.rollback) == (rollout.commit.revision, rollout.rollback)
    return last if last and same and last.outcome is not Outcome.HEALTHY else None


def with_attempt(history: History, rollout: Rollout, outcome: Outcome, message: str = "") -> History:
    if not rollout.commit.revision:
        return history
    attempt = Attempt(
        commit=rollout.commit,
        started=rollout.started,
        finished=None if outcome is Outcome.RUNNING else datetime.now(UTC),
        outcome=outcome,
        message=clip(message, 600),
        written=dict(rollout.written_earlier + rollout.written),
        steps=dict(rollout.steps),
        rollback=rollout.rollback,
    )
    if not history:
        return (attempt,)
    last, rest = history[0], history[1:]
    same_story = (last.outcome, last.message) == (outcome, attempt.message)
    if last.commit.revision == rollout.commit.revision and not rollout.announced:
        settled = last.outcome is Outcome.HEALTHY and outcome is not Outcome.FAILED
        if same_story or settled or (last.outcome is Outcome.FAILED and outcome is Outcome.RUNNING):
            return history
    if last.started == rollout.started or (same_story and outcome is Outcome.FAILED and not last.written):
        return (attempt, *rest)
    if last.outcome is Outcome.RUNNING:
        last = last.but(outcome=Outcome.SUPERSEDED, finished=datetime.now(UTC))
    return _trimmed((attempt, last, *rest))


def _trimmed(history: History) -> History:
    """However many commits fail, there is a healthy one to roll back to."""
    healthy = next((each for each in history if each.outcome is Outcome.HEALTHY), None)
    kept = history[:MAX_HISTORY]
    return kept if healthy is None or healthy in kept else (*kept[:-1], healthy)
