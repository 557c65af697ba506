"""Judges what Git has dropped: gone already, to be left alone, held, or cleared to go.

This changes only the ledger's draft. `delete.py` acts on it.
"""

from typing import Literal

from gitsync.cluster.discovery import API_SERVICES, CRDS
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.health.assess import needs_hints
from gitsync.model.changes import Action, Change
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.state.inventory import Departure, Entry
from gitsync.sync import kinds
from gitsync.sync.concurrently import for_each
from gitsync.sync.desired import DesiredApp
from gitsync.sync.prune import containers
from gitsync.sync.prune.claims import controller_of, kept_by, other_tool
from gitsync.sync.prune.dependents import Collateral, find_collateral
from gitsync.sync.prune.holds import (
    Proposal,
    data_loss,
    destroys_data,
    doubt_about,
    hold_for,
    with_successors,
)
from gitsync.sync.prune.peers import Peers
from gitsync.sync.round import Round

RECHECK_SECONDS = 30


class Departures:
    def __init__(self, round: Round, peers: Peers, revision: str, *, uninstalling: bool = False) -> None:
        self._round, self._peers, self._revision = round, peers, revision
        self._ledger, self._uninstalling = round.ledger, uninstalling
        self.live: dict[ObjectId, LiveObject] = {}  # those that are held or cleared
        self.released: dict[ObjectId, str] = {}
        self.unknown: list[ObjectId] = []  # neither pruned nor forgotten
        self.is_news = False
        self.collateral = Collateral()

    async def judge(self, desired: DesiredApp, approved_hold: str = "") -> None:
        inventory = self._ledger.inventory
        dropped = [key for key in inventory if not desired.declares(key)]
        earlier = {key for key, entry in inventory.items() if entry.departure}
        size = sum(1 for key, entry in inventory.items() if not entry.hook and key not in earlier)
        for key, entry in inventory.items():
            if entry.departure and desired.declares(key):
                inventory[key] = entry._replace(departure=None)
        await for_each(dropped, self._look_at)
        for key in [key for key in dropped if key in inventory and desired.skips(key)]:
            self._release(key, "Git still has it, as a hook that no sync runs or as never to be applied")
        self._spare_what_a_controller_has()
        if self.live:
            await self._spare_what_is_wanted(desired)
        size += sum(key in earlier for key in self._proposed())
        if self._proposed():
            round = self._round
            self.collateral = await find_collateral(round.api, round.cluster.discovery, self.live)
        await self._guard(desired, size, approved_hold)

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
            Change(key, Action.PRUNE, held=held, note=self._note(key))
            for key, live in sorted(self.live.items())
            if not live.terminating
        ]

    def _note(self, key: ObjectId) -> str:
        departure = self._ledger.inventory[key].departure
        when = "once the app is ready" if departure and departure.late else ""
        return "; ".join(filter(None, [when, self.collateral.describe(key)]))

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
            elif cause := round.bounds.refusal(key):
                self._release(key, f"it {cause}")
            else:
                live = round.live.get(resource, key) or await round.live.fetch(resource, key)
                if live is None and needs_hints(*key.type):
                    # A version that is no longer served answers "not found" too.
                    await round.cluster.discovery.refresh(max_age=1)
                    if round.resource_of(key, entry) != resource:
                        await self._look_at(key)
                        return
                self._sort(key, entry, live)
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
        elif mark := kept_by(body := live.body(), uninstalling=self._uninstalling):
            self._release(key, f"it has {mark}")
        elif tool := other_tool(body):
            self._release(key, f"it now belongs to {tool}")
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

    def _spare_what_a_controller_has(self) -> None:
        """Such as a Secret that Git replaces with a SealedSecret or an ExternalSecret of the same name."""
        going = {live.uid for live in self.live.values()}
        for key in [key for key in self.live if key.type in (kinds.SECRET, kinds.CONFIG_MAP)]:
            if (owner := controller_of(self.live[key].body())) and owner["uid"] not in going:
                self._release(key, f"it now belongs to {owner['kind']} {owner['name']}")

    async def _spare_what_is_wanted(self, desired: DesiredApp) -> None:
        round, others = self._round, (await self._peers.wants()).by_object
        present = [key for key, live in self.live.items() if not live.terminating]
        for key in filter(others.__contains__, present):
            self._keep(key, f"waits for app {others[key]} to take it over")
        wanted = others | dict.fromkeys(desired.objects, round.app.name)
        for key in [key for key in present if key in self.live and key.type in containers.CONTAINERS]:
            body = self.live[key].body()
            reason = containers.needed_by_an_app(round, key, body, wanted)
            # The costly look is repeated just before the deletion, not in every round between.
            if not reason and (self._uninstalling or not self._ledger.inventory[key].departure):
                reason = await containers.needed_by_its_contents(
                    round, key, body, self.live, self._uninstalling
                )
            if reason:
                self._release(key, reason)
            elif inner := containers.first_inside(key, body, [*self.unknown, *desired.unavailable]):
                self._keep(key, f"stays while {inner} cannot be read", Health.UNKNOWN)

    def _proposed(self) -> list[ObjectId]:
        """Those that have yet to pass the guards. A hook's remains need not, unless they hold data."""
        entries = ((key, self._ledger.inventory[key]) for key in self.live)
        return [
            key
            for key, entry in entries
            if not (entry.departure and entry.departure.state == "cleared")
            and (not entry.hook or destroys_data(key, self.live[key]) or kinds.is_custom(key.type))
        ]

    async def _guard(self, desired: DesiredApp, size: int, approved_hold: str) -> None:
        round, ledger = self._round, self._ledger
        standing, held, proposed = ledger.status.hold, ledger.stored.held(), self._proposed()
        # An approval covers what was shown. What has gone by itself since does not void it.
        asked = round.options.approve_prune or (standing is not None and approved_hold == standing.id)
        approved = self._uninstalling or (asked and (standing is None or set(proposed) <= set(held)))
        hold = None
        if proposed and not approved:
            proposal = Proposal(
                proposed,
                size,
                empties_app=not desired.unavailable and all(each.hook for each in desired.objects.values()),
                guarded=round.app.prune == "guarded",
                rebuilt=round.rebuilt,
                replaced=with_successors(proposed, desired.objects),
                data_loss=data_loss({key: self.live[key] for key in proposed}, self.collateral),
                doubts=self._doubts(desired, proposed),
                blockers=await self._peers.blockers(
                    standing.blockers if standing else (), ledger.stored.status.applied_revision
                ),
            )
            hold = hold_for(proposal, standing, held, reverted=any(map(desired.declares, held)))
        if hold and asked:
            round.notice(
                "the approval does not count: more would be deleted than was held. Check the new list"
            )
        ledger.status = ledger.status.but(hold=hold)
        waiting = set(proposed) if hold else set()
        for key in self.live:
            self.is_news |= ledger.inventory[key].departure is None
            self._mark(key, "held" if key in waiting else "cleared")
            ledger.verdicts.pop(key, None)

    def _doubts(self, desired: DesiredApp, proposed: list[ObjectId]) -> list[str]:
        doubts = [doubt_about(key, self._ledger.inventory[key], self.live[key]) for key in sorted(proposed)]
        if desired.unanswered and self._revision == self._ledger.stored.status.applied_revision:
            doubts.append(
                f"the chart may have left these out only because {min(desired.unanswered)} does not answer"
            )
        return list(filter(None, doubts))

    def _mark(self, key: ObjectId, state: Literal["held", "cleared", "kept"]) -> None:
        """Objects that are cleared together share a revision, and so go in order."""
        entry = self._ledger.inventory[key]
        departure = entry.departure or Departure(self._revision, state, late=False)
        if self._uninstalling or departure.state != state:
            departure = Departure(self._revision, state, departure.late)
        self._ledger.inventory[key] = entry._replace(departure=departure)

    def _keep(self, key: ObjectId, reason: str, health: Health = Health.HEALTHY) -> None:
        """It stays in the inventory, and meets the guards afresh when the reason ends."""
        self.live.pop(key, None)
        self._mark(key, "kept")
        if health is Health.UNKNOWN:
            self.unknown.append(key)
        self._ledger.verdicts[key] = Verdict(health, reason)

    def _release(self, key: ObjectId, reason: str) -> None:
        status, uid = self._ledger.status, self._ledger.inventory[key].uid
        self._ledger.status = status.but(released=(uid, *status.released))
        self._forget(key)
        self.released[key] = reason
        self._round.notice(f"{key} is kept and no longer managed: {reason}")

    def _forget(self, key: ObjectId) -> None:
        self.live.pop(key, None)
        self._ledger.verdicts.pop(key, None)
        del self._ledger.inventory[key]
