"""Deletes cleared objects, in the reverse of the order they were made in."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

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
from gitsync.sync.annotations import BadAnnotation, opt_out, wave_of
from gitsync.sync.concurrently import for_each
from gitsync.sync.prune import containers
from gitsync.sync.prune.in_use import pods_using
from gitsync.sync.round import Round, Superseded

RECHECK_SECONDS = 10


class Pruner:
    def __init__(self, round: Round, cleared: Mapping[ObjectId, LiveObject]) -> None:
        self._round, self._ledger, self.cleared = round, round.ledger, dict(cleared)
        self._problems: list[Problem] = []
        self._stopped_pods = False

    async def run(self, *, app_is_ready: bool) -> None:
        """Raises ManifestError naming what could not be deleted. Whatever stays gets a verdict."""
        tiers: defaultdict[tuple[int, int], list[ObjectId]] = defaultdict(list)
        for key, live in self.cleared.items():
            tiers[_place(key, live)].append(key)
        # Something that must go first, for each commit that dropped objects.
        gates: dict[str, str] = {}
        for place in sorted(tiers):
            due = await self._due(tiers[place], gates, app_is_ready)
            if due and not self._ledger.claimed:
                await self._round.claim()
            await for_each(due, self.delete)
            if self._problems:
                raise ManifestError(self._problems)
            for key in tiers[place]:
                # An operator must outlive its resources' finalizers.
                if key in self.cleared and self.cleared[key].terminating and needs_hints(*key.type):
                    gates[self._departure(key).revision] = f"waits until {key} is gone"

    async def _due(
        self, keys: list[ObjectId], gates: Mapping[str, str], app_is_ready: bool
    ) -> list[ObjectId]:
        due = []
        for key in keys:
            departure = self._departure(key)
            if self.cleared[key].terminating:
                self._ledger.verdicts[key] = assess(self.cleared[key].body())
            elif gate := gates.get(departure.revision):
                self._ledger.verdicts[key] = Verdict(Health.PROGRESSING, gate)
            elif (departure.late or key.type in containers.CONTAINERS) and not self._may_go_late(
                app_is_ready
            ):
                self._ledger.verdicts[key] = Verdict(Health.HEALTHY, "goes once the app is ready")
            else:
                due.append(key)
        if self._round.app.prune_after_ready is False:
            return due
        users = await pods_using(self._round, due, app_is_ready, patient=self._stopped_pods)
        for key, user in users.items():
            self._ledger.verdicts[key] = Verdict(Health.HEALTHY, f"goes once {user} no longer uses it")
            self._round.look_again(RECHECK_SECONDS)
        return [key for key in due if key not in users]

    def _may_go_late(self, app_is_ready: bool) -> bool:
        return app_is_ready or not any(self._departure(key).late for key in self.cleared)

    def _departure(self, key: ObjectId) -> Departure:
        departure = self._ledger.inventory[key].departure
        assert departure
        return departure

    async def delete(self, key: ObjectId) -> None:
        if self._round.interrupted():
            raise Superseded
        changed = retry_if_exception(lambda error: isinstance(error, ApiError) and error.code == 409)
        try:
            async for attempt in AsyncRetrying(retry=changed, stop=stop_after_attempt(8), reraise=True):
                with attempt:
                    await self._delete_if_ours(key, fresh=attempt.retry_state.attempt_number > 1)
        except ApiError as error:
            cause = error.message.rpartition("is forbidden: ")[2]
            self._problems.append(
                Problem(f"cannot be pruned: {cause}", "Allow it, or delete it yourself", object=key)
            )

    async def _delete_if_ours(self, key: ObjectId, fresh: bool) -> None:
        """The precondition makes sure that the version we judged is the one that goes."""
        round = self._round
        if key not in self.cleared:
            return
        entry = self._ledger.inventory[key]
        if (resource := round.resource_of(key, entry)) is None:
            return
        live = await round.live.fetch(resource, key) if fresh else self.cleared[key]
        if live and round.owns(entry, live) and not await self._must_stay(key, live):
            lingering = await writes.delete(round.api, resource, key, live.uid, live.version)
            round.wrote(key, Action.PRUNE)
            self._stopped_pods |= bool(kinds.pod_spec(live.body()))
            if lingering:
                round.live.note(resource, lingering)
                self.cleared[key], self._ledger.verdicts[key] = LiveObject(lingering), assess(lingering)
                return
            round.live.forget(resource, key)
        self.cleared.pop(key, None)
        self._ledger.inventory.pop(key, None)
        self._ledger.verdicts.pop(key, None)

    async def _must_stay(self, key: ObjectId, live: LiveObject) -> bool:
        body = live.body()
        reason = (mark := opt_out(body)) and f"it has {mark}"
        if not reason and key.type in containers.CONTAINERS:
            reason = await containers.needed_by_its_contents(self._round, key, body, self.cleared)
        if reason:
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
