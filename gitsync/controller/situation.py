"""All that is known of an app when a reconcile decides what to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gitsync.apps.fleets import Upcoming
from gitsync.apps.tips import Tip
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.engine.desired import DesiredApp
from gitsync.engine.rollout import Revision, Rollout
from gitsync.engine.runtime import Destination
from gitsync.engine.setup import SyncOptions
from gitsync.model.commit import Commit
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.state import tips
from gitsync.state.record import AutomaticPin, Lineage, Record, Target
from gitsync.state.requests import Requests, Trigger


class Key(NamedTuple):
    """An app on one target. Its inventory, hooks and Jobs belong to the pair."""

    app: str
    cluster: ClusterRef | None

    @classmethod
    def of(cls, app: App) -> "Key":
        return cls(app.name, app.cluster)


class Dependency(NamedTuple):
    name: str
    is_healthy: bool
    # At this app's commit or a later one. True also of one that follows another source.
    has_caught_up: bool = True


@dataclass(frozen=True)
class Family:
    """An app's place in a tree of apps."""

    lineage: Lineage | None = None
    parents: tuple[str, ...] = ()  # the root first
    children: int | None = 0  # None while that is not known
    unknown: str = ""  # why its settings may not be those of the newest commit
    is_brief: bool = False  # a render under way will tell
    is_hopeless: bool = False  # no waiting will tell
    not_in_force: str = ""  # why its parent has not let it go ahead
    trial: str = ""  # the other tool that manages it
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inputs:
    app: App
    exact: App  # the same, with its range of chart versions resolved
    record: Record
    requests: Requests
    destination: Destination
    tip: Tip
    command: SyncOptions | None  # None in a daemon
    awaits_fetch: bool = False  # the tip may be older than something that has been heard of since
    recorded_tips: Sequence[tips.Tip] = ()
    dependencies: Sequence[Dependency] = ()
    family: Family = Family()
    upcoming: Upcoming | None = None

    @property
    def is_preview(self) -> bool:
        return self.command is not None and self.command.preview


class KeptOut(NamedTuple):
    """A commit that waits. With neither `desired` nor `error`, it is still being rendered."""

    commit: Commit
    desired: DesiredApp | None
    error: GitsyncError | None
    because: str
    is_lasting: bool = True  # so it is worth working out what it would do


@dataclass(frozen=True)
class Goal:
    """The revision that an app should run: that of its tip, or the one that it is pinned to.

    With neither `desired` nor `error`, it is still being fetched or rendered.
    """

    revision: Revision
    desired: DesiredApp | None = None
    error: GitsyncError | None = None
    has_rendered: bool = False  # so an error is in what it asks of the cluster
    is_new: bool = False  # while it is under way: its commit or its settings are not the recorded ones
    is_pinned: bool = False
    automatic_pin: AutomaticPin | None = None
    tip: KeptOut | None = None  # while it is pinned
    seconds: tuple[float, float] = (0, 0)  # to fetch and to render


@dataclass(frozen=True)
class Retry:
    """The back-off after a failed deploy. It ends when the app is asked for something else."""

    about: object = None
    pause: float = 0
    at: datetime | None = None


@dataclass(frozen=True)
class Situation:
    app: App
    target: Target
    record: Record
    requests: Requests
    goal: Goal
    rollout: Rollout | None = None  # under way in this process
    command: SyncOptions | None = None  # None in a daemon
    configured_in: str = ""
    dependencies: Sequence[Dependency] = ()
    hook_at_work: tuple[ObjectId, datetime] | None = None  # of an earlier revision, and since when
    overtaken: str = ""  # why a command must leave the app to a newer sync
    retry: Retry = Retry()
    seconds_so_far: float = 0  # since this process first looked at the app
    family: Family = Family()

    @property
    def trigger(self) -> Trigger | None:
        trigger = self.requests.trigger
        is_open = trigger and not self.command and trigger.id != self.record.status.handled_trigger
        return trigger if is_open else None

    @property
    def is_rollback(self) -> bool:
        """Of the app, or of its stage until that has been applied."""
        ours, status = self.app.member, self.record.status
        has_arrived = (
            ours and status.member and status.member.placement == ours.placement and status.is_applied
        )
        return self.goal.is_pinned or bool(ours and ours.is_rollback and not has_arrived)

    @property
    def subject(self) -> object:
        """What a failure is about. A commit to another app may settle a conflict with it."""
        revision = self.goal.revision
        return revision.render, self.app, revision.commit.revision if self.record.status.contested else ""
