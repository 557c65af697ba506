"""The account that `status`, its JSON and the pages all give. None works out a state by itself."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import takewhile

from gitsync.config.names import fleet_of
from gitsync.model.objects import Json
from gitsync.model.status import SyncStatus
from gitsync.state.daemons import Daemons, Stale
from gitsync.state.views import AppView
from gitsync.view import advice
from gitsync.view.tones import Tone, app_tone, stage_tone


@dataclass(frozen=True)
class Account:
    view: AppView
    stale: Stale | None  # why nobody vouches for it just now
    now: datetime

    @cached_property
    def tone(self) -> Tone:
        view, tone = self.view, app_tone(self.view.status)
        if advice.is_failing(view):
            return Tone.FAILING
        if view.stages and tone is Tone.ATTENTION and view.status.sync is SyncStatus.OUT_OF_SYNC:
            # A revision on its way through a soak needs nobody's attention.
            return min(Tone.PROGRESSING, *map(stage_tone, view.stages), key=lambda each: each.rank)
        return tone

    @property
    def ok(self) -> bool:
        """An app that no daemon has is judged as of its last sync."""
        return self.view.ok and not (self.stale and self.view.has_daemon)

    @cached_property
    def causes(self) -> list[str]:
        return advice.causes(self.view)

    @property
    def headline(self) -> str:
        """For a place that lists the objects besides."""
        lines = list(takewhile(lambda each: not each.startswith("prune held"), advice.recorded(self.view)))
        hold = self.view.status.hold
        return "\n".join([*lines, *([f"prune held: {hold.reason}"] if hold else [])])

    @cached_property
    def conditions(self) -> list[str]:
        return list(advice.conditions(self.view, self.now))

    @cached_property
    def next_step(self) -> str:
        return advice.next_step(self.view, self.now)

    def as_json(self) -> Json:
        since = self.stale and self.stale.since and self.stale.since.isoformat()
        return self.view.as_json() | {
            "state": self.tone.value,
            "causes": self.causes,
            "conditions": self.conditions,
            "next": self.next_step,
            "stale": self.stale and {"reason": self.stale.reason.value, "since": since},
        }


def accounts_of(views: Iterable[AppView], daemons: Daemons, now: datetime) -> list[Account]:
    return [Account(view, daemons.why_stale(view), now) for view in views]


def overall_json(accounts: Sequence[Account], daemons: Daemons) -> Json:
    views = [each.view for each in accounts]
    refusals = [
        {"stateNamespace": place, "message": text} for place, text in daemons.refusals_for(views).items()
    ]
    apps = [each.as_json() for each in accounts]
    return {"daemon": daemons.state(views), "apps": apps} | (
        {"refusedConfigurations": refusals} if refusals else {}
    )


@dataclass(frozen=True)
class Placed:
    """An app in the tree of those that are shown."""

    account: Account
    above: tuple["Placed", ...]  # the root first
    worst: Account  # of itself and all below it

    @property
    def rank(self) -> str:
        """As text, it sorts each app under its parent, and siblings by their worst."""
        views = ((each.worst.tone.rank, each.account.view) for each in (*self.above, self))
        return "".join(f"{rank}{view.name} {view.state_namespace} " for rank, view in views)


def in_trees(accounts: Sequence[Account]) -> list[Placed]:
    by_name = {(each.view.state_namespace, each.view.name): each for each in accounts}

    def ancestors(account: Account) -> Iterator[Account]:
        seen, view = {id(account)}, account.view
        # Records that are written in turn may name each other for a moment.
        while (parent := by_name.get((view.state_namespace, fleet_of(view.parent or "")))) and id(
            parent
        ) not in seen:
            seen.add(id(parent))
            view = parent.view
            yield parent

    lines = [(each, list(ancestors(each)) if each.view.parent else []) for each in accounts]
    worst = {id(each): each for each in accounts}
    for account, above in lines:
        for parent in above:
            worst[id(parent)] = min(worst[id(parent)], account, key=lambda each: each.tone.rank)
    placed = (
        Placed(account, tuple(Placed(each, (), worst[id(each)]) for each in above[::-1]), worst[id(account)])
        for account, above in lines
    )
    return sorted(placed, key=lambda each: each.rank)
