"""Deletes cleared objects, in the reverse of the order they were made in."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from gitsync.cluster import writes
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.health.assess import assess, needs_hints
from gitsync.model.changes import Action
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.state.inventory import Departure
from gitsync.sync import kinds
from gitsync.sync.annotations import BadAnnotation, wave_of
from gitsync.sync.check.displacement import dead_webhooks, in_the_way
from gitsync.sync.concurrently import for_each
from gitsync.sync.desired import Desired
from gitsync.sync.prune import containers
from gitsync.sync.prune.claims import kept_by
from gitsync.sync.prune.in_use import idle_workload, pods_using
from gitsync.sync.round import Round, Superseded

RECHECK_SECONDS = 10
TERMINATION_SECONDS = 30
TRIES = 8


class _TryAgain(Exception):
    pass


class Pruner:
    def __init__(
        self, round: Round, cleared: Mapping[ObjectId, LiveObject], *, uninstalling: bool = False
    ) -> None:
        self._round, self._ledger, self._uninstalling = round, round.ledger, uninstalling
        self._judged, self.cleared = dict(cleared), dict(cleared)  # the second loses those that are gone
        self._problems: dict[ObjectId, Problem] = {}
        self._changed: set[ObjectId] = set()  # since they were judged
        self._stopped: list[ObjectId] = []

    async def run(self, *, app_is_ready: bool) -> None:
        """Raises ManifestError naming what could not be deleted. Whatever stays gets a verdict."""
        self._forget_aliases()
        tiers: defaultdict[tuple[int, int], list[ObjectId]] = defaultdict(list)
        for key, live in self.cleared.items():
            tiers[_place(key, live)].append(key)
        # What is stuck holds up only the rest of its own commit's prune.
        gates: dict[str, ObjectId] = {}
        replacing = any(
            self._departure(key).late for key, live in self.cleared.items() if not live.terminating
        )
        replacing &= self._round.app.prune_after_ready is not False
        too_early = replacing and not app_is_ready
        if replacing and app_is_ready and (idle := idle_workload(self._round)):
            message = f"stays until {idle} has a ready pod"
            self._round.notice(f"what Git has dropped {message}")
            self._ledger.verdicts.update(dict.fromkeys(self.cleared, Verdict(Health.HEALTHY, message)))
            return
        for place in sorted(tiers):
            due = await self._unused(self._due(tiers[place], gates, too_early), app_is_ready)
            if due and not self._ledger.claimed:
                await self._round.claim()
            await for_each(due, self.delete)
            for key in self.cleared.keys() & tiers[place]:
                # An operator must outlive its resources' finalizers.
                if key in self._problems or (self.cleared[key].terminating and needs_hints(*key.type)):
                    gates[self._departure(key).revision] = key
        if self._problems:
            raise ManifestError([self._problems[key] for key in sorted(self._problems)])
        self._stop_waiting_for_finalizers()

    async def make_way(self, error: ApiError, desired: Desired) -> bool:
        """Whether a departing object is behind this refusal. A cache may go on refusing after it is gone."""
        obstacles = in_the_way(error, desired, self._judged)
        await for_each(obstacles, self.delete)
        for key in in_the_way(error, desired, self._held()):
            self._round.notice(f"{desired.id} needs the place of {key}, whose prune is held. Approve it")
        return bool(obstacles)

    def _held(self) -> dict[ObjectId, LiveObject]:
        round, stored = self._round, self._ledger.stored
        resources = ((key, round.resource_of(key, stored.inventory[key])) for key in stored.held())
        return {key: live for key, each in resources if each and (live := round.live.get(each, key))}

    def _forget_aliases(self) -> None:
        """One object may be served in two API groups, and Git may have moved it between them."""
        wanted = {each.uid for each in self._ledger.inventory.values() if not each.departure}
        for key in [key for key, live in self.cleared.items() if live.uid and live.uid in wanted]:
            self._forget(key)

    def _due(self, keys: list[ObjectId], gates: Mapping[str, ObjectId], too_early: bool) -> list[ObjectId]:
        due = []
        for key in filter(self.cleared.__contains__, keys):
            if self.cleared[key].terminating:
                self._ledger.verdicts[key] = assess(self.cleared[key].body())
            elif gate := gates.get(self._departure(key).revision):
                self._ledger.verdicts[key] = Verdict(Health.PROGRESSING, f"waits until {gate} is gone")
            elif too_early:
                self._await_the_app(key, "stays until the app is ready")
            else:
                due.append(key)
        return due

    async def _unused(self, keys: list[ObjectId], app_is_ready: bool) -> list[ObjectId]:
        if self._round.app.prune_after_ready is False:
            return keys
        users = await pods_using(self._round, keys, app_is_ready, self._stopped)
        for key, user in users.items():
            if app_is_ready:
                self._ledger.verdicts[key] = Verdict(Health.HEALTHY, f"stays while {user} uses it")
            else:
                self._await_the_app(key, f"stays while {user} uses it")
            self._round.look_again(RECHECK_SECONDS)
        return [key for key in keys if key not in users]

    def _await_the_app(self, key: ObjectId, message: str) -> None:
        """It joins the rollout under way, which therefore cannot end between the last look and the prune."""
        self._ledger.verdicts[key] = Verdict(Health.PROGRESSING, message)
        if rollout := self._round.rollout:
            self._move(key, rollout.commit.revision)

    def _stop_waiting_for_finalizers(self) -> None:
        """An object that never finishes terminating fails no sync, unless others must wait for it."""
        rollout = self._round.rollout
        if rollout is None or rollout.applied_at is None:
            return
        awaited = [key for key in self.cleared if self._departure(key).revision == rollout.commit.revision]
        awaited = [key for key in awaited if not self._ledger.verdicts[key].ready]
        if not awaited or not all(self.cleared[key].terminating for key in awaited):
            return
        waited = time.monotonic() - rollout.applied_at
        patience = min(TERMINATION_SECONDS - waited, rollout.seconds_left - rollout.timeout / 2)
        if patience > 0:
            self._round.look_again(patience)
            return
        for key in awaited:
            self._round.notice(f"{key} is not gone yet. {self._ledger.verdicts[key].message}")
            self._move(key, "")

    def _move(self, key: ObjectId, revision: str) -> None:
        """A rollout waits for the departures of its own revision."""
        departure = self._departure(key)._replace(revision=revision)
        self._ledger.inventory[key] = self._ledger.inventory[key]._replace(departure=departure)

    def _departure(self, key: ObjectId) -> Departure:
        departure = self._ledger.inventory[key].departure
        assert departure
        return departure

    async def delete(self, key: ObjectId) -> None:
        if self._round.interrupted():
            raise Superseded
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
            webhooks = [each for each in dead_webhooks(error, self._judged) if key.type not in kinds.WEBHOOKS]
            if number == TRIES or not (error.code in (404, 409) or webhooks):
                raise
            await for_each(webhooks, self.delete)
            if error.code == 409:
                self._changed.add(key)
            elif error.code == 404:  # Its version is no longer served.
                await self._round.cluster.discovery.refresh(max_age=0.1)
            raise _TryAgain from error

    async def _delete_if_ours(self, key: ObjectId) -> None:
        """The precondition makes sure that the version we judged is the one that goes."""
        round = self._round
        if key not in self.cleared or self.cleared[key].terminating:
            return
        entry = self._ledger.inventory[key]
        if (resource := round.resource_of(key, entry)) is None:
            self._ledger.verdicts[key] = Verdict(Health.UNKNOWN, "its API does not answer")
            return
        live = await round.live.fetch(resource, key) if key in self._changed else self.cleared[key]
        if live and round.owns(entry, live) and not await self._must_stay(key, live):
            lingering = await writes.delete(round.api, resource, key, live.uid, live.version)
            round.wrote(key, Action.PRUNE)
            if kinds.pod_spec(live.body()):
                self._stopped.append(key)
            if lingering:
                round.live.note(resource, lingering)
                self.cleared[key], self._ledger.verdicts[key] = LiveObject(lingering), assess(lingering)
                return
            round.live.forget(resource, key)
        self._forget(key)

    def _forget(self, key: ObjectId) -> None:
        for place in (self.cleared, self._ledger.inventory, self._ledger.verdicts):
            place.pop(key, None)

    async def _must_stay(self, key: ObjectId, live: LiveObject) -> bool:
        body = live.body()
        reason = (mark := kept_by(body, uninstalling=self._uninstalling)) and f"it has {mark}"
        if not reason and key.type in containers.CONTAINERS:
            reason = await containers.needed_by_its_contents(
                self._round, key, body, self.cleared, self._uninstalling
            )
        if reason:
            status = self._ledger.status
            self._ledger.status = status.but(released=(live.uid, *status.released))
            self._round.notice(f"{key} is kept and no longer managed: {reason}")
        return bool(reason)


def _place(key: ObjectId, live: LiveObject) -> tuple[int, int]:
    """Custom resources need their operator to go, and a webhook without its backend blocks everything."""
    if key.type in containers.CONTAINERS:
        return 2**31, key.type == kinds.NAMESPACE
    wave = 0
    with suppress(BadAnnotation):
        wave = wave_of(live.body()) or 0
    return -wave, 0 if needs_hints(*key.type) else 1 + kinds.LAST_STAGE - kinds.stage_of(key.type)
