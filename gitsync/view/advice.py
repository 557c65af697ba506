"""What is the matter with an app, and what to do about it. Pure."""

import re
from collections.abc import Iterator
from datetime import datetime

from gitsync.model.commit import short
from gitsync.model.durations import span_between
from gitsync.model.plural import counted
from gitsync.model.status import Health, SyncStatus
from gitsync.state.encoding import MAX_LISTED
from gitsync.state.record import Drift
from gitsync.state.stages import Awaits
from gitsync.state.views import AppView


def is_failing(view: AppView) -> bool:
    """Also under a suspension, which hides a failed sync from `status.sync`."""
    return view.record.status.sync is SyncStatus.FAILED or view.status.health is Health.DEGRADED


def with_ages(message: str, now: datetime) -> str:
    """A record holds the time at which a deletion began, as an age would have to be rewritten."""
    return re.sub(
        r"(?<=Being deleted )since (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)",
        lambda found: f"for {span_between(datetime.fromisoformat(found[1]), now)}",
        message,
    )


def recorded(view: AppView) -> list[str]:
    """Without what `conditions` tells of."""
    message = (view.record.status if view.status.sync is SyncStatus.SUSPENDED else view.status).message
    is_told = view.status.waiting and not view.is_staged
    return [each for each in message.splitlines() if not (is_told and each.startswith("a commit waits"))]


def causes(view: AppView) -> list[str]:
    """The recorded message, then each unready object that it does not explain."""
    lines = recorded(view)
    unready = [
        (key, each) for key, each in view.unready().items() if not any(f"{key}:" in it for it in lines)
    ]
    unready.sort(key=lambda item: item[1].health is not Health.DEGRADED)
    return lines + [f"{key}: {verdict.message or verdict.health}" for key, verdict in unready]


def conditions(view: AppView, now: datetime) -> Iterator[str]:
    """What the words for sync and health do not tell."""
    status, approval = view.status, view.requests.approve
    if status.sync is SyncStatus.SUSPENDED and status.message != view.record.status.message:
        yield f"It is {status.message}"
    if pin := view.requests.pin:
        by = f" by {pin.by}" if pin.by else ""
        if view.revision == pin.revision and pin.render in ("", status.render):
            yield f"Pinned to {short(pin.revision)}{by}: new commits are not applied"
        else:
            yield f"A rollback to {short(pin.revision)} was requested{by}. It waits {_obstacle(view, now)}"
    elif automatic := status.pin:
        yield f"Rolled back to {short(automatic.revision)}, as {short(automatic.failed_revision)} failed"
    if approval and view.is_approved:
        by = f" by {approval.by}" if approval.by else ""
        yield f"The prune was approved{by}. It waits {_obstacle(view, now)}"
    if (waiting := status.waiting) and not view.is_staged:
        subject = f' "{waiting.commit.subject}"' if waiting.commit.subject else ""
        author = f" by {waiting.commit.author}" if waiting.commit.author else ""
        fate = ", and would fail" if waiting.error else ""
        is_told = any(waiting.because in each for each in recorded(view))
        cause = "" if is_told else f": {waiting.because}"
        yield f"{short(waiting.commit.revision)}{subject}{author} waits{fate}{cause}"
    for stage in view.stages:
        if stage.waiting and (waiting := stage.waiting[0]).error:
            yield f"{short(waiting.commit.revision)} would fail in stage {stage.name}"
    if left := [each.name for each in view.targets if each.status.left_behind]:
        yield f"Left behind, with their objects: {', '.join(left)}"
    if status.left_behind:
        yield "Left behind: no configuration has this app any more, and its objects remain"


def fate_of(drift: Drift, view: AppView) -> str:
    pending = view.status.pending
    has_ended = len(pending) < MAX_LISTED and all(each.object != drift.change.object for each in pending)
    return "reverted" if drift.reverted else "no longer differs" if has_ended else "not reverted"


def _obstacle(view: AppView, now: datetime) -> str:
    if view.requests.suspension(now) or view.status.is_suspended:
        return "until it is resumed"
    if not view.has_daemon:
        return "for the next `gitsync sync --approve-prune`"
    return f"for {view.status.closed or 'the daemon'}"


def next_step(view: AppView, now: datetime) -> str:
    """Empty where nothing needs doing, or waiting is all there is to do."""
    name, status = view.name, view.status
    if status.message.startswith("being uninstalled"):
        return f"`gitsync uninstall {name}` finishes that"
    if status.left_behind:
        return f"put it back in the configuration, or delete it with `gitsync uninstall {name}`"
    if status.is_suspended:
        return "remove `suspend` from its settings"
    if view.requests.suspension(now):
        if view.requests.pin and view.revision != view.requests.pin.revision:
            return f"`gitsync resume {name} --keep-pin` lets the rollback go ahead"
        return f"`gitsync resume {view.suspended_as}` follows Git again"
    if view.progress:
        return _next_for_fleet(view, now)
    if view.requests.pin:
        return f"push a fix; then `gitsync resume {name}` follows Git again"
    if status.pin:
        return f"push a fix, or try the failed commit again with `gitsync resume {name}`"
    if status.hold and status.sync is not SyncStatus.FAILED and not (view.is_approved and status.daemon):
        how = f"gitsync approve {name}" if status.daemon else "gitsync sync --approve-prune"
        return f"`{how}` deletes {counted(len(view.record.held()), 'object')}; a revert cancels that"
    if not status.daemon and not view.ok:
        return f"{'fix the cause and ' if is_failing(view) else ''}run `gitsync sync` again"
    if not is_failing(view):
        return ""
    step = "push a fix"
    if status.healthy_revision and status.applied_revision != status.healthy_revision and not view.is_staged:
        step += f", or return to {short(status.healthy_revision)} with `gitsync rollback {name}`"
    return step


def _next_for_fleet(view: AppView, now: datetime) -> str:
    for stage in view.stages:
        awaits, where = stage.progress.awaits, f"{view.name} --stage {stage.name}"
        if awaits is Awaits.APPROVAL and stage.offered:
            return f"`gitsync promote {where} --revision {stage.offered_name}` lets it in"
        if stage.requests.suspension(now):
            return f"`gitsync resume {where}` lets the stage move again"
        if awaits is Awaits.FIX:
            may_return = (
                any(each.has_passed for each in stage.progress.steps[1:]) and not stage.progress.rejected
            )
            return "push a fix" + (f", or go back with `gitsync rollback {where}`" if may_return else "")
    return next(filter(None, (next_step(each, now) for each in view.members if not each.ok)), "")
