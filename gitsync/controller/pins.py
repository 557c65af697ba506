"""Rollbacks: the revision that an app is held at, in place of the tip. Pure."""

from datetime import datetime
from itertools import takewhile

from gitsync.config.app import App
from gitsync.config.names import can_be_fetched
from gitsync.model.commit import Commit
from gitsync.model.status import Outcome
from gitsync.state.record import Attempt, AutomaticPin, Status
from gitsync.state.requests import Requests


def automatic_pin(
    app: App, status: Status, requests: Requests, tip_render: str | None, now: datetime
) -> AutomaticPin | None:
    """`tip_render` is None while the tip does not render; that lifts no pin."""
    pin = status.pin or (None if requests.suspension(now) else _after_failure(status))
    resumed = pin and requests.resume and requests.resume.failed_revision == pin.failed_revision
    superseded = pin and tip_render not in (None, pin.failed_render)
    return None if resumed or superseded or not app.rollback_on_failure else pin


def _after_failure(status: Status) -> AutomaticPin | None:
    last = status.history[0] if status.history else None
    if last is None or last.outcome is not Outcome.FAILED or last.rollback or last.inconclusive:
        return None
    healthy, render = status.healthy_revision or "", status.healthy_render
    # The commit that did the damage may have been superseded by one that failed before any write.
    since_healthy = takewhile(lambda attempt: not _is_at(attempt, healthy, render), status.history)
    if (
        not healthy
        or not can_be_fetched(healthy, status.target.repo)
        or not any(each.written for each in since_healthy)
    ):
        return None
    return AutomaticPin(
        revision=healthy, render=render, failed_revision=last.commit.revision, failed_render=status.render
    )


def pinned_attempt(
    status: Status, requests: Requests, automatic: AutomaticPin | None, now: datetime
) -> Attempt | None:
    """The right to ask is no right to run a revision that this app never ran."""
    for pin in (each for each in (requests.pin, automatic) if each):
        if attempt := next((each for each in status.history if _is_at(each, pin.revision, pin.render)), None):
            return attempt if pin.render else attempt.but(settings="")
    return Attempt(commit=Commit(automatic.revision), started=now) if automatic else None


def _is_at(attempt: Attempt, commit: str, render: str) -> bool:
    has_no_digest = not attempt.render and attempt.outcome is not Outcome.FAILED
    return attempt.commit.revision == commit and (render in ("", attempt.render) or has_no_digest)
