"""What the check has decided for one object."""

from dataclasses import dataclass

from gitsync.cluster.live import LiveObject
from gitsync.engine.desired import Desired
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.objects import Json
from gitsync.state.inventory import Entry, Origin


@dataclass(frozen=True, slots=True)
class Step:
    desired: Desired
    cause: Cause
    entry: Entry | None  # as it was before this sync
    live: LiveObject | None
    change: Change | None = None  # None where no value changes
    needs_write: bool = True  # also where only the ownership of fields changes
    strips: bool = False  # fields that a plain apply would leave are to go
    whole: bool = False  # server-side apply refuses it, so the whole object is written
    stuck: bool = False  # drift that the server will not let anyone undo
    unmet: Change | None = None  # such drift that is left after the write
    members: str = ""  # for the inventory, once the result is known
    deferred: bool = False  # its dry run failed for a reason that this commit may cure
    withheld: bool = False  # an apply policy forbids the write
    marks: Json | None = (
        None  # of a create-only object, the labels and annotations that are written all the same
    )
    origin: Origin = Origin.MADE

    @property
    def action(self) -> Action | None:
        return self.change.action if self.change else None


def step_for(
    candidate: Candidate,
    live: LiveObject | None,
    action: Action,
    fields: tuple[FieldChange, ...] = (),
    *,
    restarts_pods: bool = False,
    note: str = "",
    deferred: bool = False,
) -> Step:
    desired, drift = candidate.desired, candidate.cause is Cause.CLUSTER
    change = Change(
        desired.id,
        action,
        fields,
        str(desired.manifest.origin),
        drift,
        restarts_pods,
        note=note or desired.note,
    )
    return Step(desired, candidate.cause, candidate.entry, live, change, deferred=deferred)
