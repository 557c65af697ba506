"""The requests that make sense for an app just now, for a button or as a command to copy."""

from contextlib import suppress
from typing import Literal, NamedTuple

from gitsync.model.errors import GitsyncError
from gitsync.model.status import SyncStatus
from gitsync.operations.operation import Operation
from gitsync.operations.operator import Operator

Verb = Literal["trigger", "suspend", "resume", "approve", "promote", "rollback"]


class Offer(NamedTuple):
    verb: Verb
    stage: str = ""
    revision: str = ""

    def judged(self, operator: Operator, seconds: float | None = None, reason: str = "") -> Operation:
        match self.verb:
            case "trigger":
                return operator.trigger(is_bound=True)
            case "suspend":
                return operator.suspend(seconds, reason, self.stage)
            case "resume":
                return operator.resume(stage=self.stage)
            case "approve":
                return operator.approve()
            case "promote":
                return operator.promote(self.stage, self.revision or None)
            case "rollback":
                return operator.rollback(stage=self.stage)

    @property
    def arguments(self) -> str:
        options = (("--stage", self.stage), ("--revision", self.revision))
        return "".join(f" {name} {value}" for name, value in options if value)


def offers(operator: Operator, stage: str = "") -> list[Offer]:
    view = operator.view
    if not view.has_daemon or view.status.is_suspended:
        return []
    if stage:
        known = view.stage(stage)
        is_suspended, waits = (
            known.requests.suspension(operator.now),
            known.progress.is_manual or known.progress.rejected,
        )
        wanted = [Offer("promote", stage, known.offered_name)] if known.offered and waits else []
        is_held = (is_suspended and not view.requests.suspension(operator.now)) or known.progress.rejected
    else:
        is_suspended = view.requests.suspension(operator.now)
        wanted = (
            [Offer("approve")]
            if any(each.status.hold and not each.is_approved for each in view.members)
            else []
        )
        wanted += [] if view.status.sync is SyncStatus.SUSPENDED else [Offer("trigger")]
        is_held = (is_suspended and view.suspended_as == view.name) or any(
            each.pinned_to for each in view.members
        )
    wanted += [Offer("resume", stage)] if is_held else []
    wanted += [] if is_suspended else [Offer("suspend", stage)]
    with suppress(GitsyncError):
        if not view.is_staged:
            (rollback := Offer("rollback", stage)).judged(operator)
            wanted.append(rollback)
    return wanted
