"""Deletes cleared objects, in the reverse of the order they were made in."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from gitsync.cluster import writes
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import BadAnnotation, wave_of
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.journal import Journal
from gitsync.engine.prune import containers
from gitsync.engine.prune.candidates import Prune
from gitsync.engine.prune.claims import kept_by
from gitsync.engine.prune.in_use import idle_workload, pods_using
from gitsync.engine.rollout import Rollout
from gitsync.engine.validate.displacement import dead_webhooks, in_the_way
from gitsync.health.assess import assess
from gitsync.model.changes import Action
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.state.inventory import PruneCandidate

TERMINATION = timedelta(seconds=30)
TRIES = 8


class _TryAgain(Exception):
    pass


class Pruner:
    def __init__(self, ctx: Context, journal: Journal, prune: Prune, *, uninstalling: bool = False) -> None:
        self._ctx, self._journal, self._prune, self._uninstalling = ctx, journal, prune, uninstalling
        self.cleared = dict(prune.cleared)  # loses those that are gone
        self.verdicts = dict(prune.verdicts)  # of whatever stays
        self._problems: dict[ObjectId, Problem] = {}
        self._changed: set[ObjectId] = set()  # since they were judged
        self._stopped: list[ObjectId] = []

    async def run(self, app_is_ready: bool, rollout: Rollout | None, now: datetime) -> None:
        """Raises ManifestError naming what could not be deleted."""
        ctx, revision = self._ctx, rollout.revision.commit.revision if rollout else None
        self._forget_aliases()
        tiers: defaultdict[tuple[int, int], list[ObjectId]] = defaultdict(list)
        for key, live in self.cleared.items():
            tiers[_place(key, live)].append(key)
        # What is stuck holds up only the rest of its own commit's prune.
        gates: dict[str, ObjectId] = {}
        replacing = any(
            self._candidate(key).late for key, live in self.cleared.items() if not live.terminating
        )
        replacing &= ctx.app.prune_after_ready is not False
        if replacing and app_is_ready and (idle := idle_workload(ctx, self._journal.inventory)):
            message = f"stays until {idle} has a ready pod"
            ctx.notice(f"what Git has dropped {message}")
            self.verdicts.update(dict.fromkeys(self.cleared, Verdict(Health.HEALTHY, message)))
            return
        for place in sorted(tiers):
            due = self._due(tiers[place], gates, replacing and not app_is_ready, revision)
            await for_each(await self._unused(due, app_is_ready, revision), self.delete)
            for key in self.cleared.keys() & tiers[place]:
                # An operator must outlive its resources' finalizers.
                if key in self._problems or (self.cleared[key].terminating and kinds.is_custom(key.type)):
                    gates[self._candidate(key).revision] = key
        if self._problems:
            raise ManifestError([self._problems[key] for key in sorted(self._problems)])
        if rollout:
            self._stop_waiting_for_finalizers(rollout, now)

    async def make_way(self, error: ApiError, desired: Desired) -> bool:
        """Whether a departing object is behind this refusal. A cache may go on refusing after it is gone."""
        obstacles = in_the_way(error, desired, self._prune.live)
        for key in obstacles if self._prune.hold else ():
            self._ctx.notice(f"{desired.id} needs the place of {key}, whose prune is held. Approve it")
        await for_each(obstacles, self.delete)
        return bool(obstacles) and not self._prune.hold

    def _forget_aliases(self) -> None:
        """One object may be served in two API groups, and Git may have moved it between them."""
        wanted = {each.uid for each in self._journal.inventory.values() if not each.prune}
        for key in [key for key, live in self.cleared.items() if live.uid and live.uid in wanted]:
            self._forget(key)

    def _due(
        self, keys: list[ObjectId], gates: Mapping[str, ObjectId], too_early: bool, revision: str | None
    ) -> list[ObjectId]:
        due = []
        for key in filter(self.cleared.__contains__, keys):
            if self.cleared[key].terminating:
                self.verdicts[key] = assess(self.cleared[key].body())
            elif gate := gates.get(self._candidate(key).revision):
                self.verdicts[key] = Verdict(Health.PROGRESSING, f"waits until {gate} is gone")
            elif too_early:
                self._await_the_app(key, "stays until the app is ready", revision)
            else:
                due.append(key)
        return due

    async def _unused(self, keys: list[ObjectId], app_is_ready: bool, revision: str | None) -> list[ObjectId]:
        if self._ctx.app.prune_after_ready is False:
            return keys
        users = await pods_using(self._ctx, keys, app_is_ready, self._stopped)
        for key, user in users.items():
            if app_is_ready:
                self.verdicts[key] = Verdict(Health.HEALTHY, f"stays while {user} uses it")
            else:
                self._await_the_app(key, f"stays while {user} uses it", revision)
        return [key for key in keys if key not in users]

    def _await_the_app(self, key: ObjectId, message: str, revision: str | None) -> None:
        """It joins the rollout under way, which therefore cannot end between the last look and the prune."""
        self.verdicts[key] = Verdict(Health.PROGRESSING, message)
        if revision:
            self._move(key, revision)

    def _stop_waiting_for_finalizers(self, rollout: Rollout, now: datetime) -> None:
        """An object that never finishes terminating fails no sync, unless others must wait for it."""
        awaited = [
            key for key in self.cleared if self._candidate(key).revision == rollout.revision.commit.revision
        ]
        awaited = [key for key in awaited if not self.verdicts[key].ready]
        half_time = rollout.deadline - timedelta(seconds=rollout.timeout / 2)
        is_overdue = now >= min((rollout.applied_at or now) + TERMINATION, half_time)
        for key in awaited if is_overdue and all(self.cleared[key].terminating for key in awaited) else ():
            self._ctx.notice(f"{key} is not gone yet. {self.verdicts[key].message}")
            self._move(key, "")

    def _move(self, key: ObjectId, revision: str) -> None:
        """A rollout waits for the prunes of its own revision."""
        candidate = self._candidate(key)._replace(revision=revision)
        self._journal.inventory[key] = self._journal.inventory[key]._replace(prune=candidate)

    def _candidate(self, key: ObjectId) -> PruneCandidate:
        candidate = self._journal.inventory[key].prune
        assert candidate
        return candidate

    async def delete(self, key: ObjectId) -> None:
        if key not in self.cleared:
            return
        await self._journal.claim()
        self._ctx.stop_if_outdated()
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(_TryAgain),
                wait=wait_exponential(multiplier=0.02, max=1),
                stop=stop_after_attempt(TRIES),
            ):
                with attempt:
                    await self._try(key, attempt.retry_state.attempt_number)
        except ApiError as error:
            cause = error.message.rpartition("is forbidden: ")[2]
            self._problems[key] = Problem(
                f"cannot be pruned: {cause}", "Allow it, or delete it yourself", object=key
            )

    async def _try(self, key: ObjectId, number: int) -> None:
        try:
            await self._delete_if_ours(key)
        except ApiError as error:
            webhooks = [
                each for each in dead_webhooks(error, self._prune.cleared) if key.type not in kinds.WEBHOOKS
            ]
            if number == TRIES or not (error.code in (404, 409) or webhooks):
                raise
            await for_each(webhooks, self.delete)
            if error.code == 409:
                self._changed.add(key)
            elif error.code == 404:  # Its version is no longer served.
                await self._ctx.cluster.discovery.refresh(max_age=0.1)
            raise _TryAgain from error

    async def _delete_if_ours(self, key: ObjectId) -> None:
        """The precondition makes sure that the version we judged is the one that goes."""
        ctx = self._ctx
        if key not in self.cleared or self.cleared[key].terminating:
            return
        entry = self._journal.inventory[key]
        if (resource := ctx.resource_of(key, entry)) is None:
            self.verdicts[key] = Verdict(Health.UNKNOWN, "its API does not answer")
            return
        live = await ctx.live.fetch(resource, key) if key in self._changed else self.cleared[key]
        if live and ctx.owns(entry, live) and not await self._must_stay(key, live):
            lingering = await writes.delete(
                self._journal.guarded(ctx.api), resource, key, live.uid, live.version
            )
            self._journal.wrote(key, Action.PRUNE)
            if kinds.pod_spec(live.body()):
                self._stopped.append(key)
            if lingering:
                ctx.live.note(resource, lingering)
                self.cleared[key], self.verdicts[key] = LiveObject(lingering), assess(lingering)
                return
            ctx.live.forget(resource, key)
        self._forget(key)

    def _forget(self, key: ObjectId) -> None:
        for place in (self.cleared, self._journal.inventory, self.verdicts):
            place.pop(key, None)

    async def _must_stay(self, key: ObjectId, live: LiveObject) -> bool:
        body = live.body()
        reason = (mark := kept_by(body, uninstalling=self._uninstalling)) and f"it has {mark}"
        if not reason and key.type in containers.CONTAINERS:
            reason = await containers.needed_by_its_contents(
                self._ctx, key, body, self.cleared, self._uninstalling
            )
        if reason:
            self._journal.released.append(live.uid)
            self._ctx.notice(f"{key} is kept and no longer managed: {reason}")
        return bool(reason)


def _place(key: ObjectId, live: LiveObject) -> tuple[int, int]:
    """Custom resources need their operator to go, and a webhook without its backend blocks everything."""
    if key.type in containers.CONTAINERS:
        return 2**31, key.type == kinds.NAMESPACE
    wave = 0
    with suppress(BadAnnotation):
        wave = wave_of(live.body()) or 0
    return -wave, 0 if kinds.is_custom(key.type) else 1 + kinds.LAST_STAGE - kinds.stage_of(key.type)
