"""What is known of one app between syncs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from gitsync.config.applying import ClusterRef
from gitsync.model.changes import Action, Change
from gitsync.model.commit import Commit
from gitsync.model.objects import Json, ObjectId
from gitsync.model.release import Release
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.state.inventory import Inventory


class Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Target(Stored):
    """What is synced to where. A one-shot sync that differs from it is refused."""

    repo: str = ""  # as the user wrote it, without credentials
    source: str = ""  # the same in its canonical spelling
    ref: str | None = None
    path: str = "."
    namespace: str = ""
    values: tuple[str, ...] = ()  # given with --values, where no configuration holds them
    cluster: str = ""  # the address of another cluster; empty for the one that holds the state
    cluster_ref: dict[str, str | None] | None = None  # its kubeconfig and context, for `uninstall`
    service_account: str | None = None  # the user that is impersonated

    def as_settings(self) -> dict[str, object]:
        """The fields of an App that lead here."""
        return {
            "path": self.path,
            "namespace": self.namespace or None,
            "cluster": ClusterRef(**self.cluster_ref) if self.cluster_ref else None,
            "service_account": self.service_account and "/".join(self.service_account.split(":")[2:]),
        }


class Attempt(Stored):
    commit: Commit
    render: str = ""  # with the commit, it tells one revision from another
    settings: str = ""  # a key of Status.settings
    chart: str = ""  # the name and exact version of a published chart
    started: datetime
    finished: datetime | None = None
    outcome: Outcome = Outcome.RUNNING
    message: str = ""
    written: dict[Action, int] = {}
    steps: dict[str, float] = {}  # seconds, in the order they ran
    rollback: bool = False
    by: str = ""  # who asked for it
    deleted: tuple[ObjectId, ...] = ()  # the first of those that it has pruned
    approved_by: str = ""
    inconclusive: bool = False  # it failed as gitsync could not see, which says nothing against it

    def is_of(self, commit: str, render: str) -> bool:
        """Where either has no digest, as it did not render, it may be any revision of its commit."""
        return self.commit.revision == commit and not (self.render and render and self.render != render)


class Hold(Stored):
    """A prune that waits for approval. The inventory marks its objects."""

    id: str  # changes with the set, so an approval covers exactly what was shown
    reason: str
    since: datetime
    # Judged by its size, which later commits could dilute: it stands until approved or reverted.
    sticky: bool = False
    blockers: tuple[str, ...] = ()  # apps that may want the objects, and do not render


class Drift(Stored):
    change: Change
    seen: datetime
    reverted: bool


class AutomaticPin(Stored):
    """Set by `rollbackOnFailure`."""

    revision: str
    render: str = ""
    failed_revision: str
    failed_render: str  # the pin clears when the app's render differs from this


class Lineage(Stored):
    """Of an app that is declared in Git."""

    parent: str
    root: str
    kind: str
    namespace: str = ""
    name: str
    part: int = 1  # which of an Application's sources
    made_by: str = ""  # the ApplicationSet or the pattern
    digest: str = ""  # of the declaration that it last followed
    is_automatic: bool = True  # neither suspended in Git nor synced by hand
    is_gone: bool = False


class Waiting(Stored):
    """The newest commit, where something keeps it out and it would change the app."""

    commit: Commit
    render: str = ""
    because: str
    error: str = ""  # why it would fail
    changes: tuple[Change, ...] | None = None  # deletions first; None for a wait that is soon over
    more: int = 0  # changes that there is no room for


class Membership(Stored):
    """Of an app that is one target of a fleet."""

    stage: str = ""
    cluster: str = ""
    placement: int = 0  # the one that the rest of the status speaks of
    healthy_since: datetime | None = None  # with this render applied, and without a break


class Status(Stored):
    target: Target = Target()
    configured_in: str = ""  # a digest of the configuration's path; empty for `--from`
    daemon: bool = False
    left_behind: bool = False
    app: str = ""  # whose objects these are, where the record is what that app left on another cluster

    member: Membership | None = None
    lineage: Lineage | None = None
    declarations: str = ""  # the digests of those that it has put in force, with spaces between
    children: int = 0
    trial: str = ""  # the other tool that still manages it

    commit: Commit | None = None  # the last one attempted
    render: str = ""  # a digest of what that commit rendered
    applied_revision: str | None = None  # the last one that applied cleanly; drift is reverted to it
    applied_render: str = ""  # empty while the cluster may hold a mix of two renders
    applied_settings: str = ""
    healthy_revision: str | None = None
    healthy_render: str = ""
    settings: dict[str, str] = {}  # the render settings that history refers to, encrypted, newest first
    sync: SyncStatus = SyncStatus.OUT_OF_SYNC
    health: Health = Health.UNKNOWN
    message: str = ""
    since: datetime | None = None  # when sync or health last changed
    retry_at: datetime | None = None

    causes: tuple[tuple[ObjectId, str], ...] = ()  # the objects that failed the last sync
    contested: tuple[ObjectId, ...] = ()  # wanted, but another app has them
    released: tuple[str, ...] = ()  # UIDs, newest first, of objects that were let go and keep the marks
    notices: tuple[str, ...] = ()
    is_suspended: bool = False  # by its settings
    closed: str = ""  # what must end before anything is written
    waiting: Waiting | None = None
    queued: tuple[ObjectId, ...] = ()  # what the last commit has yet to write
    pending: tuple[Change, ...] = ()  # known and not yet applied
    hold: Hold | None = None
    drift: tuple[Drift, ...] = ()  # newest first
    history: tuple[Attempt, ...] = ()  # newest first

    installed: bool = False  # install hooks have had their turn
    hooks_due: bool = False
    releases: tuple[Release, ...] | None = None  # of its charts, newest first; None where none were counted
    pin: AutomaticPin | None = None
    failing: bool = False  # a `failed` alert is out, and its `recovered` is owed
    alerted_hold: str = ""
    alerted_suspension: datetime | None = None
    handled_trigger: str = ""

    @property
    def is_applied(self) -> bool:
        """Whether the last commit attempted is in the cluster, whole."""
        return bool(self.render) and self.render == self.applied_render and self.sync is not SyncStatus.FAILED


class Claim(Stored):
    """The right to write an app's objects. Each new holder raises the epoch."""

    holder: str = ""
    epoch: int = 0


@dataclass(frozen=True)
class Record:
    name: str
    status: Status = field(default_factory=Status)
    claim: Claim = field(default_factory=Claim)
    inventory: Inventory = field(default_factory=dict)
    # An object of the inventory that is not in here is healthy, with nothing to say.
    verdicts: Mapping[ObjectId, Verdict] = field(default_factory=dict)
    # The inventory could not be read whole, so it is empty and must be rebuilt.
    damaged: bool = False
    # Something other than gitsync wrote it last, so it may be older than the objects.
    restored: bool = False
    # The ConfigMap that this was read from; None for an app that has no record yet.
    stored: Json | None = field(default=None, compare=False, repr=False)

    @property
    def is_spent(self) -> bool:
        """The app has left Git, and nothing of it is left."""
        lineage = self.status.lineage
        return bool(lineage and lineage.is_gone) and not (self.inventory or self.damaged)

    def held(self) -> list[ObjectId]:
        return sorted(
            key for key, entry in self.inventory.items() if entry.prune and entry.prune.state == "held"
        )
