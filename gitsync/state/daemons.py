"""What the Leases tell of the daemons: which live, and which apps nobody vouches for. Pure."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, annotations, dig
from gitsync.state import layout, leases
from gitsync.state.views import AppView

DaemonState = Literal["running", "down", "none"]


class Reason(StrEnum):
    DOWN = "its daemon is down"
    STARTING = "its daemon has just started, and has not looked at every app yet"
    UNWATCHED = "no daemon watches it"


class Stale(NamedTuple):
    reason: Reason
    since: datetime | None


class Daemons:
    def __init__(self, found: Mapping[ObjectId, Json], server_time: float) -> None:
        self._expected = {key.namespace for key in found if layout.sort_of(key.name)[0] == layout.SHARD}
        self._alive: set[str] = set()
        self._last_heard: dict[str, datetime] = {}
        self._looking: dict[str, datetime] = {}
        self.refusals: dict[str, str] = {}  # of a configuration, by state namespace
        daemons = [(key.namespace, body) for key, body in found.items() if leases.is_daemon(body)]
        for namespace, body in sorted(daemons, key=lambda each: dig(each[1], "spec", "renewTime") or ""):
            if renewed := dig(body, "spec", "renewTime"):
                self._last_heard[namespace] = datetime.fromisoformat(renewed)
            if not leases.is_overdue(body, server_time):
                self._alive.add(namespace)
                if since := annotations(body).get(marks.LOOKING_SINCE):
                    self._looking[namespace] = datetime.fromisoformat(since)
                if refusal := annotations(body).get(marks.REFUSED):
                    self.refusals[namespace] = refusal

    @property
    def condition(self) -> object:
        """All that is shown of them. A heartbeat does not change it."""
        silent = {place: heard for place, heard in self._last_heard.items() if place not in self._alive}
        return self._expected, self._alive, self._looking, self.refusals, silent

    def state(self, views: Iterable[AppView]) -> DaemonState:
        """`down` if any of these apps belongs to a daemon and none is alive in its namespace."""
        places = {(view.state_namespace, view.has_daemon) for view in views}
        expected = {place for place, has_daemon in places if has_daemon} if places else self._expected
        if expected - self._alive:
            return "down"
        return (
            "running" if (self._alive & {place for place, _ in places} if places else self._alive) else "none"
        )

    def refusals_for(self, views: Iterable[AppView]) -> dict[str, str]:
        places = {view.state_namespace for view in views}
        return {place: text for place, text in self.refusals.items() if place in places or not places}

    def why_stale(self, view: AppView) -> Stale | None:
        status, place = view.status, view.state_namespace
        if not view.has_daemon:
            ended = status.history[0].finished if status.history else None
            return Stale(Reason.UNWATCHED, max(filter(None, (ended, status.since)), default=None))
        if place not in self._alive:
            return Stale(Reason.DOWN, self._last_heard.get(place))
        looking = self._looking.get(place)
        is_newer = looking and status.since and status.since >= looking
        return Stale(Reason.STARTING, looking) if looking and not is_newer else None
