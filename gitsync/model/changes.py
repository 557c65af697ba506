"""What a sync would do, or did, to each object. Values in here are already masked."""

from dataclasses import dataclass
from enum import StrEnum

from gitsync.model.objects import ObjectId


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    RECREATE = "recreate"
    PRUNE = "prune"
    HOOK = "hook"


@dataclass(frozen=True, slots=True)
class FieldChange:
    """`old` is live and `new` is wanted, each as display text; None where the field is absent."""

    path: str
    old: str | None
    new: str | None
    manager: str = ""  # who changed it in the cluster, where that is recorded
    drift: bool = False  # the cluster moved, not Git


@dataclass(frozen=True, slots=True)
class Change:
    object: ObjectId
    action: Action
    fields: tuple[FieldChange, ...] = ()
    where: str = ""  # file:line
    drift: bool = False  # Git did not change this object; someone edited or deleted it
    restarts_pods: bool = False
    held: bool = False  # a prune that waits for approval
    note: str = ""


@dataclass(frozen=True, slots=True)
class Preview:
    """The result of `diff` for one app."""

    app: str
    revision: str
    changes: tuple[Change, ...]
    unchanged: int
    hold_reason: str = ""
