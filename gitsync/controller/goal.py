"""Selects the revision that an app should run, and builds it and the one that it last applied."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from gitsync.controller import pins, settings
from gitsync.controller.downgrades import chart_of
from gitsync.controller.memory import Earlier, Memory, Role
from gitsync.controller.situation import Goal, Inputs, KeptOut
from gitsync.engine.build import YOUNG_SECONDS, Build
from gitsync.engine.context import LookedUp
from gitsync.engine.decision import Decision, Deploy, Wait
from gitsync.engine.plan.changes import Applied
from gitsync.engine.rollout import Revision
from gitsync.engine.runtime import Runtime
from gitsync.model.commit import Commit, short
from gitsync.model.errors import GitsyncError
from gitsync.model.redact import masked
from gitsync.model.status import SyncStatus
from gitsync.state import tips
from gitsync.state.key import DigestKey

LOOKUP_SECONDS = 2
RETRY_SECONDS = 5

_UNKNOWN = Revision(Commit(""))  # until a fetch has succeeded


@dataclass(frozen=True)
class Goals:
    runtime: Runtime
    inputs: Inputs
    memory: Memory

    async def build(self, now: datetime) -> Goal:
        inputs, app, tip, status = self.inputs, self.inputs.exact, self.inputs.tip, self.inputs.record.status
        build = Build(app, tip.snapshot, error=inputs.destination.error)
        if tip.snapshot and not build.error:
            build = await self.memory.tip.build(
                app, tip.snapshot, inputs.destination, inputs.record, inputs.is_preview
            )
        automatic = (
            pins.automatic_pin(app, status, inputs.requests, build.digest, now)
            if self.runtime.daemon
            else None
        )
        pinned = pins.pinned_attempt(status, inputs.requests, automatic, now) if self.runtime.daemon else None
        if pinned:
            kept_out = (
                KeptOut(tip.snapshot.commit, build.desired, build.error, "the app is rolled back")
                if tip.snapshot
                else None
            )
            build = await self._other("pinned", pinned.commit.revision, pinned.settings)
            revision = Revision(pinned.commit, build.digest or "", pinned.settings, chart=pinned.chart)
            goal = Goal(
                revision,
                build.desired,
                build.error,
                is_new=True,
                is_pinned=True,
                automatic_pin=automatic,
                tip=kept_out,
            )
        else:
            await self._forget("pinned")
            goal = await self._at_tip(build)
        return replace(goal, error=goal.error and masked(goal.error))

    async def kept_out(self, goal: Goal, decision: Decision) -> KeptOut | None:
        inputs, memory, commit = self.inputs, self.memory, goal.revision.commit
        if inputs.upcoming and not inputs.destination.error:
            app, next_commit, because = inputs.upcoming
            memory.upcoming = memory.upcoming or memory.new_builder()
            build = await memory.upcoming.build(app, next_commit.revision, inputs.destination, inputs.record)
            return KeptOut(next_commit, build.desired, build.error, because)
        if builder := memory.upcoming:
            memory.upcoming = None
            await builder.close()
        if goal.is_pinned or not (isinstance(decision, Wait) and decision.because and commit.revision):
            return goal.tip
        return KeptOut(
            commit,
            goal.desired,
            goal.error,
            decision.because,
            decision.hands_off or inputs.app.sync == "manual",
        )

    def seconds_to_wait(self, goal: Goal) -> float | None:
        """None to go on. Just after a start, the render under way is most likely the one to repair from."""
        if self.runtime.registry.apps.get(self.inputs.app.name) is not self.inputs.app:
            return 0  # Its settings have changed meanwhile.
        if goal.desired or goal.error or self.memory.deployed:
            return None
        if self.inputs.record.stored is None:
            return YOUNG_SECONDS  # A new app is recorded once it has rendered.
        left = YOUNG_SECONDS - self.memory.tip.age
        # A new commit must not leave the app green meanwhile, but one that is known to wait does not.
        status = self.inputs.record.status
        is_news = goal.is_new and (status.sync is SyncStatus.SYNCED or not status.waiting)
        return None if is_news or goal.is_pinned or left <= 0 else left

    def looked_up(self, goal: Goal) -> LookedUp:
        """A command applies what it first read, as Helm does."""
        if not (self.runtime.daemon and goal.desired):
            return {}
        return (self.memory.others["pinned"].builder if goal.is_pinned else self.memory.tip).looked_up()

    def retry_in(self) -> float | None:
        builders = (self.memory.tip, *(each.builder for each in self.memory.others.values()))
        times = (seconds for each in builders if (seconds := each.retry_in()) is not None)
        return min(times, default=RETRY_SECONDS if self.inputs.destination.error else None)

    async def applied(self, goal: Goal, decision: Decision) -> Applied:
        """Drift is repaired from these, whatever the tip holds."""
        status, deployed = self.inputs.record.status, self.memory.deployed
        at_hand = [each for each in (goal.desired, self.memory.tip.desired, *deployed) if each]
        has_it = (
            any(each.digest == status.applied_render for each in at_hand)
            if status.applied_render
            else deployed
        )
        if has_it or not status.applied_revision:
            await self._forget("applied")
            return Applied(at_hand, is_complete=True, current=goal.desired)
        if not self.runtime.daemon or (
            isinstance(decision, Deploy) and not decision.rollout.continues(self.memory.rollout)
        ):
            return Applied(at_hand, current=goal.desired)
        build = await self._other("applied", status.applied_revision, status.applied_settings)
        is_complete = not build.is_pending or self.memory.others["applied"].builder.age > YOUNG_SECONDS
        return Applied([*at_hand, *filter(None, [build.desired])], is_complete, goal.desired)

    async def _at_tip(self, build: Build) -> Goal:
        inputs, tip, status = self.inputs, self.inputs.tip, self.inputs.record.status
        if inputs.awaits_fetch or (tip.snapshot is None and tip.error is None):
            return Goal(_UNKNOWN)
        if tip.error or tip.snapshot is None:
            return Goal(_UNKNOWN, error=tip.error)
        revision = Revision(tip.snapshot.commit, build.digest or "", chart=chart_of(inputs.exact))
        revision = await self._with_settings(revision, build)
        recorded = tips.inherit(inputs.app.name, status, inputs.recorded_tips).commit
        is_new = not recorded or recorded.revision != revision.commit.revision
        if status.applied_settings and revision.settings:
            is_new |= status.applied_settings != revision.settings
        seconds = (tip.seconds, build.seconds)
        return Goal(revision, build.desired, build.error, build.render is not None, is_new, seconds=seconds)

    async def _with_settings(self, revision: Revision, build: Build) -> Revision:
        """Where the settings are what has changed, the revision says so, and blames no commit's author."""
        runtime, app, status = self.runtime, self.inputs.exact, self.inputs.record.status
        is_recorded = status.render == revision.render != ""
        if status.commit and status.commit.revision == revision.commit.revision and is_recorded:
            revision = replace(revision, commit=replace(status.commit, tag=revision.commit.tag))
        is_worth_keeping = runtime.daemon or (runtime.configured_in and not is_recorded)
        if self.inputs.is_preview or not is_worth_keeping or not (key := await runtime.key(create=True)):
            return replace(revision, settings=status.applied_settings if is_recorded else "")
        if self.memory.settings is None or self.memory.settings[0] is not app:
            self.memory.settings = app, settings.id_of(settings.settings_of(app), key)
        name, last = self.memory.settings[1], status.history[0].settings if status.history else ""
        if name == last and name in status.settings:
            return replace(revision, settings=name)
        revision = replace(
            revision, settings=name, encrypted_settings=settings.encrypted(settings.settings_of(app), key)
        )
        return (
            revision if is_recorded or build.is_pending else await self._described(revision, build, last, key)
        )

    async def _described(self, revision: Revision, build: Build, last: str, key: DigestKey) -> Revision:
        app, status, commit = self.inputs.exact, self.inputs.record.status, revision.commit
        old = settings.stored(status, last, key)
        if old is None or not (changed := ", ".join(settings.differences(old, settings.settings_of(app)))):
            return revision
        recorded = status.history[0].commit.revision
        same_files = recorded == commit.revision
        if not same_files:
            with suppress(GitsyncError, TimeoutError):
                async with asyncio.timeout(LOOKUP_SECONDS):
                    same_files = build.holds_in((await self.runtime.tips.sources.at(app, recorded)).tree)
        if same_files:
            return replace(
                revision, commit=replace(commit, author="", subject=f"Settings changed: {changed}")
            )
        return replace(
            revision, commit=replace(commit, subject=f"{commit.subject} (settings changed: {changed})")
        )

    async def _other(self, role: Role, commit: str, settings_id: str) -> Build:
        inputs, app, known = self.inputs, self.inputs.exact, self.memory.others.get(role)
        if inputs.destination.error:
            return Build(app, error=inputs.destination.error)
        if known is None or known.configured is not app or known.settings != settings_id:
            earlier = app
            if settings_id and self.memory.settings != (app, settings_id):
                old = settings.stored(inputs.record.status, settings_id, await self.runtime.key(create=False))
                if old is None and role == "pinned":
                    cause = f"the settings that {short(commit)} ran with are lost"
                    return Build(
                        app,
                        error=GitsyncError(f"{cause}. Restore them in the configuration, and resume the app"),
                    )
                earlier = app if old is None else settings.with_settings(app, old)
            builder = known.builder if known else self.memory.new_builder()
            known = self.memory.others[role] = Earlier(builder, app, settings_id, earlier)
        return await known.builder.build(known.app, commit, inputs.destination, inputs.record)

    async def _forget(self, role: Role) -> None:
        if known := self.memory.others.pop(role, None):
            await known.builder.close()
