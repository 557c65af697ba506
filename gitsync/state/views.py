"""One app, or one stage, with all that is recorded and asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitsync.config.names import fleet_of
from gitsync.model.changes import Action
from gitsync.model.commit import Commit
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json, ObjectId
from gitsync.model.status import Health, SyncStatus, Verdict, overall
from gitsync.state.fleet_status import healthy_in
from gitsync.state.record import Record, Status, Waiting
from gitsync.state.requests import Requests
from gitsync.state.stages import Progress, StageProgress, Step

_FINE = Verdict(Health.HEALTHY)
_QUEUED = Verdict(Health.PROGRESSING, "Waiting to be applied")


@dataclass(frozen=True)
class AppView:
    name: str
    state_namespace: str
    record: Record
    requests: Requests
    # The record's status with the inherited tip and any suspension laid over it. Show this one.
    status: Status
    # Of a fleet, whose record and status stand for those of its targets.
    progress: Progress | None = None
    targets: tuple["AppView", ...] = ()
    stages: tuple["StageView", ...] = ()

    def stage(self, name: str) -> "StageView":
        if found := next((each for each in self.stages if each.name == name), None):
            return found
        known = (
            f"It has: {', '.join(each.name for each in self.stages)}" if self.stages else "Leave out --stage"
        )
        raise UsageError(f"app {self.name} has no stage {name}. {known}")

    @property
    def members(self) -> list["AppView"]:
        """The targets that it has now. For an app that is no fleet, itself."""
        return [each for each in self.targets if not each.status.left_behind] if self.progress else [self]

    @property
    def revision(self) -> str | None:
        return self.status.commit.revision if self.status.commit else None

    @property
    def parent(self) -> str | None:
        return self.status.lineage.parent if self.status.lineage else None

    @property
    def ok(self) -> bool:
        return self.status.sync is SyncStatus.SYNCED and self.status.health is Health.HEALTHY

    @property
    def has_daemon(self) -> bool:
        return self.status.daemon and not self.status.left_behind

    @property
    def is_staged(self) -> bool:
        """Whether it is a target in a stage."""
        return bool(self.status.member and self.status.member.stage)

    @property
    def is_approved(self) -> bool:
        hold, approval = self.status.hold, self.requests.approve
        return bool(hold and approval and approval.hold == hold.id)

    @property
    def belongs_to(self) -> list[str]:
        """Its fleet, or else its parent."""
        return (
            [fleet_of(self.name)]
            if self.status.member and "." in self.name
            else [*filter(None, [self.parent])]
        )

    @property
    def suspended_as(self) -> str:
        """The arguments that its suspension was asked for with."""
        return self.requests.suspended_as or self.name

    @property
    def pinned_to(self) -> str | None:
        pin = self.requests.pin or self.status.pin
        return pin.revision if pin else None

    def objects(self) -> dict[ObjectId, Verdict]:
        """The objects that Git wants, those that failed to apply, and hooks and prunes in trouble."""
        wanted = (key for key, entry in self.record.inventory.items() if not (entry.prune or entry.hook))
        listed = {key: self.record.verdicts.get(key, _FINE) for key in wanted}
        return dict(sorted((listed | dict.fromkeys(self.queued(), _QUEUED) | self.unready()).items()))

    def unready(self) -> dict[ObjectId, Verdict]:
        failed = {key: Verdict(Health.DEGRADED, cause, final=True) for key, cause in self.status.causes}
        return {key: each for key, each in self.record.verdicts.items() if not each.ready} | failed

    def queued(self) -> set[ObjectId]:
        """Those that the last commit has not reached yet. What is only intended has no UID."""
        if self.record.status.sync is SyncStatus.SYNCED:
            return set()
        intended = (
            key for key, each in self.record.inventory.items() if not (each.uid or each.run or each.prune)
        )
        return {*self.status.queued, *intended} - self.unready().keys()

    def waiting(self) -> list[tuple[str, Waiting]]:
        """The commits that wait, each with the stage or the target that it waits to enter, if any."""
        found = []
        for stage, targets in [(each.name, each.targets) for each in self.stages] or [("", (*self.members,))]:
            distinct = waiting_in(targets)
            for name, waiting in distinct.items():
                found.append(
                    (stage if len(distinct) == 1 else f"{stage} ({name})" if stage else name, waiting)
                )
        return found

    def steps(self) -> list[tuple[str, Step]]:
        """Of all its stages, newest first."""
        steps = ((stage.name, step) for stage in self.stages for step in stage.progress.steps)
        return sorted(steps, key=lambda each: -each[1].id)

    def departing(self) -> dict[ObjectId, str]:
        """The objects that Git has dropped and that are still there, each with the reason."""
        return {
            key: verdict.message if (verdict := self.record.verdicts.get(key)) else ""
            for key, entry in sorted(self.record.inventory.items())
            if entry.prune
        }

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "sync": self.status.sync.value,
            "health": self.status.health.value,
            "revision": self.revision,
            "healthyRevision": self.status.healthy_revision,
            "message": self.status.message,
            "leftBehind": self.status.left_behind,
            "objects": [
                key._asdict() | {"health": verdict.health.value, "message": verdict.message}
                for key, verdict in self.objects().items()
            ],
            "parent": self.parent,
            "stateNamespace": self.state_namespace,
            "pinnedRevision": self.pinned_to,
            "held": [key._asdict() for key in self.record.held()],
            "since": self.status.since.isoformat() if self.status.since else None,
            "waiting": self.status.waiting and _waiting_json(self.status.waiting),
            "cluster": (self.status.member and self.status.member.cluster) or None,
            "stages": [each.as_json() for each in self.stages],
            "targets": [
                each.as_json() for each in self.targets if each.status.left_behind or not self.stages
            ],
        }


@dataclass(frozen=True)
class StageView:
    progress: StageProgress
    of_fleet: Progress
    requests: Requests
    targets: tuple[AppView, ...]

    @property
    def name(self) -> str:
        return self.progress.name

    @property
    def commit(self) -> Commit | None:
        return self.of_fleet.commit(self.progress.revision)

    @property
    def offered(self) -> Commit | None:
        return self.of_fleet.commit(self.progress.offered)

    @property
    def offered_name(self) -> str:
        return self.of_fleet.name_of(self.progress.offered)

    @property
    def waiting(self) -> list[Waiting]:
        return list(waiting_in(self.targets).values())

    @property
    def health(self) -> Health:
        return (
            overall(Verdict(each.status.health) for each in self.targets) if self.targets else Health.UNKNOWN
        )

    def as_json(self) -> Json:
        healthy, stage = self.of_fleet.commit(healthy_in(self.progress)), self.progress
        return {
            "name": self.name,
            "revision": self.commit and self.commit.revision,
            "healthyRevision": healthy and healthy.revision,
            "waitingFor": stage.waiting_for,
            "until": stage.until.isoformat() if stage.until else None,
            "nextRevision": self.offered and self.offered.revision,
            "health": self.health.value,
            "targets": [each.as_json() for each in self.targets],
        }


def waiting_in(targets: Sequence[AppView]) -> dict[str, Waiting]:
    """For one target of each render. What would fail comes first, then what would delete."""

    def urgency(name: str) -> tuple[bool, bool]:
        return not found[name].error, all(
            each.action is not Action.PRUNE for each in found[name].changes or ()
        )

    found = {each.name: each.status.waiting for each in targets if each.status.waiting}
    distinct: dict[object, str] = {}
    for name in sorted(found, key=urgency):
        distinct.setdefault((found[name].render, found[name].error), name)
    return {name: found[name] for name in distinct.values()}


def _waiting_json(waiting: Waiting) -> Json:
    commit = waiting.commit
    return {
        "revision": commit.revision,
        "subject": commit.subject,
        "author": commit.author,
        "because": waiting.because,
        "error": waiting.error,
        "moreChanges": waiting.more,
        "changes": [each.object._asdict() | {"action": each.action.value} for each in waiting.changes or ()],
    }
