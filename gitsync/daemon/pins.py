"""Rollbacks: the commit that an app is held at, in place of the tip."""

from datetime import UTC, datetime
from itertools import takewhile

from gitsync.config.app import App
from gitsync.model.status import Outcome
from gitsync.state.record import AutomaticPin, Status
from gitsync.state.requests import Requests


def automatic_pin(
    app: App, status: Status, requests: Requests, tip_render: str | None
) -> AutomaticPin | None:
    """`tip_render` is None while the tip does not render; that lifts no pin."""
    suspended = requests.suspension(datetime.now(UTC))
    pin = status.pin or (None if suspended else _after_failure(status))
    resumed = pin and requests.resume and requests.resume.failed_revision == pin.failed_revision
    superseded = pin and tip_render not in (None, pin.failed_render)
    return None if resumed or superseded or not app.rollback_on_failure else pin


def _after_failure(status: Status) -> AutomaticPin | None:
    last = status.history[0] if status.history else None
    if last is None or last.outcome is not Outcome.FAILED or last.rollback:
        return None
    healthy = status.healthy_revision or ""
    # The commit that did the damage may have been superseded by one that failed before any write.
    since_healthy = takewhile(lambda attempt: attempt.commit.revision != healthy, status.history)
    if not healthy or healthy.startswith("sha256:") or not any(each.written for each in since_healthy):
        return None
    return AutomaticPin(revision=healthy, failed_revision=last.commit.revision, failed_render=status.render)


def requested_pin(status: Status, requests: Requests) -> str | None:
    """The right to ask is no right to run a commit that this app never ran."""
    known = {attempt.commit.revision for attempt in status.history}
    return requests.pin.revision if requests.pin and requests.pin.revision in known else None
