"""Follows an app's record until a revision is healthy, has failed or has taken too long."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from gitsync.cli.output import result, say
from gitsync.cli.records import Records, Where, open_records
from gitsync.config.names import fleet_of
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.errors import GitsyncError
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state import tips
from gitsync.state.stages import Awaits
from gitsync.state.views import AppView, StageView
from gitsync.view.advice import causes

MAX_CAUSES = 10


async def wait_until_healthy(where: Where, app: str, wanted: str, timeout: float, stage: str = "") -> None:
    """Raises GitsyncError otherwise."""
    said: set[str] = set()
    async with open_records(where, watch=True) as records:
        deadline = time.monotonic() + timeout
        async for _ in records.changes():
            view = records.find(app)
            situation, behind = f"no app named {app} is recorded yet", None
            if view:
                revision = _spelled(view, wanted)
                if not (lagging := list(_lagging(records, view, revision, stage))):
                    result(_success(view, revision, stage))
                    return
                if failure := _stopped(records, view, revision, stage):
                    raise GitsyncError(failure)
                for each, _ in lagging:
                    if failure := _failure(
                        records, each, revision if _is_beside(each, view) else each.revision or ""
                    ):
                        raise GitsyncError(failure)
                behind, why = lagging[0]
                situation = why or _situation(
                    records, behind, revision if _is_beside(behind, view) else behind.revision or ""
                )
                situation = situation if behind is view else f"{behind.name}: {situation}"
            if time.monotonic() >= deadline:
                raise GitsyncError(
                    f"{app} is not healthy at {short(wanted)} after {format_duration(timeout)}: {situation}. "
                    f"See `gitsync status{f' {app}' if view else ''}`"
                )
            if situation not in said:
                said.add(situation)
                say(f"Waiting for {short(wanted)}: {situation}")


def _is_beside(view: AppView, root: AppView) -> bool:
    one, other = view.status.target, root.status.target
    if fleet_of(view.name) == root.name:
        return True
    return (one.source, one.ref) == (other.source, other.ref)


def _lagging(records: Records, view: AppView, revision: str, stage: str) -> Iterator[tuple[AppView, str]]:
    """Of the app and those below it. One from another source must be healthy as it is now declared."""
    below = [
        each
        for each in records.overview.descendants(view)
        if each.status.lineage and not each.status.lineage.is_gone
    ]
    counts, wanted = (
        Counter(each.parent for each in below),
        {each.name: each for each in (view, *view.targets)},
    )
    stages = [view.stage(stage)] if stage else None
    for each in (view, *below):
        lineage, parent = each.status.lineage, wanted.get(each.parent or "")
        if each is not view and not (lineage and parent and lineage.is_automatic):
            continue
        wanted[each.name] = each
        is_as_declared = each is view or (
            lineage and parent and lineage.digest and lineage.digest in parent.status.declarations
        )
        if each.progress:
            yield from _lagging_targets(records, each, revision if _is_beside(each, view) else "", stages)
            if any(counts[target.name] < target.status.children for target in each.members):
                yield each, "an app that it declares is not recorded yet"
        elif not (records.overview.is_healthy_at(each, revision) if _is_beside(each, view) else each.ok):
            yield each, ""
        elif not is_as_declared:
            yield each, "it has not taken up its new declaration"
        elif counts[each.name] < each.status.children:
            yield each, "an app that it declares is not recorded yet"


def _lagging_targets(
    records: Records, fleet: AppView, revision: str, stages: Sequence[StageView] | None
) -> Iterator[tuple[AppView, str]]:
    """With no revision, each must be at its newest."""
    assert fleet.progress
    if not (revision or fleet.ok):
        yield fleet, ""
    recorded = {each.name: each for each in fleet.members}
    for stage in [each.progress for each in stages] if stages else fleet.progress.stages:
        why = f"stage {stage.name} waits for {stage.waiting_for}" if stage.waiting_for else ""
        for name in stage.targets if revision else ():
            if name not in recorded:
                yield fleet, why or f"{name} is not recorded yet"
            elif not records.overview.is_healthy_at(recorded[name], revision):
                yield (fleet, why) if why else (recorded[name], "")


def _stopped(records: Records, view: AppView, wanted: str, last: str) -> str:
    """Whether it has failed for good in a stage on its way."""
    for stage in view.stages:
        failures = (_failure(records, each, wanted) for each in stage.targets)
        if stage.progress.awaits is Awaits.FIX and (failure := next(filter(None, failures), "")):
            return f"{short(wanted)} has stopped at stage {stage.name}: {failure}"
        if stage.name == last:
            break
    return ""


def _spelled(view: AppView, wanted: str) -> str:
    """A digest is shown without its prefix, and people copy that. An artifact also goes by its commit."""
    for commit in (view.status.commit, *(each.commit for each in view.status.history)):
        if commit and commit.made_from.startswith(wanted):
            return commit.revision
    is_digest = (view.revision or "").startswith("sha256:")
    return f"sha256:{wanted.removeprefix('sha256:')}" if is_digest else wanted


def _success(view: AppView, wanted: str, stage: str) -> str:
    healthy = (view.stage(stage).targets if stage else view.members)[-1].status.healthy_revision or ""
    later = "" if healthy.startswith(wanted) else f", which contains {short(wanted)}"
    return f"{view.name} is healthy{f' in {stage}' if stage else ''} at {short(healthy)}{later}"


def _contains(records: Records, view: AppView, revision: str | None, wanted: str) -> bool:
    return tips.contains(revision, wanted, records.overview.tips(view.state_namespace))


def _failure(records: Records, view: AppView, wanted: str) -> str:
    """Empty while the revision may still become healthy without anyone's help."""
    status = view.record.status
    if status.pin and not _contains(records, view, status.pin.revision, wanted):
        failed = status.pin.failed_revision
        if _contains(records, view, failed, wanted):
            return (
                f"{short(failed)} failed, so {view.name} was rolled back. See `gitsync history {view.name}`"
            )
    if not _contains(records, view, view.revision, wanted):
        return ""
    attempt_failed = bool(status.history) and status.history[0].outcome is Outcome.FAILED
    is_final = status.retry_at is None or any(verdict.final for verdict in view.record.verdicts.values())
    if attempt_failed and is_final:
        return "\n".join([f"{view.name} failed at {short(view.revision)}", *causes(view)[:MAX_CAUSES]])
    return ""


def _situation(records: Records, view: AppView, wanted: str) -> str:
    status = view.status
    if records.overview.daemon([view]) == "down":
        return "the daemon is down"
    if status.sync is SyncStatus.SUSPENDED:
        return f"the app is {status.message}"
    if _contains(records, view, view.revision, wanted):
        return next(iter(causes(view)), f"the app is {status.sync}, {status.health}").rstrip(".")
    if view.pinned_to:
        return f"the app is pinned to {short(view.pinned_to)}"
    text = f"the app is still at {short(view.revision) or 'no revision'}"
    if status.sync is SyncStatus.FAILED and status.message:
        text += f" ({status.message.splitlines()[0]})"
    return text if view.has_daemon else f"{text}, and no daemon has it"
