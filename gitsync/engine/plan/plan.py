"""Everything that a reconcile would write. `diff` prints it, `sync` runs it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from gitsync.engine.plan.drift import Rivalry, Triage
from gitsync.engine.plan.rebuild import Found
from gitsync.engine.prune.candidates import Prune
from gitsync.engine.validate.dry_run import RECHECK, Checked
from gitsync.engine.validate.step import Step
from gitsync.model.changes import Action, Change
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.model.status import Verdict
from gitsync.state.record import Record


@dataclass(frozen=True)
class Known:
    """What one plan leaves for the next."""

    checked: Mapping[ObjectId, Checked] = field(default_factory=dict)
    checked_repairs: Mapping[ObjectId, Checked] = field(default_factory=dict)
    rivalries: Mapping[ObjectId, Rivalry] = field(default_factory=dict)
    searched: frozenset[str] = frozenset()
    refused_since: Mapping[ObjectId, datetime] = field(default_factory=dict)

    def after(
        self,
        done: Collection[ObjectId],
        stuck: Iterable[Change],
        refused_since: Mapping[ObjectId, datetime],
        now: datetime,
    ) -> "Known":
        """A repair that the server has refused is not sent again at every event."""
        left = {each.object: each for each in stuck}

        def kept(checked: Mapping[ObjectId, Checked]) -> dict[ObjectId, Checked]:
            return {
                key: Checked(each.inputs, replace(each.step, change=left[key], stuck=True), now + RECHECK)
                if key in left
                else each
                for key, each in checked.items()
                if each.step.desired.hook or key not in done
            }

        checked = kept(self.checked)
        lasting = {
            key: since
            for key, since in self.refused_since.items()
            if key in checked and checked[key].step.stuck
        }
        return Known(
            checked, kept(self.checked_repairs), self.rivalries, self.searched, {**lasting, **refused_since}
        )


@dataclass(frozen=True)
class Plan:
    found: Found
    prune: Prune
    known: Known
    steps: tuple[Step, ...] = ()  # what Git changes
    hooks: tuple[Step, ...] = ()
    repairs: Triage = field(default_factory=Triage)  # what the cluster has changed
    new_namespace: ObjectId | None = None
    unchanged: int = 0
    installed: bool = False  # install hooks have had their turn
    hooks_due: bool = False
    restarts_due: Mapping[ObjectId, ObjectId] = field(default_factory=dict)
    not_awaited: frozenset[ObjectId] = frozenset()
    waiting: Mapping[ObjectId, Verdict] = field(default_factory=dict)  # it is incomplete until these end
    error: GitsyncError | None = None
    contested: tuple[ObjectId, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def empty(cls, record: Record, known: Known, error: GitsyncError | None = None) -> "Plan":
        """It leaves all as it is recorded."""
        status, prune = record.status, Prune.as_recorded(record)
        return cls(
            Found(record.inventory),
            prune,
            known,
            installed=status.installed,
            hooks_due=status.hooks_due,
            error=error,
        )

    @property
    def writes_git(self) -> bool:
        return bool(self.hooks) or any(each.needs_write for each in self.steps)

    def changes(self) -> list[Change]:
        changes = (
            [Change(self.new_namespace, Action.CREATE, note="createNamespace")] if self.new_namespace else []
        )
        planned = {each.desired.id for each in self.steps}
        repairs = (each for each in self.repairs.steps if each.desired.id not in planned)
        changes += (
            each.change for each in (*self.steps, *repairs, *self.hooks) if each.change and each.needs_write
        )
        return [*changes, *self.repairs.pending, *self.prune.changes()]

    def planned(self) -> Counter[Action]:
        return Counter(
            each.action for each in self.changes() if not each.held and each not in self.repairs.pending
        )
