"""Reads how a fleet's targets are doing, moves its revisions on, and gives each target its own."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from gitsync.apps.fleets import Fleet, Upcoming, is_same
from gitsync.apps.versions import has_range
from gitsync.config.app import App
from gitsync.config.fleets import in_stage
from gitsync.config.names import can_be_fetched
from gitsync.controller import settings
from gitsync.controller.comparisons import RETRY_SECONDS, Comparisons
from gitsync.controller.downgrades import refusal
from gitsync.controller.family import family_of
from gitsync.controller.placing import Placing, range_of, settings_in
from gitsync.controller.promotion import Condition, Rules, Seen, advance, with_head
from gitsync.controller.stage_news import news_of
from gitsync.engine.runtime import Runtime
from gitsync.model.clock import now
from gitsync.model.errors import GitsyncError, SourceError, StateError
from gitsync.model.redact import redact
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.source import urls
from gitsync.state import layout
from gitsync.state.encoding import clip
from gitsync.state.key import DigestKey
from gitsync.state.record import Membership, Record
from gitsync.state.requests import Requests, of_stage, read_requests
from gitsync.state.stages import Awaits, Candidate, Progress, StageProgress, decode_progress, encode_progress

# How long a promotion waits for a comparison before it goes on without.
COMPARE_SECONDS = 0.3
CONFIRM_AGAIN = timedelta(seconds=0.1)

_WAITS = {
    Awaits.APPROVAL: "it needs approval",
    Awaits.EARLIER_STAGE: "it has not passed the stage before",
    Awaits.RESUME: "the stage is suspended",
}

# Which of these targets this process has just seen for itself.
Confirm = Callable[[Sequence[App]], Awaitable[Collection[str]]]


class Promoter:
    def __init__(self, runtime: Runtime, confirm: Confirm, wake: Callable[[str], None]) -> None:
        self._runtime, self._client, self._confirm, self._wake = runtime, runtime.store.client, confirm, wake
        self._comparisons: dict[str, Comparisons] = {}
        self._made_from: defaultdict[str, dict[str, object]] = defaultdict(dict)  # each placed app

    async def promote(self, name: str, *, leads: bool = True) -> datetime | None:
        """Returns when to come back. Without `leads` it only follows what another replica decides."""
        if (fleet := self._runtime.registry.fleets.by_name.get(name)) is None:
            await self.forget(name)
            return None
        body = await self._client.get(layout.name_of(layout.STAGES, name))
        before = after = decode_progress(body)
        due, key = None, await self._runtime.key(create=leads) if fleet.app.stages else None
        if leads and key:
            after, due = await self._advanced(fleet, await self._with_head(fleet, before, key), key)
        elif leads and fleet.app.stages:
            raise StateError(f"app {name} has stages, which need the Secret gitsync-key. Allow reading it")
        elif leads:
            after = Progress(stages=(StageProgress(name="", targets=tuple(fleet.targets)),))
        if after != before:
            await self._runtime.make_state_namespace()
            try:
                await self._client.swap(encode_progress(after, name, self._client.namespace), body)
            except GitsyncError:
                if key:  # What was decided before still stands, and drift is still undone.
                    await self._place(Placing(fleet, before, key))
                raise
            parents = (await family_of(self._runtime, fleet.app, is_command=True)).parents
            for event in news_of(name, parents, before, after, now()):
                self._runtime.emit(event)
        if key:
            await self._place(Placing(fleet, after, key))
        if key and leads and self._runtime.daemon:
            self._look_ahead(Placing(fleet, after, key))
        return due

    async def forget(self, name: str) -> None:
        self._made_from.pop(name, None)
        if comparisons := self._comparisons.pop(name, None):
            await comparisons.close()

    async def aclose(self) -> None:
        for name in list(self._comparisons):
            await self.forget(name)

    async def _with_head(self, fleet: Fleet, progress: Progress, key: DigestKey) -> Progress:
        app = fleet.app
        progress = progress.but(repo=urls.display(app.repo), counter=progress.counter or 1)
        try:
            if (head := await self._head(fleet, progress.head)) is None:
                return progress
        except GitsyncError as error:
            return progress.but(error=clip(redact(str(error)), 1000))
        stored, names = dict(progress.settings), {}
        for stage in app.stages:
            own = settings_in(fleet, stage)
            name = names[stage.name] = settings.id_of(own, key)
            stored[name] = stored.get(name) or settings.encrypted(own, key)
        return with_head(progress.but(settings=stored, error=""), head.but(settings=names))

    async def _head(self, fleet: Fleet, last: Candidate | None) -> Candidate | None:
        """The newest revision, without its settings. None while it is not known yet."""
        runtime, app = self._runtime, fleet.app
        family = await family_of(runtime, app, not runtime.daemon)
        tip = runtime.tips.of(app) if runtime.daemon else await runtime.tips.fetch_once(app)
        if tip.error or (family.unknown and not family.is_brief):
            raise tip.error or GitsyncError(family.unknown)
        if tip.snapshot is None or family.unknown or family.not_in_force:
            return None
        commit = tip.snapshot.commit
        if not can_be_fetched(commit.revision, app.repo):
            raise SourceError("stages need the earlier revisions, which a directory lacks. Give it a ref")
        if last and app.semver:
            _raise(refusal(urls.display(app.repo), last.commit.tag, commit.tag, app.semver, app.tag_filter))
        # Another process may have seen a later commit than we have.
        is_doubtful = last and not tip.snapshot.contains(last.commit.revision)
        if is_doubtful and (await runtime.tips.sources.fetch(app)).commit != commit:
            return None
        charts = {}
        for target in filter(has_range, fleet.targets.values()):
            if not runtime.daemon:
                await runtime.tips.versions.fetch_once(target)
            (exact, error), helm = runtime.tips.versions.resolved(target), target.helm
            _raise(error)
            if has_range(exact):
                return None
            version = charts[range_of(target)] = exact.helm.version or ""
            newest = last.charts.get(range_of(target), "") if last else ""
            _raise(refusal(f"the chart {helm.chart}", newest, version, helm.version or "", helm.tag_filter))
        return Candidate(id=0, commit=commit, charts=charts, seen=now())

    async def _advanced(
        self, fleet: Fleet, progress: Progress, key: DigestKey
    ) -> tuple[Progress, datetime | None]:
        runtime, name = self._runtime, fleet.app.name
        comparisons = self._comparisons.setdefault(name, Comparisons(runtime, partial(self._wake, name)))
        same, rules = partial(comparisons.same, Placing(fleet, progress, key)), await self._rules(fleet)

        # It takes requests to confirm a target, so first see which stages would pass.
        hoped = advance(progress, rules, await self._seen(fleet, fleet.targets), same, now())
        while await comparisons.wait(COMPARE_SECONDS if runtime.daemon else None):
            hoped = advance(progress, rules, await self._seen(fleet, fleet.targets), same, now())
            if runtime.daemon:
                break
        passing = [each for each in hoped.stages if _has_passed_more(progress.stage(each.name), each)]
        apps = [app for each in passing for target in each.targets if (app := fleet.placed.get(target))]
        confirmed = await self._confirm(apps) if apps else ()
        after = advance(progress, rules, await self._seen(fleet, confirmed), same, moment := now())
        await comparisons.forget_the_rest()

        times = [each.until for each in after.stages]
        times += (
            each.placed_at + timedelta(seconds=rule.timeout)
            for each, rule in zip(after.stages, rules, strict=True)
            if each.placed_at and each.offered
        )
        if any(_has_passed_more(*pair) for pair in zip(after.stages, hoped.stages, strict=True)):
            times.append(moment + CONFIRM_AGAIN)
        if comparisons.has_doubts:
            times.append(moment + timedelta(seconds=RETRY_SECONDS))
        times += (each.requests.suspend.until for each in rules if each.requests.suspend)
        return after, min((each for each in times if each and each > moment), default=None)

    async def _rules(self, fleet: Fleet) -> list[Rules]:
        body, rules = await self._client.get(layout.name_of(layout.REQUESTS, fleet.app.name)), []
        for stage in fleet.app.stages:
            app, requests = in_stage(fleet.app, stage), of_stage(body, stage.name)
            targets = [name for name, slot in fleet.slots.items() if slot.stage == stage.name]
            is_suspended = app.suspend or bool(requests.suspension(now()))
            rules.append(Rules(stage, targets, app.timeout, requests, is_suspended))
        return rules

    async def _seen(self, fleet: Fleet, confirmed: Collection[str]) -> dict[str, Seen]:
        seen = {}
        for name, app in fleet.targets.items():
            record, requests = await self._runtime.store.read(name), await read_requests(self._client, name)
            silence = self._runtime.cluster(app.cluster).silence
            seen[name] = seen_in(record, requests, silence)._replace(is_confirmed=name in confirmed)
        return seen

    async def _place(self, placing: Placing) -> None:
        """A target keeps the identical App while its settings and its placement are the same."""
        fleet, store, placed = placing.fleet, self._runtime.store, {}
        made_from, earlier = dict[str, object](), self._made_from[fleet.app.name]
        for name, target in fleet.targets.items():
            stage = placing.progress.stage(fleet.slots[name].stage)
            placement = stage.placed.get(name) if stage else None
            made_from[name] = id(target), target, placement
            if name in fleet.placed and earlier.get(name) == made_from[name]:
                app: App | None = fleet.placed[name]
            elif stage and placement:
                app = placing.at(
                    name, stage.revision if placement.step == stage.step else placement.candidate, placement
                )
            else:
                app = placing.as_recorded(name, await store.read(name), await store.read(fleet.app.name))
            if app := app or fleet.placed.get(name):
                placed[name] = app
        self._made_from[fleet.app.name] = made_from
        if placed.keys() != fleet.placed.keys() or any(
            fleet.placed[name] is not placed[name] for name in placed
        ):
            fleet.placed = placed
            self._runtime.registry.replace_targets()

    def _look_ahead(self, placing: Placing) -> None:
        """For each distinct input, one target works out what the revision that waits would do."""
        fleet, progress, upcoming = placing.fleet, placing.progress, {}
        for group in fleet.alike:
            stage = progress.stage(fleet.slots[group[0]].stage) or StageProgress(name="")
            candidate = progress.candidate(stage.offered) or progress.head
            name = next((each for each in group if each in fleet.placed), None)
            if (
                candidate
                and candidate.id > stage.revision
                and name
                and (app := placing.at(name, candidate.id))
            ):
                known = fleet.upcoming.get(name)
                because = _WAITS.get(stage.awaits, "the stage is not ready for it")
                upcoming[name] = Upcoming(
                    known.app if known and is_same(known.app, app) else app, candidate.commit, because
                )
        earlier, fleet.upcoming = fleet.upcoming, upcoming
        for name in (
            each for each in earlier.keys() | upcoming.keys() if earlier.get(each) != upcoming.get(each)
        ):
            self._runtime.subscriptions.wake(name)


def seen_in(record: Record, requests: Requests, silence: GitsyncError | None) -> Seen:
    status, member = record.status, _member(record)
    seen = partial(Seen, member.placement, cause=clip(status.message.partition("\n")[0], 300))
    last = status.history[0] if status.history else None
    has_timed_out = (
        last and last.outcome is Outcome.FAILED and not last.inconclusive and last.render == status.render
    )
    if silence:
        return seen(Condition.UNREACHABLE, cause=clip(redact(str(silence)), 300))
    if requests.suspension(now()) or requests.pin:
        return seen(Condition.STUCK, cause="it is rolled back" if requests.pin else "it is suspended")
    if status.closed and status.sync is SyncStatus.OUT_OF_SYNC:
        return seen(Condition.STUCK)
    if status.left_behind or (status.health is Health.UNKNOWN and status.applied_revision):
        return seen(Condition.PROGRESSING)
    if status.pin:
        return seen(Condition.FAILED, cause="it was rolled back")
    if status.sync is SyncStatus.SYNCED and member.healthy_since:
        return seen(Condition.HEALTHY, member.healthy_since)
    if status.sync is SyncStatus.FAILED or status.health is Health.DEGRADED:
        return seen(Condition.FAILED)
    if status.health is Health.HEALTHY:
        return seen(Condition.STUCK if status.message else Condition.PROGRESSING)
    return seen(Condition.FAILED if has_timed_out else Condition.PROGRESSING)


def _has_passed_more(before: StageProgress | None, after: StageProgress) -> bool:
    return bool({*after.passed} - {*(before.passed if before else ())})


def _member(record: Record) -> Membership:
    return record.status.member or Membership()


def _raise(error: GitsyncError | None) -> None:
    if error:
        raise error
