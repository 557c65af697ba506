"""What is the matter with an app, and what to do about it."""

import re
from collections.abc import Iterator
from datetime import datetime

from gitsync.cli.words import span_between
from gitsync.model.commit import short
from gitsync.model.plural import counted
from gitsync.model.status import Health, SyncStatus
from gitsync.state.overview import AppView
from gitsync.state.stages import Awaits


def is_failing(view: AppView) -> bool:
    return view.status.sync is SyncStatus.FAILED or view.status.health is Health.DEGRADED


def is_held(view: AppView) -> bool:
    return view.status.sync is SyncStatus.HELD


def with_ages(message: str, now: datetime) -> str:
    """A record holds the time at which a deletion began, as an age would have to be rewritten."""
    return re.sub(
        r"(?<=Being deleted )since (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)",
        lambda found: f"for {span_between(datetime.fromisoformat(found[1]), now)}",
        message,
    )


def causes(view: AppView) -> list[str]:
    """The recorded message, then each unready object that it does not explain."""
    message = view.status.message
    unready = [(key, verdict) for key, verdict in view.objects().items() if not verdict.ready]
    unready.sort(key=lambda item: item[1].health is not Health.DEGRADED)
    return message.splitlines() + [
        f"{key}: {verdict.message or verdict.health}" for key, verdict in unready if f"{key}:" not in message
    ]


def conditions(view: AppView) -> Iterator[str]:
    """What the words for sync and health do not tell."""
    if pin := view.requests.pin:
        by = f" by {pin.by}" if pin.by else ""
        yield f"Pinned to {short(pin.revision)}{by}: new commits are not applied"
    elif automatic := view.status.pin:
        yield f"Rolled back to {short(automatic.revision)}, as {short(automatic.failed_revision)} failed"
    if left := [each.name for each in view.targets if each.status.left_behind]:
        yield f"Left behind, with their objects: {', '.join(left)}"
    if view.status.left_behind:
        yield "Left behind: no configuration has this app any more, and its objects remain"


def next_step(view: AppView, now: datetime) -> str:
    """Empty where nothing needs doing, or waiting is all there is to do."""
    name, status = view.name, view.status
    if status.message.startswith("being uninstalled"):
        return f"`gitsync uninstall {name}` finishes that"
    if status.left_behind:
        return f"put it back in the configuration, or delete it with `gitsync uninstall {name}`"
    if view.progress and not view.requests.suspension(now):
        return _next_for_fleet(view, now)
    if status.sync is SyncStatus.SUSPENDED or view.requests.pin:
        return f"`gitsync resume {name}` follows Git again"
    if status.pin:
        return f"push a fix, or try the failed commit again with `gitsync resume {name}`"
    if status.hold and status.sync is not SyncStatus.FAILED:
        how = f"gitsync approve {name}" if status.daemon else "gitsync sync --approve-prune"
        return f"`{how}` deletes {counted(len(view.record.held()), 'object')}; a revert cancels that"
    if not status.daemon and not view.ok:
        return f"{'fix the cause and ' if is_failing(view) else ''}run `gitsync sync` again"
    if not is_failing(view):
        return ""
    step = "push a fix"
    is_staged = status.member and status.member.stage
    if status.healthy_revision and status.applied_revision != status.healthy_revision and not is_staged:
        step += f", or return to {short(status.healthy_revision)} with `gitsync rollback {name}`"
    if status.retry_at and status.retry_at > now:
        step += f"; the next retry is in {span_between(now, status.retry_at)}"
    return step


def _next_for_fleet(view: AppView, now: datetime) -> str:
    for stage in view.stages:
        awaits, where = stage.progress.awaits, f"{view.name} --stage {stage.name}"
        if awaits is Awaits.APPROVAL and stage.offered:
            return f"`gitsync promote {where} --revision {short(stage.offered.revision)}` lets it in"
        if stage.requests.suspension(now):
            return f"`gitsync resume {where}` lets the stage move again"
        if awaits is Awaits.FIX:
            may_return = stage.progress.steps[1:] and not stage.progress.rejected
            return "push a fix" + (f", or go back with `gitsync rollback {where}`" if may_return else "")
    steps = (next_step(each, now) for each in view.members if not (view.stages and is_failing(each)))
    return next(filter(None, steps), "")
