"""What a sync would do, or did, to each object. Values in here are already masked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import takewhile

from gitsync.model.objects import ObjectId


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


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

    def focused(self, limit: int) -> "FieldChange":
        """Of two long values, the part where they differ, so that it survives being cut to that length."""
        if not (self.old and self.new) or max(len(self.old), len(self.new)) <= limit or self.old == self.new:
            return self
        old, new = self.old.split("\n"), self.new.split("\n")
        first = shared_start(old, new)
        last = min(shared_start(old[::-1], new[::-1]), min(len(old), len(new)) - first)
        one, other = ("\n".join(lines[first : len(lines) - last]) for lines in (old, new))
        skipped = max(shared_start(one, other) - limit // 4, 0)
        place = (f"line {first + 1}: " if old[1:] or new[1:] else "") + ("..." if skipped else "")
        return replace(self, old=place + one[skipped:], new=place + other[skipped:])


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
    more_fields: int = 0  # that there was no room for


@dataclass(frozen=True, slots=True)
class Preview:
    """The result of `diff` for one app."""

    app: str
    revision: str
    changes: tuple[Change, ...]
    unchanged: int
    hold_reason: str = ""
