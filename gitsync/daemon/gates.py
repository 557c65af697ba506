"""What makes a commit wait: a suspension, a closed window, or another app."""

from dataclasses import dataclass
from datetime import UTC, datetime

from gitsync.config.app import App
from gitsync.config.windows import is_open, next_change
from gitsync.model.commit import Commit, short
from gitsync.model.status import Health
from gitsync.state import layout
from gitsync.state.overview import Overview
from gitsync.state.record import Status
from gitsync.state.requests import Requests, Trigger
from gitsync.sync.engine import source_of
from gitsync.sync.view.bells import Bells


@dataclass(frozen=True)
class Gate:
    closed_because: str = ""
    changes_in: float | None = None  # seconds


def hands_off(app: App, requests: Requests, rolling_back: bool) -> Gate:
    """While it is closed nothing is written, and drift is only reported. A rollback passes a window."""
    now = datetime.now(UTC)
    if suspension := requests.suspension(now):
        return Gate("the app is suspended", _seconds_until(suspension.until, now))
    if not app.windows or rolling_back:
        return Gate()
    change = next_change(app.windows, now)
    reason = "no sync window is open" + (f" until {change:%Y-%m-%d %H:%M %Z}" if change else "")
    return Gate("" if is_open(app.windows, now) else reason, _seconds_until(change, now))


def _seconds_until(moment: datetime | None, now: datetime) -> float | None:
    return (moment - now).total_seconds() + 0.01 if moment else None


def open_trigger(status: Status, requests: Requests) -> Trigger | None:
    trigger = requests.trigger
    return trigger if trigger and trigger.id != status.handled_trigger else None


class Dependencies:
    def __init__(self, bells: Bells, overview: Overview, state_namespace: str) -> None:
        self._bells, self._overview, self._state_namespace = bells, overview, state_namespace

    def unmet(self, app: App, commit: Commit) -> str:
        """One from the same repository and ref must be healthy at this commit, or a later one."""
        for name in app.depends_on:
            view = self._overview.find(name, self._state_namespace)
            if view is None or not view.record.status.is_applied or view.status.health is not Health.HEALTHY:
                return f"it depends on app {name}, which is not healthy yet"
            target = view.status.target
            in_step = (target.source, target.ref) == (source_of(app), app.ref) and not view.pinned_to
            if in_step and not self._overview.is_healthy_at(view, commit.revision):
                return f"it depends on app {name}, which has not reached {short(commit.revision)} yet"
        return ""

    def wake_when_met(self, app: App, commit: Commit) -> None:
        for topic in (layout.REPO, *((layout.APP, name) for name in app.depends_on)):
            self._bells.listen(app.name, topic)
        if not self.unmet(app, commit):
            self._bells.ring(app.name)
