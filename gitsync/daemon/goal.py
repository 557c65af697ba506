"""What an app should be running: the tip, or the commit that it is pinned to."""

from dataclasses import dataclass, field

from gitsync.daemon import gates, pins
from gitsync.daemon.follower import Sighting
from gitsync.daemon.versions import Versions
from gitsync.model.commit import Commit
from gitsync.model.errors import GitsyncError
from gitsync.state.record import AutomaticPin, Status
from gitsync.state.requests import Requests
from gitsync.sync.prepare.revision import Revision


@dataclass(frozen=True)
class Goal:
    commit: Commit | None  # None after a failed fetch
    revision: Revision | None  # None if it does not render; after a failed fetch, the last one seen
    error: GitsyncError | None
    pin: str | None = None
    automatic_pin: AutomaticPin | None = None
    unmet_dependency: str = ""
    steps: dict[str, float] = field(default_factory=dict)

    @property
    def render(self) -> str | None:
        return self.revision.desired.digest if self.revision else None

    def differs_from(self, status: Status) -> bool:
        return self.commit is not None and self.render != status.applied_render


async def find_goal(
    versions: Versions,
    dependencies: gates.Dependencies,
    sighting: Sighting,
    status: Status,
    requests: Requests,
) -> Goal:
    app = versions.app
    commit = sighting.snapshot.commit if sighting.snapshot and sighting.fetched else None
    # Asked first: the tip may be of no use without the kinds that a dependency brings.
    unmet = dependencies.unmet(app, commit) if commit and not sighting.error else ""
    tip, error = await versions.at_tip(sighting, remember_failure=not unmet)
    render = tip.desired.digest if tip else None

    automatic = pins.automatic_pin(app, status, requests, render)
    if pin := pins.requested_pin(status, requests) or (automatic.revision if automatic else None):
        return Goal(Commit(pin), *await versions.at_pin(pin), pin, automatic)
    if commit and unmet and render != status.applied_render:
        dependencies.wake_when_met(app, commit)
        return Goal(commit, tip, error, unmet_dependency=unmet)
    return Goal(commit, tip, error, steps=sighting.steps)
