"""Reads what a reconcile starts from. A daemon and a command differ here, and hardly anywhere else."""

import time
from collections.abc import Callable
from dataclasses import replace

from gitsync.apps.tips import Tip
from gitsync.apps.tree.surroundings import TREE
from gitsync.apps.versions import has_range
from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.controller.dependencies import dependencies_of
from gitsync.controller.downgrades import chart_downgrade, tag_downgrade
from gitsync.controller.family import family_of, trial_of
from gitsync.controller.memory import Memory
from gitsync.controller.precedence import why_overtaken
from gitsync.controller.requeue import Requeue
from gitsync.controller.situation import Goal, Inputs, Key, Situation
from gitsync.controller.targets import resolve_target
from gitsync.engine.assess.verdicts import hook_at_work
from gitsync.engine.context import Context, LookedUp
from gitsync.engine.runtime import Runtime, source_of
from gitsync.engine.setup import SyncOptions
from gitsync.model.clock import now
from gitsync.model.errors import ClusterUnreachable, StateError, UsageError
from gitsync.model.events import Notice
from gitsync.source.sources import source_key
from gitsync.state.overview import Overview
from gitsync.state.record import Record, Status
from gitsync.state.requests import Requests, cached_requests, read_requests

CLAIM_POLL_SECONDS = 0.25
# How long a daemon waits for a fetch that it needs before it repairs without.
FETCH_SECONDS = 2


class Loader:
    def __init__(
        self, runtime: Runtime, overview: Overview | None, options_for: Callable[[App], SyncOptions] | None
    ) -> None:
        self._runtime, self._overview, self._options_for = runtime, overview, options_for

    async def load(self, key: Key, memory: Memory) -> Inputs | Requeue:
        runtime, record = self._runtime, memory.record
        if record is None or runtime.daemon:
            record = memory.record = await runtime.store.read(key.app, fresh=memory.conflicts > 0)
        app = runtime.registry.apps.get(key.app)
        if app is None or Key.of(app) != key:
            return Requeue()
        options = self._options_for(app) if self._options_for else None
        if options and memory.seen_on_record is None:
            memory.seen_on_record = record.status.commit.revision if record.status.commit else ""
        if not (options and options.preview) and await runtime.is_claimed(record):
            return self._wait_for_claim(app, record, memory, options)
        memory.blocked_since = None
        if wait := self._wait_for_tree(app, memory):
            return wait
        inputs = await (
            self._for_command(app, record, memory, options)
            if options
            else self._for_daemon(app, record, memory)
        )
        if isinstance(inputs, Requeue):
            return inputs
        fleet = (
            runtime.registry.fleets.by_name.get(fleet_of(app.name)) if app.member and not options else None
        )
        upcoming = fleet.upcoming.get(app.name) if fleet else None
        inputs = replace(inputs, family=await family_of(runtime, app, bool(options)), upcoming=upcoming)
        if inputs.is_preview or not (snapshot := inputs.tip.snapshot):
            return inputs
        return replace(
            inputs, dependencies=await dependencies_of(runtime, self._overview, app, snapshot.commit.revision)
        )

    async def context(self, inputs: Inputs, notice: Callable[[str], None], looked_up: LookedUp) -> Context:
        runtime, app = self._runtime, inputs.app
        asked = inputs.requests

        def is_outdated() -> bool:
            requests = cached_requests(runtime.store.client, app.name, app.stage)
            are_same = (requests.suspend, requests.pin, requests.adopt) == (
                asked.suspend,
                asked.pin,
                asked.adopt,
            )
            return not are_same or runtime.registry.apps.get(app.name) is not app

        key = await runtime.key(create=True) if runtime.daemon else runtime.known_key
        adopt = bool(inputs.command and inputs.command.adopt)
        adopting = app.model_copy(update={"adopt": True}) if asked.adopt and not asked.adopt.back else app
        ctx = runtime.context(
            adopting, inputs.destination, key, notice, adopt, is_outdated if runtime.daemon else None
        )
        return replace(ctx, looked_up=looked_up)

    async def situation(self, ctx: Context, inputs: Inputs, goal: Goal, memory: Memory) -> Situation:
        runtime, app, record = self._runtime, inputs.app, inputs.record
        if goal.error and inputs.command:
            is_out_of_reach = isinstance(goal.error, UsageError | ClusterUnreachable)
            if inputs.is_preview or is_out_of_reach:
                raise goal.error
        for note in inputs.family.notes:
            ctx.notice(note)
        overtaken = ""
        if inputs.command and not (inputs.is_preview or memory.rollout):
            overtaken = await why_overtaken(runtime.tips, app, record.status, memory.seen_on_record or "")
        may_start = goal.desired and not inputs.is_preview and goal.revision.render != record.status.render
        return Situation(
            app,
            inputs.destination.target,
            record,
            inputs.requests,
            goal,
            memory.rollout,
            inputs.command,
            runtime.configured_in,
            inputs.dependencies,
            await hook_at_work(ctx, record.inventory, goal.revision.render) if may_start else None,
            overtaken,
            memory.retry,
            time.monotonic() - memory.created_at,
            replace(inputs.family, trial=await trial_of(runtime, ctx, inputs, goal, memory)),
        )

    def _wait_for_tree(self, app: App, memory: Memory) -> Requeue | None:
        """A commit may change the app's settings together with its files."""
        doubt = self._runtime.registry.doubt(app.name)
        if not (doubt and doubt.is_pending):
            memory.doubted_since = None
            return None
        self._runtime.subscriptions.add(app.name, (TREE, doubt.app))
        memory.doubted_since = memory.doubted_since or time.monotonic()
        left = memory.doubted_since + FETCH_SECONDS - time.monotonic()
        return Requeue(FETCH_SECONDS) if self._options_for else Requeue(left) if left > 0 else None

    def _wait_for_claim(
        self, app: App, record: Record, memory: Memory, options: SyncOptions | None
    ) -> Requeue:
        lease, memory.record = record.claim.holder.partition("/")[0], None
        if memory.blocked_since is None:
            memory.blocked_since = time.monotonic()
            self._runtime.emit(
                Notice(app.name, f"waiting for another sync of this app to end (Lease {lease})")
            )
        patience = max((options and options.timeout) or app.timeout, 2 * self._runtime.lease.seconds)
        if options and time.monotonic() - memory.blocked_since > patience:
            raise StateError(
                f"another gitsync is still syncing {app.name} (Lease {lease}). Try again when it ends"
            )
        return Requeue(CLAIM_POLL_SECONDS)

    async def _for_daemon(self, app: App, record: Record, memory: Memory) -> Inputs | Requeue:
        runtime, status, tip = self._runtime, record.status, self._runtime.tips.of(app)
        assert self._overview
        requests = await read_requests(runtime.store.client, app.name, app.stage)
        if requests.trigger and requests.trigger.id not in (status.handled_trigger, memory.seen_trigger):
            memory.seen_trigger, memory.needs_fetch_after = requests.trigger.id, time.monotonic()
            memory.tip.retry_now()
        was_held, memory.is_held = memory.is_held, bool(requests.pin or requests.suspension(now()))
        if was_held and not memory.is_held:  # The fix may have been pushed since the last poll.
            memory.needs_fetch_after = time.monotonic()
        if (
            status.commit
            and status.commit.revision != memory.seen_on_record
            and tip.snapshot
            and not app.is_placed
        ):
            recorded = status.commit.revision
            # Once we have seen a record, even an ancestor in its place may come from a force push.
            is_explained = memory.seen_on_record is None and tip.snapshot.contains(recorded)
            if not (is_explained or recorded == tip.snapshot.commit.revision or tip.error):
                memory.needs_fetch_after = (
                    time.monotonic()
                )  # Another process knows a commit that may be later.
            memory.seen_on_record = recorded
        awaits_versions = has_range(app) and self._awaits_versions(app, record, memory)
        if awaits_fetch := awaits_versions or tip.asked_at <= memory.needs_fetch_after:
            runtime.subscriptions.add(app.name, source_key(app))
            left = max(memory.needs_fetch_after, memory.created_at) + FETCH_SECONDS - time.monotonic()
            if left > 0:
                return Requeue(left)
        record, destination = await resolve_target(runtime, app, record, None)
        recorded_tips = self._overview.tips(runtime.store.namespace)
        tip = self._within_ranges(app, tip, record.status)
        exact = runtime.tips.versions.resolved(app).app
        return Inputs(app, exact, record, requests, destination, tip, None, awaits_fetch, recorded_tips)

    def _awaits_versions(self, app: App, record: Record, memory: Memory) -> bool:
        versions, history = self._runtime.tips.versions, record.status.history
        exact, recorded = versions.resolved(app).app, history[0].chart if history else ""
        if recorded != memory.seen_chart and chart_downgrade(app, exact, record.status):
            memory.needs_fetch_after = time.monotonic()  # Another process may have seen a newer list.
        memory.seen_chart = recorded
        if is_awaited := versions.of(app).asked_at <= memory.needs_fetch_after:
            self._runtime.subscriptions.add(app.name, versions.key(app))
        return is_awaited

    def _within_ranges(self, app: App, tip: Tip, status: Status) -> Tip:
        """With no files to build, unless each range has a version that may run."""
        exact, error = self._runtime.tips.versions.resolved(app)
        error = error or chart_downgrade(app, exact, status)
        if tip.snapshot and not error:
            error = tag_downgrade(app, source_of(app), tip.snapshot.commit, status)
        return replace(tip, snapshot=None, error=tip.error or error) if error or has_range(exact) else tip

    async def _for_command(self, app: App, record: Record, memory: Memory, options: SyncOptions) -> Inputs:
        runtime = self._runtime
        heeds_requests = not options.preview and memory.rollout is None
        requests = (
            await read_requests(runtime.store.client, app.name, app.stage) if heeds_requests else Requests()
        )
        fetching = runtime.tips.fetch_once(app)
        if has_range(app):
            await runtime.tips.versions.fetch_once(app)
        tip = self._within_ranges(app, await fetching, record.status)
        if tip.error and (options.preview or record.stored is None):
            raise tip.error  # A mistyped source must not leave an app behind.
        record, destination = await resolve_target(runtime, app, record, options)
        return Inputs(
            app, runtime.tips.versions.resolved(app).app, record, requests, destination, tip, options
        )
