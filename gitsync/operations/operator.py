"""Judges each request against the app's state, and says what will follow. It writes nothing itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gitsync.config.names import fleet_of
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.errors import GitsyncError, UsageError
from gitsync.model.plural import counted
from gitsync.model.status import SyncStatus
from gitsync.operations.operation import Operation, Write
from gitsync.operations.revisions import described, earlier_step, to_promote, to_return_to
from gitsync.state.overview import Overview
from gitsync.state.requests import Adoption, Approval, Pin, Promotion, Resumption, Suspension, Trigger
from gitsync.state.views import AppView, StageView, waiting_in

MAX_REASON_LENGTH = 500


@dataclass(frozen=True)
class Operator:
    """Each method raises GitsyncError, with the reason, if the request makes no sense now."""

    overview: Overview
    view: AppView
    by: str
    now: datetime

    def trigger(self, rerun: bool = False, regenerate: bool = False, *, is_bound: bool = False) -> Operation:
        """`is_bound` lets an app that syncs only when asked take only the revision that waits."""
        view = self.view
        self._need_daemon(f"Sync it yourself with `gitsync sync{' --rerun' if rerun else ''}`")
        trigger, writes = Trigger(rerun=rerun, regenerate=regenerate, by=self.by), []
        for each in {each.name: each for each in (view, *view.members)}.values():
            render = each.status.waiting.render if each.status.waiting else each.status.render
            writes.append(
                Write(each.name, "trigger", trigger.but(render=render or "none") if is_bound else trigger)
            )
        what = f"sync {view.name}{' and rerun its failed Jobs' if rerun else ''}"
        waiting = list(waiting_in([each for each in view.members if not each.is_staged]).values())
        will = f"The daemon will fetch and {what}, and retry what has failed"
        return Operation(will, f"Asked the daemon to {what}", writes, self._delays(), view.revision, waiting)

    def suspend(self, seconds: float | None = None, reason: str = "", stage: str = "") -> Operation:
        if len(reason) > MAX_REASON_LENGTH:
            raise UsageError(f"--reason is longer than {MAX_REASON_LENGTH} characters. Shorten it")
        until = self.now + timedelta(seconds=seconds) if seconds else None
        suspension = Suspension(since=self.now, until=until, reason=" ".join(reason.split()), by=self.by)
        subject, span = (
            self._subject(stage),
            f"for {format_duration(seconds)}" if seconds else "until it is resumed",
        )
        return Operation(
            f"No commit will be applied to {subject}, and no drift undone, {span}",
            f"{subject} is {suspension.describe()}",
            [Write(self.view.name, "suspend", suspension, stage)],
            [f"`gitsync resume {self._arguments(stage)}` ends that{' sooner' if until else ''}."],
            seconds,
        )

    def resume(self, keep_pin: bool = False, stage: str = "") -> Operation:
        view, subject = self.view, self._subject(stage)
        stages = [view.stage(stage)] if stage else view.stages
        apps = list(
            {each.name: each for each in (stages[0].targets if stage else (*view.members, view))}.values()
        )
        # The pins go first, so that the daemon never applies one that is about to be lifted.
        writes = [] if keep_pin else list(self._unpinning(apps, stages))
        writes += (Write(view.name, "suspend", None, each.name) for each in stages if each.requests.suspend)
        writes += (Write(each.name, "suspend", None) for each in apps if each.requests.suspend)
        is_suspended = any(each.requests.suspension(self.now) for each in (*apps, *stages))
        is_in_force = stage and view.requests.suspension(self.now)
        pins = dict.fromkeys(short(each.pinned_to) for each in apps if each.pinned_to)
        ended = ["suspended"] if is_suspended and not is_in_force else []
        if not keep_pin:
            ended += [f"pinned to {', '.join(pins)}"] if pins else []
            ended += ["held after a rollback"] if any(each.progress.rejected for each in stages) else []
        notes = (
            [f"note: all of {view.name} is suspended until `gitsync resume {view.name}`"]
            if is_in_force
            else []
        )
        if not ended:
            nothing = f"{subject} is not suspended{'' if keep_pin else ' or pinned'}; nothing changed"
            return Operation(nothing, nothing, writes, notes)
        waiting = list(waiting_in(apps).values())
        will = f"{subject} will no longer be {' or '.join(ended)}" + (
            f". Next in line is {described(each.commit for each in waiting)}" if waiting else ""
        )
        return Operation(will, f"{subject} is no longer {' or '.join(ended)}", writes, notes, ended, waiting)

    def approve(self) -> Operation:
        view = self.view
        if not (holds := [(each, each.status.hold) for each in view.members if each.status.hold]):
            if below := [
                each.name
                for each in self.overview.descendants(view)
                if any(it.status.hold for it in each.members)
            ]:
                raise GitsyncError(
                    f"{view.name} has no prune of its own. Approve each below it: {', '.join(below)}"
                )
            hint = (
                f"`gitsync promote {view.name} --stage NAME` approves a revision"
                if view.stages
                else f"See `gitsync status {view.name}`"
            )
            raise GitsyncError(f"{view.name} has no prune to approve. {hint}")
        held = [
            f"  {key}{f' ({each.name})' if view.progress else ''}"
            for each, _ in holds
            for key in each.record.held()
        ]
        by_hand = f"note: no daemon has {view.name}, so nothing goes yet. Run `gitsync sync --approve-prune`"
        return Operation(
            "\n".join([f"{counted(len(held), 'object')} will be deleted:", *held]),
            "\n".join([f"Approved deleting {counted(len(held), 'object')}:", *held]),
            [Write(each.name, "approve", Approval(hold=hold.id, by=self.by)) for each, hold in holds],
            self._delays() if view.has_daemon else [by_hand],
        )

    def rollback(self, to: str | None = None, stage: str = "") -> Operation:
        view = self.view
        if view.is_staged:
            stage = view.status.member.stage if view.status.member else ""
            raise UsageError(
                f"a stage moves as one. Run `gitsync rollback {fleet_of(view.name)} --stage {stage}`"
            )
        if stage or view.stages:
            return self._roll_back_stage(to, stage)
        attempts = {each.name: to_return_to(each, to) for each in view.members}
        commits = [each.commit for each in attempts.values()]
        self._need_daemon(
            f"Sync that commit yourself with `gitsync sync --from URL --ref {commits[0].revision}`"
            if commits
            else ""
        )
        pins = {
            name: Pin(revision=each.commit.revision, render=each.render, by=self.by)
            for name, each in attempts.items()
        }
        until = f"New commits are not applied until `gitsync resume {view.name}`."
        is_delayed = view.status.sync is SyncStatus.SUSPENDED
        return Operation(
            f"{view.name} will return to {described(commits)}, and take no new commit until it is resumed",
            f"Asked to pin {view.name} to {described(commits)}"
            if is_delayed
            else f"Pinned {view.name} to {described(commits)}",
            [Write(name, "pin", pin) for name, pin in pins.items()],
            [until, *self._delays(" --keep-pin")],
            view.revision,
        )

    def promote(self, stage: str, revision: str | None = None, is_hotfix: bool = False) -> Operation:
        view, entered = self.view, self.view.stage(stage)
        candidate = to_promote(view, entered, revision, is_hotfix)
        commit, how = candidate.commit, " as a hotfix, ahead of the earlier stages" if is_hotfix else ""
        promotion = Promotion(
            how="hotfix" if is_hotfix else "approved",
            candidate=candidate.id,
            revision=commit.revision,
            by=self.by,
        )
        return Operation(
            f"Stage {stage} of {view.name} will take {described([commit])}{how}",
            f"Promoted {described([commit])} to stage {stage} of {view.name}{how}",
            [Write(view.name, "promote", promotion, stage)],
            self._stage_delays(entered),
            lets_in=[each for each in entered.waiting if each.commit == commit],
        )

    def adopt(self, back: bool = False) -> Operation:
        view = self.view
        if not any(each.status.lineage or each.status.children for each in view.members):
            raise GitsyncError(f"{view.name} is in no tree of apps. Give it `adopt: true`, or suspend it")
        self._need_daemon("Run `gitsync sync --adopt`")
        adoption, below = Adoption(back=back, by=self.by), self.overview.descendants(view)
        writes = [Write(it.name, "adopt", adoption) for each in (view, *below) for it in each.members]
        apps = view.name + (f" and {counted(len(below), 'app')} below it" if below else "")
        done = (
            f"Handed {apps} back; start the other tool again"
            if back
            else f"Asked the daemon to take over {apps}"
        )
        # Children first, so that no child of an adopted app is still on trial.
        return Operation(done, done, writes if back else writes[::-1], self._delays())

    def _roll_back_stage(self, to: str | None, name: str) -> Operation:
        view = self.view
        if not name:
            names = ", ".join(each.name for each in view.stages)
            raise UsageError(f"app {view.name} has stages. Choose one with --stage: {names}")
        step = earlier_step(view, stage := view.stage(name), to)
        request = Promotion(
            how="rollback", candidate=step.candidate, revision=step.commit.revision, by=self.by
        )
        hold = f"It stays there until a fix reaches it, or `gitsync resume {self._arguments(name)}`."
        return Operation(
            f"Stage {name} of {view.name} will return to {described([step.commit])}, until a fix reaches it",
            f"Returning stage {name} of {view.name} to {described([step.commit])}",
            [Write(view.name, "promote", request, name)],
            [hold, *self._stage_delays(stage)],
            stage.progress.step,
        )

    def _unpinning(self, apps: Sequence[AppView], stages: Sequence[StageView]) -> Iterator[Write]:
        for each in apps:
            if each.requests.pin:
                yield Write(each.name, "pin", None)
            if each.status.pin:
                yield Write(each.name, "resume", Resumption(failed_revision=each.status.pin.failed_revision))
        for stage in (each for each in stages if each.progress.rejected):
            yield Write(self.view.name, "promote", Promotion(how="resume", by=self.by), stage.name)

    def _subject(self, stage: str) -> str:
        return f"stage {self.view.stage(stage).name} of {self.view.name}" if stage else self.view.name

    def _arguments(self, stage: str) -> str:
        return f"{self.view.name} --stage {stage}" if stage else self.view.name

    def _need_daemon(self, instead: str) -> None:
        if not self.view.has_daemon:
            raise GitsyncError(f"no daemon has {self.view.name}, so nobody would act on this. {instead}")

    def _delays(self, resume_options: str = "") -> list[str]:
        name, notes = self.view.name, self._if_down()
        if self.view.status.sync is SyncStatus.SUSPENDED:
            notes.append(
                f"note: {name} is suspended, so nothing happens until `gitsync resume {name}{resume_options}`"
            )
        return notes

    def _stage_delays(self, stage: StageView) -> list[str]:
        notes = (
            self._if_down()
            if self.view.has_daemon
            else ["note: no daemon has it; the next `gitsync sync` acts on this"]
        )
        if stage.requests.suspension(self.now):
            notes.append(f"note: stage {stage.name} is suspended, so nothing happens until it is resumed")
        return notes

    def _if_down(self) -> list[str]:
        is_down = self.overview.daemon([self.view]) == "down"
        return ["note: the daemon is down; it will act on this when it is back"] if is_down else []
