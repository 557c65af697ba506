"""The status of a fleet, from its progress and its targets' records. Pure."""

from collections.abc import Mapping

from gitsync.model.commit import Commit
from gitsync.model.status import Health, SyncStatus, Verdict, overall
from gitsync.state.record import Status, Target
from gitsync.state.stages import Awaits, Progress, StageProgress

MAX_LINES = 20
_WORST_FIRST = (SyncStatus.FAILED, SyncStatus.HELD, SyncStatus.SUSPENDED, SyncStatus.OUT_OF_SYNC)


def in_its_stage(name: str, status: Status, progress: Progress) -> Status:
    """A target's record does not change for a commit that leaves its objects as they are."""
    stage = progress.stage(status.member.stage) if status.member and not status.left_behind else None
    if not (status.member and stage and (placement := stage.placed.get(name))):
        return status
    if status.member.placement != placement.id:
        return status.but(sync=SyncStatus.OUT_OF_SYNC) if status.sync is SyncStatus.SYNCED else status
    commit = progress.commit(stage.revision if placement.step == stage.step else placement.candidate)
    if not (commit and status.is_applied) or status.pin:
        return status
    is_healthy = status.healthy_render == status.render
    return status.but(
        commit=commit, healthy_revision=commit.revision if is_healthy else status.healthy_revision
    )


def healthy_in(stage: StageProgress) -> int:
    """The last candidate that has been healthy on all its targets."""
    return stage.revision if stage.awaits is Awaits.SOAK else max(stage.passed, default=0)


def fleet_status(progress: Progress, recorded: Mapping[str, Status]) -> Status:
    wanted = [name for stage in progress.stages for name in stage.targets]
    targets = {name: recorded[name] for name in wanted if name in recorded and not recorded[name].left_behind}
    statuses, first = targets.values(), next(iter(targets.values()), Status())
    syncs = {each.sync for each in statuses} | ({SyncStatus.FAILED} if progress.error else set())
    if len(targets) < len(wanted) or not _has_arrived(progress):
        syncs.add(SyncStatus.OUT_OF_SYNC)
    if any(each.awaits is Awaits.RESUME for each in progress.stages):
        syncs.add(SyncStatus.SUSPENDED)
    commit, healthy = _revisions(progress, targets)
    return Status(
        target=_common_target(progress, [each.target for each in statuses]),
        daemon=any(each.daemon for each in statuses),
        lineage=first.lineage,
        commit=commit,
        healthy_revision=healthy,
        sync=next((each for each in _WORST_FIRST if each in syncs), SyncStatus.SYNCED),
        health=overall(Verdict(each.health) for each in statuses) if targets else Health.UNKNOWN,
        message=_message(progress, targets, wanted),
        since=max((each.since for each in statuses if each.since), default=None),
    )


def _has_arrived(progress: Progress) -> bool:
    """Whether every target has been given the newest revision."""
    head = progress.head
    return not progress.is_staged or all(
        head and stage.revision == head.id and name in stage.placed and stage.placed[name].step == stage.step
        for stage in progress.stages
        for name in stage.targets
    )


def _revisions(progress: Progress, targets: Mapping[str, Status]) -> tuple[Commit | None, str | None]:
    if progress.is_staged:
        healthy = progress.commit(min(map(healthy_in, progress.stages)))
        return progress.head.commit if progress.head else None, healthy.revision if healthy else None
    latest = max(
        targets.values(), key=lambda each: each.since.timestamp() if each.since else 0, default=Status()
    )
    everywhere = {each.healthy_revision for each in targets.values()}
    return latest.commit, everywhere.pop() if len(everywhere) == 1 else None


def _common_target(progress: Progress, targets: list[Target]) -> Target:
    shared = (
        {name: value for name, value in targets[0] if all(getattr(each, name) == value for each in targets)}
        if targets
        else {}
    )
    return Target(repo=progress.repo).but(**shared)


def _message(progress: Progress, targets: Mapping[str, Status], wanted: list[str]) -> str:
    lines = progress.error.splitlines()
    waiting = [each for each in progress.stages if each.awaits not in (Awaits.NOTHING, Awaits.EARLIER_STAGE)]
    lines += (f"stage {each.name} waits for {each.waiting_for}" for each in waiting)
    told = " ".join(lines)
    lines += (
        f"{name}: {status.message.splitlines()[0]}"
        for name, status in targets.items()
        if status.message and f"{name}:" not in told
    )
    if not progress.is_staged:
        lines += (f"{name}: it has not been synced yet" for name in wanted if name not in targets)
    return "\n".join(
        [*lines[:MAX_LINES], *([f"... and {len(lines) - MAX_LINES} more"] if lines[MAX_LINES:] else [])]
    )
