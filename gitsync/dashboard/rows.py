"""An app as one row of a list. Equal rows look the same, so each is rendered once."""

from datetime import datetime
from typing import NamedTuple

from gitsync.dashboard.address import Address
from gitsync.model.commit import Commit
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.daemons import Stale
from gitsync.view.account import Account, Placed
from gitsync.view.tones import Tone, stage_tone

SYNCS_IN_A_ROW = 12
MAX_DEPTH = 4  # of indentation


class AppRow(NamedTuple):
    tone: Tone
    name: str
    state_namespace: str  # only where it tells two apps apart
    namespace: str
    health: Health
    sync: SyncStatus
    lines: tuple[str, ...]
    commit: Commit | None
    since: datetime | None
    left_behind: bool
    outcomes: tuple[Outcome, ...]
    stale: Stale | None
    stages: tuple[tuple[str, Tone, str], ...]  # each with its revision
    rank: str
    depth: int
    worst_below: tuple[str, Tone] | None

    @classmethod
    def of(cls, placed: Placed, ambiguous: bool) -> "AppRow":
        account, view, worst = placed.account, placed.account.view, placed.worst
        status = view.status
        return cls(
            account.tone,
            view.name,
            view.state_namespace if ambiguous else "",
            status.target.namespace,
            status.health,
            status.sync,
            _lines(account),
            status.commit,
            status.since,
            status.left_behind,
            tuple(attempt.outcome for attempt in status.history[:SYNCS_IN_A_ROW]),
            account.stale,
            tuple(
                (each.name, stage_tone(each), each.commit.revision if each.commit else "")
                for each in view.stages
            ),
            placed.rank,
            min(len(placed.above), MAX_DEPTH),
            None if worst is account else (worst.view.name, worst.tone),
        )

    @property
    def url(self) -> str:
        return Address(self.name, self.state_namespace).url


def _lines(account: Account) -> tuple[str, ...]:
    """The first cause, and each condition. A hold's message goes on to list its objects."""
    view = account.view
    causes = [] if view.ok else account.causes
    if (hold := view.status.hold) and causes and causes[0].startswith("prune held"):
        causes = [f"Prune held: {hold.reason}"]
    return (*causes[:1], *account.conditions)
