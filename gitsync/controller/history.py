"""An app's list of attempts. Retries and syncs that change nothing do not lengthen it. Pure."""

from datetime import datetime

from gitsync.engine.rollout import Revision, Rollout
from gitsync.model.status import Outcome
from gitsync.state.encoding import MAX_HISTORY, clip
from gitsync.state.record import Attempt

History = tuple[Attempt, ...]


def is_of(attempt: Attempt, revision: Revision) -> bool:
    return attempt.is_of(revision.commit.revision, revision.render)


def continued_by(history: History, revision: Revision, rollback: bool) -> Attempt | None:
    """The attempt that a rollout of this revision takes up again."""
    last = history[0] if history else None
    same = last and is_of(last, revision) and last.rollback == rollback
    return last if last and same and last.outcome is not Outcome.HEALTHY else None


def attempt_of(
    rollout: Rollout, outcome: Outcome, now: datetime, message: str, inconclusive: bool
) -> Attempt:
    return Attempt(
        commit=rollout.revision.commit,
        render=rollout.revision.render,
        settings=rollout.revision.settings,
        chart=rollout.revision.chart,
        started=rollout.started,
        finished=None if outcome is Outcome.RUNNING else now,
        outcome=outcome,
        message=clip(message, 600),
        inconclusive=inconclusive,
        written=dict(rollout.written_earlier + rollout.written),
        steps=rollout.seconds(None if outcome is Outcome.RUNNING else now),
        rollback=rollout.options.rollback,
        by=rollout.by,
    )


def with_attempt(history: History, rollout: Rollout, attempt: Attempt, now: datetime) -> History:
    if not attempt.commit.revision:
        return history
    if not history:
        return (attempt,)
    last, rest, outcome = history[0], history[1:], attempt.outcome
    same_story = (last.outcome, last.message) == (outcome, attempt.message)
    if is_of(last, rollout.revision) and not rollout.announced:
        settled = last.outcome is Outcome.HEALTHY and outcome is not Outcome.FAILED
        if same_story or settled or (last.outcome is Outcome.FAILED and outcome is Outcome.RUNNING):
            return history
    if last.started == attempt.started:
        attempt = attempt.but(by=attempt.by or last.by, deleted=last.deleted, approved_by=last.approved_by)
        is_news = sum(attempt.written.values()) > sum(last.written.values()) or last.render != attempt.render
        return history if same_story and outcome is Outcome.RUNNING and not is_news else (attempt, *rest)
    if same_story and outcome is Outcome.FAILED and not last.written:
        return (attempt, *rest)
    return _trimmed((attempt, *superseded(history, now)))


def superseded(history: History, now: datetime) -> History:
    if not history or history[0].outcome is not Outcome.RUNNING:
        return history
    return (history[0].but(outcome=Outcome.SUPERSEDED, finished=now), *history[1:])


def _trimmed(history: History) -> History:
    """However many commits fail, there is a healthy one to roll back to."""
    healthy = next((each for each in history if each.outcome is Outcome.HEALTHY), None)
    kept = history[:MAX_HISTORY]
    return kept if healthy is None or healthy in kept else (*kept[:-1], healthy)
