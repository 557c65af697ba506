"""Judges what Git has dropped: gone already, to be left alone, held, or cleared to go.

This changes only the ledger's draft. `delete.py` acts on it.
"""

from collections.abc import Collection
from typing import Literal

from gitsync.cluster.discovery import API_SERVICES, CRDS
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.model.changes import Action, Change
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.state.inventory import Departure, Entry
from gitsync.sync.annotations import has_argo_option, opt_out
from gitsync.sync.concurrently import for_each
from gitsync.sync.desired import DesiredApp
from gitsync.sync.prepare import trust
from gitsync.sync.prune import containers
from gitsync.sync.prune.holds import Proposal, hold_for
from gitsync.sync.prune.peers import Peers
from gitsync.sync.round import Round

RECHECK_SECONDS = 30


class Departures:
    def __init__(self, round: Round, peers: Peers, revision: str, *, uninstalling: bool = False) -> None:
        self._round, self._peers, self._revision = round, peers, revision
        self._ledger, self._uninstalling = round.ledger, uninstalling
        self.live: dict[ObjectId, LiveObject] = {}  # those that are held or cleared
        self.released: dict[ObjectId, str] = {}
        self.is_news = False

    async def judge(self, desired: DesiredApp, approved_hold: str = "") -> None:
        inventory, held = self._ledger.inventory, self._ledger.stored.held()
        dropped = [key for key in inventory if not desired.declares(key)]
        size = sum(1 for each in inventory.values() if not each.hook and not each.departure) + len(held)
        for key, entry in inventory.items():
            if entry.departure and desired.declares(key):
                inventory[key] = entry._replace(departure=None)
        await for_each(dropped, self._look_at)
        if self.live:
            await self._spare_what_is_wanted(desired)
        await self._guard(desired, size, held, approved_hold)

    def cleared(self) -> dict[ObjectId, LiveObject]:
        """What may be deleted. Nothing may while a hold stands: the commit as a whole is in doubt."""
        return {} if self._ledger.status.hold else self.live

    def make_late(self) -> None:
        for key in self.live:
            entry = self._ledger.inventory[key]
            assert entry.departure
            self._ledger.inventory[key] = entry._replace(departure=entry.departure._replace(late=True))

    def changes(self) -> list[Change]:
        held = self._ledger.status.hold is not None
        return [
            Change(key, Action.PRUNE, held=held, note="once the app is ready" if self._is_late(key) else "")
            for key, live in sorted(self.live.items())
            if not live.terminating
        ]

    def _is_late(self, key: ObjectId) -> bool:
        departure = self._ledger.inventory[key].departure
        return departure is not None and departure.late

    async def _look_at(self, key: ObjectId) -> None:
        round, entry = self._round, self._ledger.inventory[key]
        resource = round.resource_of(key, entry)
        try:
            if resource is None and not await self._api_is_gone(key, entry):
                self._keep(
                    key, "its API does not answer, so it is neither pruned nor forgotten", Health.UNKNOWN
                )
            # The scope differs where the entry was made by a wrong guess, before its kind was known.
            elif resource is None or resource.namespaced != bool(key.namespace):
                self._forget(key)
            elif cause := trust.out_of_bounds(round.app, round.target.namespace, key):
                self._release(key, f"it {cause}")
            else:
                self._sort(key, entry, round.live.get(resource, key) or await round.live.fetch(resource, key))
        except ApiError as error:
            if error.transient:
                raise
            self._keep(key, f"cannot be read, so it is not pruned: {error}", Health.UNKNOWN)

    def _sort(self, key: ObjectId, entry: Entry, live: LiveObject | None) -> None:
        round = self._round
        if live is None or (live.app and not round.is_marked(live)):
            self._forget(key)
        elif not round.owns(entry, live):
            self._release(key, "it is no longer the object that gitsync applied")
        elif mark := opt_out(live.body(), uninstalling=self._uninstalling):
            self._release(key, f"it has {mark}")
        elif round.app.prune == "never":
            self._keep(key, "Git has dropped it, and pruning is off")
        else:
            self._ledger.inventory[key] = entry._replace(uid=live.uid)
            self.live[key] = live

    async def _api_is_gone(self, key: ObjectId, entry: Entry) -> bool:
        """Discovery can lag or be partial. Only a missing definition proves that its objects are gone."""
        self._round.look_again(RECHECK_SECONDS)
        if not entry.plural:
            return True
        if key.group in self._round.cluster.discovery.stale_groups:
            return False
        api = self._round.cluster.api
        if await api.find(CRDS.path(name=f"{entry.plural}.{key.group}")):
            return False
        service = await api.find(API_SERVICES.path(name=f"{entry.version}.{key.group}"))
        return service is None or not service["spec"].get("service")

    async def _spare_what_is_wanted(self, desired: DesiredApp) -> None:
        others = (await self._peers.wants()).by_object
        for key in [key for key, live in self.live.items() if key in others and not live.terminating]:
            self._keep(key, f"waits for app {others[key]} to take it over")
        for key in [key for key in self.live if key.type in containers.CONTAINERS]:
            if self.live[key].terminating:
                continue
            wanted = others | dict.fromkeys(desired.objects, self._round.app.name)
            body = self.live[key].body()
            reason = containers.needed_by_an_app(self._round, key, body, wanted)
            if not reason and not self._ledger.inventory[key].departure:
                reason = await containers.needed_by_its_contents(self._round, key, body, self.live)
            if reason:
                self._release(key, reason)

    async def _guard(
        self, desired: DesiredApp, size: int, held: Collection[ObjectId], approved_hold: str
    ) -> None:
        round, inventory, standing = self._round, self._ledger.inventory, self._ledger.status.hold
        states = {key: each.state if (each := inventory[key].departure) else None for key in self.live}
        proposed = [key for key, state in states.items() if state != "cleared" and not inventory[key].hook]
        hold = None
        if proposed and not round.options.approve_prune:
            proposal = Proposal(
                proposed,
                size,
                empties_app=not desired.unavailable and all(each.hook for each in desired.objects.values()),
                guarded=round.app.prune == "guarded",
                rebuilt=round.rebuilt,
                asks_to_confirm=[
                    key for key in proposed if has_argo_option(self.live[key].body(), "Prune=confirm")
                ],
                blockers=await self._blockers(),
            )
            hold = hold_for(proposal, standing, held, reverted=any(map(desired.declares, held)))
        # What has gone by itself since an approval does not void it.
        if standing and approved_hold == standing.id and set(proposed) <= set(held):
            hold = None
        self._ledger.status = self._ledger.status.but(hold=hold)
        for key, state in states.items():
            self.is_news |= state is None
            self._mark(key, "held" if hold and state != "cleared" and not inventory[key].hook else "cleared")
            self._ledger.verdicts.pop(key, None)

    async def _blockers(self) -> list[str]:
        status = self._ledger.stored.status
        known = status.hold.blockers if status.hold else ()
        return sorted(
            [
                app.name
                for app in (await self._peers.wants()).unrendered
                if app.name in known or await self._peers.changed_since(app, status.applied_revision)
            ]
        )

    def _mark(self, key: ObjectId, state: Literal["held", "cleared", "kept"]) -> None:
        entry = self._ledger.inventory[key]
        departure = entry.departure or Departure(self._revision, state, late=False)
        self._ledger.inventory[key] = entry._replace(departure=departure._replace(state=state))

    def _keep(self, key: ObjectId, reason: str, health: Health = Health.HEALTHY) -> None:
        """It stays in the inventory, and meets the guards afresh when the reason ends."""
        self.live.pop(key, None)
        self._mark(key, "kept")
        self._ledger.verdicts[key] = Verdict(health, reason)

    def _release(self, key: ObjectId, reason: str) -> None:
        self._forget(key)
        self.released[key] = reason
        self._round.notice(f"{key} is kept and no longer managed: {reason}")

    def _forget(self, key: ObjectId) -> None:
        self.live.pop(key, None)
        self._ledger.verdicts.pop(key, None)
        del self._ledger.inventory[key]
