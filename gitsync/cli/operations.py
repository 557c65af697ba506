"""Judges each request against the app's state, writes it, and says what will follow."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gitsync.cli.advice import has_daemon
from gitsync.cli.output import result, say
from gitsync.cli.records import Records, Where, open_records
from gitsync.cli.signals import run_async
from gitsync.cli.words import counted
from gitsync.config.names import can_be_fetched
from gitsync.model.commit import short
from gitsync.model.errors import GitsyncError, UsageError
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state.overview import AppView
from gitsync.state.record import Attempt
from gitsync.state.requests import Adoption, Approval, Pin, Resumption, Suspension, Trigger

MAX_REASON_LENGTH = 500


def operate(where: Where, app: str, action: Callable[["Operator"], Awaitable[None]]) -> None:
    async def run() -> None:
        async with open_records(where) as records:
            await action(Operator(records, records.app(app)))

    run_async(run())


@dataclass(frozen=True)
class Operator:
    records: Records
    view: AppView

    async def trigger(self, rerun: bool, regenerate: bool) -> None:
        self._need_daemon(f"Sync it yourself with `gitsync sync{' --rerun' if rerun else ''}`")
        await self.records.request(self.view, "trigger", Trigger(rerun=rerun, regenerate=regenerate))
        result(f"Asked the daemon to sync {self.view.name}{' and rerun its failed Jobs' if rerun else ''}")
        self._tell_delays()

    async def suspend(self, seconds: float | None, reason: str) -> None:
        if len(reason) > MAX_REASON_LENGTH:
            raise UsageError(f"--reason is longer than {MAX_REASON_LENGTH} characters. Shorten it")
        by, now = await self.records.user(), datetime.now(UTC)
        until = now + timedelta(seconds=seconds) if seconds else None
        suspension = Suspension(since=now, until=until, reason=" ".join(reason.split()), by=by)
        await self.records.request(self.view, "suspend", suspension)
        result(f"{self.view.name} is {suspension.describe()}")
        say(f"`gitsync resume {self.view.name}` ends that{' sooner' if until else ''}.")

    async def resume(self, keep_pin: bool) -> None:
        view, ended = self.view, []
        # The pin goes first, so that the daemon never applies one that is about to be lifted.
        if view.requests.pin and not keep_pin:
            await self.records.request(view, "pin", None)
        if view.status.pin and not keep_pin:
            await self.records.request(
                view, "resume", Resumption(failed_revision=view.status.pin.failed_revision)
            )
        if view.requests.suspend:
            await self.records.request(view, "suspend", None)
        if view.status.sync is SyncStatus.SUSPENDED:
            ended.append("suspended")
        if view.pinned_to and not keep_pin:
            ended.append(f"pinned to {short(view.pinned_to)}")
        if ended:
            result(f"{view.name} is no longer {' or '.join(ended)}")
        else:
            result(f"{view.name} is not suspended{'' if keep_pin else ' or pinned'}; nothing changed")

    async def approve(self) -> None:
        view, held = self.view, self.view.record.held()
        if not view.status.hold:
            if below := [each.name for each in self.records.overview.descendants(view) if each.status.hold]:
                raise GitsyncError(
                    f"{view.name} has no prune of its own. Approve each below it: {', '.join(below)}"
                )
            raise GitsyncError(f"{view.name} has no prune to approve. See `gitsync status {view.name}`")
        await self.records.request(view, "approve", Approval(hold=view.status.hold.id))
        result(
            "\n".join([f"Approved deleting {counted(len(held), 'object')}:", *(f"  {key}" for key in held)])
        )
        if has_daemon(view):
            self._tell_delays()
        else:
            say(f"note: no daemon has {view.name}, so nothing goes yet. Run `gitsync sync --approve-prune`")

    async def rollback(self, to: str | None) -> None:
        view = self.view
        attempt = _in_history(view, to) if to else previous_healthy(view)
        commit = attempt.commit
        if not can_be_fetched(commit.revision, view.status.target.repo):
            raise GitsyncError(
                f"{view.name} comes from files, which keep no history. Restore them and sync again"
            )
        self._need_daemon(f"Sync that commit yourself with `gitsync sync --from URL --ref {commit.revision}`")
        status = view.record.status
        is_same_commit = (
            status.commit and status.commit.revision == commit.revision and attempt.render != status.render
        )
        if attempt.settings not in status.settings and (attempt.settings or (is_same_commit and not to)):
            cause = f"the settings that {view.name} ran {short(commit.revision)} with are not stored"
            raise GitsyncError(f"{cause}. Restore them in the configuration")
        if is_same_commit and attempt.settings and attempt.settings == status.history[0].settings:
            cause = f"{view.name} ran the same commit and settings before, with other values from the cluster"
            raise GitsyncError(f"{cause}. Restore the ConfigMap, Secret or other object that it reads")
        pin = Pin(revision=commit.revision, render=attempt.render, by=await self.records.user())
        await self.records.request(view, "pin", pin)
        subject = f" ({commit.subject})" if commit.subject else ""
        result(f"Pinned {view.name} to {short(commit.revision)}{subject}")
        say(f"New commits are not applied until `gitsync resume {view.name}`.")
        self._tell_delays(" --keep-pin")

    async def adopt(self, back: bool) -> None:
        view = self.view
        if not (view.status.lineage or view.status.children):
            raise GitsyncError(f"{view.name} is in no tree of apps. Give it `adopt: true`, or suspend it")
        self._need_daemon("Run `gitsync sync --adopt`")
        adoption, views = (
            Adoption(back=back, by=await self.records.user()),
            [view, *self.records.overview.descendants(view)],
        )
        for each in views if back else views[::-1]:  # So that no child of an adopted app is still on trial.
            await self.records.request(each, "adopt", adoption)
        apps = view.name + (f" and {counted(len(views) - 1, 'app')} below it" if views[1:] else "")
        result(
            f"Handed {apps} back; start the other tool again"
            if back
            else f"Asked the daemon to take over {apps}"
        )
        self._tell_delays()

    def _need_daemon(self, instead: str) -> None:
        if not has_daemon(self.view):
            raise GitsyncError(f"no daemon has {self.view.name}, so nobody would act on this. {instead}")

    def _tell_delays(self, resume_options: str = "") -> None:
        name = self.view.name
        if self.records.overview.daemon([self.view]) == "down":
            say("note: the daemon is down; it will act on this when it is back")
        if self.view.status.sync is SyncStatus.SUSPENDED:
            say(
                f"note: {name} is suspended, so nothing happens until `gitsync resume {name}{resume_options}`"
            )


def previous_healthy(view: AppView) -> Attempt:
    """The most recent healthy revision before the current one. Each further rollback goes further back."""
    status = view.record.status  # Without the inherited tip, which is in no history.
    pin = view.requests.pin or status.pin
    current, render = (
        (pin.revision, pin.render)
        if pin
        else (status.commit.revision if status.commit else "", status.render)
    )
    attempts = [attempt for attempt in status.history if not attempt.rollback]
    start = next((index for index, each in enumerate(attempts) if each.is_of(current, render)), 0)
    for attempt in attempts[start:]:
        was_healthy = attempt.outcome is Outcome.HEALTHY or attempt.is_of(
            status.healthy_revision or "", status.healthy_render
        )
        if was_healthy and not attempt.is_of(current, render):
            return attempt
    raise GitsyncError(
        f"{view.name} has no healthy commit before {short(current) or 'now'} in its history. "
        f"Choose one from `gitsync history {view.name}` with --to, or revert in Git"
    )


def _in_history(view: AppView, wanted: str) -> Attempt:
    """Of a commit that ran with several settings, the last healthy attempt."""
    worst_first = sorted(
        view.status.history, key=lambda each: (each.outcome is Outcome.HEALTHY, each.started)
    )
    commits = {attempt.commit.revision: attempt for attempt in worst_first}
    found = [commit for sha, commit in commits.items() if sha.startswith((wanted, f"sha256:{wanted}"))]
    if len(found) != 1:
        problem = "matches several commits" if found else "is not"
        raise GitsyncError(
            f"{wanted} {problem} in the history of {view.name}. See `gitsync history {view.name}`"
        )
    return found[0]
