"""Follows an app's record until a revision is healthy, has failed or has taken too long."""

import time

from gitsync.cli.advice import causes, has_daemon
from gitsync.cli.output import result, say
from gitsync.cli.records import Records, Where, open_records
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.errors import GitsyncError
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state import tips
from gitsync.state.overview import AppView

MAX_CAUSES = 10


async def wait_until_healthy(where: Where, app: str, wanted: str, timeout: float) -> None:
    """Raises GitsyncError otherwise."""
    said: set[str] = set()
    async with open_records(where, watch=True) as records:
        deadline = time.monotonic() + timeout
        async for _ in records.changes():
            view = records.find(app)
            if view and records.overview.is_healthy_at(view, revision := _spelled(view, wanted)):
                result(_success(view, revision))
                return
            if view and (failure := _failure(records, view, revision)):
                raise GitsyncError(failure)
            situation = _situation(records, view, revision) if view else f"no app named {app} is recorded yet"
            if time.monotonic() >= deadline:
                raise GitsyncError(
                    f"{app} is not healthy at {short(wanted)} after {format_duration(timeout)}: {situation}. "
                    f"See `gitsync status{f' {app}' if view else ''}`"
                )
            if situation not in said:
                said.add(situation)
                say(f"Waiting for {short(wanted)}: {situation}")


def _spelled(view: AppView, wanted: str) -> str:
    """A digest is shown without its prefix, and people copy that. An artifact also goes by its commit."""
    for commit in (view.status.commit, *(each.commit for each in view.status.history)):
        if commit and commit.made_from.startswith(wanted):
            return commit.revision
    is_digest = (view.revision or "").startswith("sha256:")
    return f"sha256:{wanted.removeprefix('sha256:')}" if is_digest else wanted


def _success(view: AppView, wanted: str) -> str:
    healthy = view.status.healthy_revision or ""
    later = "" if healthy.startswith(wanted) else f", which contains {short(wanted)}"
    return f"{view.name} is healthy at {short(healthy)}{later}"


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
    return text if has_daemon(view) else f"{text}, and no daemon has it"
