"""Judges what Git has dropped: gone already, to be left alone, held, or cleared to go."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from gitsync.cluster.discovery import API_SERVICES, CRDS
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import has_argo_option
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.decision import Consent
from gitsync.engine.desired import DesiredApp
from gitsync.engine.ownership import Ownership
from gitsync.engine.plan.rebuild import Found
from gitsync.engine.prune import containers
from gitsync.engine.prune.claims import controller_of, kept_by, other_tool
from gitsync.engine.prune.dependents import Collateral, find_collateral
from gitsync.engine.prune.holds import (
    Proposal,
    data_loss,
    destroys_data,
    doubt_about,
    hold_for,
    with_successors,
)
from gitsync.model.changes import Action, Change
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.state.inventory import Entry, Inventory, PruneCandidate
from gitsync.state.record import Hold, Record

UNINSTALL = "uninstall"  # in place of a revision


@dataclass(frozen=True)
class Prune:
    inventory: Inventory  # with the candidates marked, and without those that are gone or let go
    verdicts: Mapping[ObjectId, Verdict]  # of those that stay for now
    hold: Hold | None
    live: Mapping[ObjectId, LiveObject] = field(default_factory=dict)  # those that are held or cleared
    awaits: tuple[str, ...] = ()  # apps that the same commit changed, and that have yet to render
    released: Mapping[ObjectId, str] = field(default_factory=dict)  # with the reasons
    collateral: Collateral = field(default_factory=Collateral)
    is_news: bool = False

    @classmethod
    def as_recorded(cls, record: Record) -> "Prune":
        verdicts = {key: each for key, each in record.verdicts.items() if record.inventory[key].prune}
        return cls(record.inventory, verdicts, record.status.hold)

    @property
    def cleared(self) -> Mapping[ObjectId, LiveObject]:
        """What may be deleted. Nothing may while a hold stands: the commit as a whole is in doubt."""
        return {} if self.hold or self.awaits else self.live

    def once_ready(self, setting: bool | None, replaces_a_workload: bool) -> "Prune":
        asks = (has_argo_option(live.body(), "PruneLast=true") for live in self.live.values())
        if not ((replaces_a_workload or any(asks)) if setting is None else setting):
            return self
        entries = ((key, self.inventory[key]) for key in self.live)
        late = {
            key: each._replace(prune=each.prune._replace(late=True)) for key, each in entries if each.prune
        }
        return replace(self, inventory={**self.inventory, **late})

    def changes(self) -> list[Change]:
        present = sorted(key for key, live in self.live.items() if not live.terminating)
        return [
            Change(key, Action.PRUNE, held=self.hold is not None, note=self._note(key)) for key in present
        ]

    def _note(self, key: ObjectId) -> str:
        candidate = self.inventory[key].prune
        when = "once the app is ready" if candidate and candidate.late else ""
        return "; ".join(filter(None, [when, self.collateral.describe(key)]))


async def plan_prune(
    ctx: Context,
    ownership: Ownership,
    record: Record,
    found: Found,
    desired: DesiredApp,
    revision: str,
    consent: Consent,
    now: datetime,
) -> Prune:
    if all(desired.declares(key) and not entry.prune for key, entry in found.inventory.items()):
        return Prune(found.inventory, {}, None)
    return await _Judge(ctx, ownership, record, found, desired, revision).judge(consent, now)


class _Judge:
    def __init__(
        self,
        ctx: Context,
        ownership: Ownership,
        record: Record,
        found: Found,
        desired: DesiredApp,
        revision: str,
    ) -> None:
        self._ctx, self._ownership, self._record, self._found = ctx, ownership, record, found
        self._desired, self._revision, self._uninstalling = desired, revision, revision == UNINSTALL
        self._inventory = {
            key: entry._replace(prune=None, approved=False)
            if entry.prune and desired.declares(key)
            else entry
            for key, entry in found.inventory.items()
        }
        self._verdicts: dict[ObjectId, Verdict] = {}
        self._live: dict[ObjectId, LiveObject] = {}
        self._released: dict[ObjectId, str] = {}

    async def judge(self, consent: Consent, now: datetime) -> Prune:
        ctx, inventory, status = self._ctx, self._inventory, self._record.status
        dropped = [key for key in inventory if not self._desired.declares(key)]
        await for_each(dropped, self._look_at)
        for key in [key for key in dropped if key in inventory and self._desired.skips(key)]:
            self._release(key, "Git still has it, as a hook that no sync runs or as never to be applied")
        self._spare_what_a_controller_has()
        standing = None if self._found.rebuilt else status.hold
        is_news = any(inventory[key].prune is None for key in self._live)
        finished = [
            key for key in dropped if key in inventory and key not in self._live and inventory[key].run
        ]
        awaits, blockers = list[str](), list[str]()
        if finished or any(not self._is_cleared(key) for key in self._live):
            # Where the commit is already applied, the one before it tells what it changed.
            exact = self._ownership.dropped_after(ctx.app.name, [*self._live, *finished])
            earlier = (exact or status.applied_revision, *(each.commit.revision for each in status.history))
            since = next((each for each in earlier if each != self._revision), self._revision)
            awaits, blockers = await self._ownership.unrendered(
                ctx, since, standing.blockers if standing else ()
            )
        await self._hand_on(finished, bool(awaits))
        if self._live:
            await self._spare_what_is_wanted()
        unapproved = any(
            not (inventory[key].approved or live.terminating) for key, live in self._live.items()
        )
        collateral = (
            await find_collateral(ctx.api, ctx.cluster.discovery, self._live) if unapproved else Collateral()
        )
        if awaits:
            hold, verdict = (
                standing,
                Verdict(Health.PROGRESSING, f"stays until app {awaits[0]} has rendered this commit"),
            )
            for key in self._live:
                self._verdicts[key] = verdict
                self._mark(key, candidate.state if (candidate := inventory[key].prune) else "kept")
        else:
            hold = self._guard(standing, collateral, blockers, consent, now)
        return Prune(
            inventory, self._verdicts, hold, self._live, tuple(awaits), self._released, collateral, is_news
        )

    async def _hand_on(self, finished: list[ObjectId], may_be_wanted: bool) -> None:
        """A Job that has run and gone is remembered until the app that it moves to has learnt of its run."""
        for key in (key for key in finished if key not in self._verdicts):
            other = await self._ownership.claimant(self._ctx, key)
            if may_be_wanted or (other and not await self._ownership.knows(other, key)):
                self._keep(key, "has run, and is remembered for the app that takes it over")
            else:
                del self._inventory[key]

    async def _look_at(self, key: ObjectId) -> None:
        ctx, entry = self._ctx, self._inventory[key]
        resource = ctx.resource_of(key, entry)
        try:
            if resource is None and not await self._api_is_gone(key, entry):
                self._keep(
                    key, "its API does not answer, so it is neither pruned nor forgotten", Health.UNKNOWN
                )
            # The scope differs where the entry was made by a wrong guess, before its kind was known.
            elif resource is None or resource.namespaced != bool(key.namespace):
                self._forget(key)
            elif cause := ctx.bounds.refusal(key):
                self._release(key, f"it {cause}")
            else:
                live = ctx.live.get(resource, key) or await ctx.live.fetch(resource, key)
                if live is None and kinds.is_custom(key.type):
                    # A version that is no longer served answers "not found" too.
                    await ctx.cluster.discovery.refresh(max_age=1)
                    if ctx.resource_of(key, entry) != resource:
                        await self._look_at(key)
                        return
                self._sort(key, entry, live)
        except ApiError as error:
            if error.transient:
                raise
            self._keep(key, f"cannot be read, so it is not pruned: {error}", Health.UNKNOWN)

    def _sort(self, key: ObjectId, entry: Entry, live: LiveObject | None) -> None:
        ctx = self._ctx
        if live is None and entry.run and not (entry.hook or self._uninstalling):
            pass  # Another app may need to know that it has run.
        elif live is None or (live.app and not ctx.is_marked(live)):
            self._forget(key)
        elif not ctx.owns(entry, live):
            self._release(key, "it is no longer the object that gitsync applied")
        elif mark := kept_by(body := live.body(), uninstalling=self._uninstalling):
            self._release(key, f"it has {mark}")
        elif tool := other_tool(body):
            self._release(key, f"it now belongs to {tool}")
        elif key[1:] in self._desired.looked_up:
            # Else a chart that makes a Secret only while it finds none would make and drop it by turns.
            self._keep(key, "stays, as the app's render reads it")
        elif ctx.app.prune == "never":
            self._keep(key, "Git has dropped it, and pruning is off")
        else:
            self._inventory[key] = entry._replace(uid=live.uid)
            self._live[key] = live

    async def _api_is_gone(self, key: ObjectId, entry: Entry) -> bool:
        """Discovery can lag or be partial. Only a missing definition proves that its objects are gone."""
        if not entry.plural:
            return True
        if key.group in self._ctx.cluster.discovery.stale_groups:
            return False
        api = self._ctx.cluster.api
        if await api.find(CRDS.path(name=f"{entry.plural}.{key.group}")):
            return False
        service = await api.find(API_SERVICES.path(name=f"{entry.version}.{key.group}"))
        return service is None or not service["spec"].get("service")

    def _spare_what_a_controller_has(self) -> None:
        """Such as a Secret that Git replaces with a SealedSecret or an ExternalSecret of the same name."""
        going = {live.uid for live in self._live.values()}
        for key in [key for key in self._live if key.type in (kinds.SECRET, kinds.CONFIG_MAP)]:
            if (owner := controller_of(self._live[key].body())) and owner["uid"] not in going:
                self._release(key, f"it now belongs to {owner['kind']} {owner['name']}")

    async def _spare_what_is_wanted(self) -> None:
        ctx, desired = self._ctx, self._desired
        for key in [key for key, live in self._live.items() if not live.terminating]:
            if other := await self._ownership.claimant(ctx, key):
                self._keep(key, f"waits for app {other} to take it over")
        for key in [
            key
            for key, live in self._live.items()
            if key.type in containers.CONTAINERS and not live.terminating
        ]:
            body = self._live[key].body()
            wanted = await self._ownership.wanted_by_others(ctx) | dict.fromkeys(
                desired.objects, ctx.app.name
            )
            reason = containers.needed_by_an_app(ctx, key, body, wanted)
            # The costly look is repeated just before the deletion, not in every reconcile between.
            if not reason and (self._uninstalling or not self._inventory[key].prune):
                reason = await containers.needed_by_its_contents(
                    ctx, key, body, self._live, self._uninstalling
                )
            unknown = [each for each, verdict in self._verdicts.items() if verdict.health is Health.UNKNOWN]
            if reason:
                self._release(key, reason)
            elif inner := containers.first_inside(key, body, [*unknown, *desired.unavailable]):
                self._keep(key, f"stays while {inner} cannot be read", Health.UNKNOWN)

    def _is_cleared(self, key: ObjectId) -> bool:
        candidate = self._inventory[key].prune
        return candidate is not None and candidate.state == "cleared"

    def _guard(
        self,
        standing: Hold | None,
        collateral: Collateral,
        blockers: list[str],
        consent: Consent,
        now: datetime,
    ) -> Hold | None:
        ctx, desired, inventory, held = self._ctx, self._desired, self._inventory, self._record.held()
        doubts = {key: doubt_about(key, inventory[key], live) for key, live in sorted(self._live.items())}
        proposed = [key for key in doubts if self._needs_guarding(key, collateral, doubts[key])]
        # An approval covers what was shown. What has gone by itself since does not void it.
        asked = consent.by_flag or (standing is not None and consent.hold == standing.id)
        approved = self._uninstalling or (asked and (standing is None or set(proposed) <= set(held)))
        hold = None
        if proposed and not approved:
            before = self._found.inventory
            is_retry = any(before[key].prune for key in proposed)
            proposal = Proposal(
                proposed,
                sum(not entry.hook and (not entry.prune or key in proposed) for key, entry in before.items()),
                empties_app=not (desired.unavailable or desired.declarations)
                and all(each.hook for each in desired.objects.values()),
                has_left_git=bool(ctx.app.declared and ctx.app.declared.is_gone),
                guarded=ctx.app.prune == "guarded",
                rebuilt=self._found.rebuilt,
                replaced=with_successors(
                    proposed, (key for key in desired.objects if is_retry or key not in before)
                ),
                data_loss=data_loss({key: self._live[key] for key in proposed}, collateral),
                doubts=[doubts[key] for key in proposed if doubts[key]],
                blockers=blockers,
            )
            hold = hold_for(proposal, standing, held, any(map(desired.declares, held)), now)
        if hold and asked:
            ctx.notice("the approval does not count: more would be deleted than was held. Check the new list")
        waiting = set(proposed)
        for key in self._live:
            self._mark(key, "held" if hold and key in waiting else "cleared")
            if approved and key in waiting:
                inventory[key] = inventory[key]._replace(approved=True)
        return hold

    def _needs_guarding(self, key: ObjectId, collateral: Collateral, doubt: str) -> bool:
        """One that has passed meets the guards again if it gains a volume. A hook's remains seldom do."""
        entry, live = self._inventory[key], self._live[key]
        if self._is_cleared(key):
            return bool(collateral.describe(key)) and not (entry.approved or live.terminating)
        return not entry.hook or bool(doubt or collateral.describe(key) or destroys_data(key, live))

    def _mark(self, key: ObjectId, state: Literal["held", "cleared", "kept"]) -> None:
        """Objects that are cleared together share a revision, and so go in order."""
        entry = self._inventory[key]
        candidate = entry.prune or PruneCandidate(self._revision, state, late=False)
        if self._uninstalling or candidate.state != state:
            candidate = PruneCandidate(self._revision, state, candidate.late)
        self._inventory[key] = entry._replace(prune=candidate)

    def _keep(self, key: ObjectId, reason: str, health: Health = Health.HEALTHY) -> None:
        """It stays in the inventory, and meets the guards afresh when the reason ends."""
        self._live.pop(key, None)
        self._mark(key, "kept")
        self._verdicts[key] = Verdict(health, reason)

    def _release(self, key: ObjectId, reason: str) -> None:
        self._forget(key)
        self._released[key] = reason
        self._ctx.notice(f"{key} is kept and no longer managed: {reason}")

    def _forget(self, key: ObjectId) -> None:
        for place in (self._live, self._verdicts, self._inventory):
            place.pop(key, None)
