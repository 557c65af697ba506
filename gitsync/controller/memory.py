"""What one process remembers of a key between reconciles. Losing it costs time, never correctness."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gitsync.apps.tips import Tip
from gitsync.config.app import App
from gitsync.controller.decide import is_recorded
from gitsync.controller.findings import Findings
from gitsync.controller.situation import Inputs, Retry
from gitsync.engine.build import Builder
from gitsync.engine.decision import Deploy
from gitsync.engine.desired import DesiredApp
from gitsync.engine.plan.plan import Known
from gitsync.engine.rollout import Rollout
from gitsync.model.objects import ObjectId
from gitsync.model.status import Outcome, Verdict
from gitsync.source.tree import Snapshot
from gitsync.state.record import Record, Waiting

# After failed syncs, objects may be at several revisions. So many are kept to repair from.
MAX_MIXED = 3

Role = Literal["pinned", "applied"]


class Earlier(NamedTuple):
    """Builds a revision other than the tip."""

    builder: Builder
    configured: App  # as it is today
    settings: str  # the id of that revision's
    app: App  # under those settings


@dataclass(slots=True)
class Memory:
    tip: Builder
    new_builder: Callable[[], Builder]
    others: dict[Role, Earlier] = field(default_factory=dict)
    settings: tuple[App, str] | None = None  # the id of the app's own
    deployed: tuple[DesiredApp, ...] = ()  # the revisions that its objects may be at, newest first

    record: Record | None = None  # as it was last read or written
    rollout: Rollout | None = None
    known: Known = field(default_factory=Known)
    retry: Retry = field(default_factory=Retry)
    told: Mapping[ObjectId, Verdict] | None = None  # what the rollout was last said to wait for
    notices: set[str] = field(default_factory=set)  # told already
    waiting: tuple[object, Waiting] | None = None  # with what it was worked out from
    upcoming: Builder | None = None
    manager: tuple[DesiredApp, str, float] | None = (
        None  # the other tool that has it, and until when to believe so
    )

    seen_on_record: str | None = None  # a commit; the recorded one when the source was last read
    seen_trigger: str = ""
    is_held: bool = False  # rolled back or suspended, when its requests were last read
    seen_chart: str = ""  # the last one in history
    needs_fetch_after: float = float("-inf")
    # The tip that it has looked at, and the recorded commit if the app is the same there.
    inherits: tuple[Snapshot | None, str | None] = (None, None)

    created_at: float = field(default_factory=time.monotonic)
    saved_at: float = float("-inf")
    blocked_since: float | None = None  # by another process's claim
    doubted_since: float | None = None  # while its parent renders
    conflicts: int = 0
    has_looked: bool = False

    def remember(self, inputs: Inputs, found: Findings, record: Record) -> None:
        goal, status, result = found.situation.goal, record.status, found.done
        self.record, self.retry, self.conflicts, self.has_looked = record, found.retry, 0, True
        self.rollout = found.rollout if found.outcome is Outcome.RUNNING else None
        self.known = found.plan.known.after(result.done, result.not_reverted, result.refused_since, found.now)
        revisions = (*self.deployed, *(each.builder.desired for each in self.others.values()))
        candidates = [each for each in (goal.desired, *revisions) if each]
        if whole := [each for each in candidates if each.digest == status.applied_render]:
            self.deployed = (whole[0],)
        elif isinstance(found.decision, Deploy) and result.is_touched:
            newest = found.decision.desired
            earlier = [each for each in revisions if each and each.digest != newest.digest]
            self.deployed = (newest, *earlier[:MAX_MIXED][:-1], *earlier[-1:])
        if (
            inputs.command is None
            and status.commit
            and status.commit.revision == goal.revision.commit.revision
        ):
            self.seen_on_record = status.commit.revision
        if not (inputs.tip.error or inputs.awaits_fetch) and (goal.desired or goal.error):
            is_same = is_recorded(goal.error, status) if goal.error else status.render == goal.revision.render
            family = found.situation.family
            is_same &= not (goal.is_pinned or family.unknown or family.not_in_force)
            recorded = status.commit.revision if status.commit and is_same else None
            self.inherits = inputs.tip.snapshot, recorded

    def note_conflict(self) -> int:
        self.record, self.conflicts = None, self.conflicts + 1
        return self.conflicts

    def carry_over(self, app: App, tip: Tip) -> bool:
        """Moves on to a commit that changes nothing for the app, if that needs no reconcile."""
        record, (looked_at, recorded) = self.record, self.inherits
        if not (record and recorded and tip.snapshot and record.status.is_applied) or tip.error:
            return False
        # A commit to another app may free a prune or settle a conflict.
        minds_others = record.status.contested or any(each.prune for each in record.inventory.values())
        if minds_others or looked_at is not self.tip.snapshot or not self.tip.carry_over(app, tip.snapshot):
            return False
        self.inherits = tip.snapshot, recorded
        return True

    async def close(self) -> None:
        for builder in (
            self.tip,
            *(each.builder for each in self.others.values()),
            *filter(None, [self.upcoming]),
        ):
            await builder.close()
