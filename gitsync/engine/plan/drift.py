"""What becomes of objects that the cluster changed: reverted, only reported, or yielded to a rival. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from gitsync.engine.plan.candidates import Cause
from gitsync.engine.validate.step import Step
from gitsync.model.changes import Change
from gitsync.model.objects import ObjectId

REVERTS_AGAINST_A_RIVAL = 3
RIVALRY = timedelta(seconds=60)
BACK_OFF = timedelta(seconds=600)


@dataclass(frozen=True)
class Rivalry:
    """With a controller that sets a field again after each revert."""

    reverts: tuple[datetime, ...] = ()
    yields_until: datetime | None = None

    @property
    def is_known(self) -> bool:
        return len(self.reverts) > 1 or self.yields_until is not None


@dataclass(frozen=True)
class Triage:
    steps: tuple[Step, ...] = ()  # to carry out
    pending: tuple[Change, ...] = ()  # known, and left as they are
    rivalries: Mapping[ObjectId, Rivalry] = field(default_factory=dict)
    repeats: frozenset[ObjectId] = frozenset()  # reverts that are no news


def triage(
    steps: Sequence[Step],
    reverts: bool,
    hands_off: bool,
    is_hand: Callable[[str], bool],
    earlier: Mapping[ObjectId, Rivalry],
    now: datetime,
) -> Triage:
    rivalries = {
        key: each
        for key, each in earlier.items()
        if now < max(filter(None, [each.yields_until, *each.reverts])) + RIVALRY
    }
    chosen, pending, repeats = [], [each.unmet for each in steps if each.unmet], set()
    for step in steps:
        key, change = step.desired.id, step.change
        is_left = hands_off or step.stuck or (step.cause is Cause.CLUSTER and not reverts)
        if step.needs_write and not is_left and change and (rivals := _rivals(change, is_hand)):
            rivalry = rivalries[key] = _after_another_edit(rivalries.get(key, Rivalry()), now)
            repeats |= {key} if rivalry.is_known else set()
            if rivalry.yields_until and now < rivalry.yields_until:
                is_left, change = True, replace(change, note=_advice(key, rivals))
        if change and (is_left or not step.needs_write):
            pending.append(change)
        if not (is_left and step.needs_write):
            chosen.append(step)
    return Triage(tuple(chosen), tuple(pending), rivalries, frozenset(repeats))


def _after_another_edit(rivalry: Rivalry, now: datetime) -> Rivalry:
    if rivalry.yields_until and now < rivalry.yields_until:
        return rivalry
    recent = tuple(each for each in rivalry.reverts if now - each < RIVALRY)
    if len(recent) < (1 if rivalry.yields_until else REVERTS_AGAINST_A_RIVAL):
        return replace(rivalry, reverts=(*recent, now))
    return Rivalry(recent, now + BACK_OFF)


def _rivals(change: Change, is_hand: Callable[[str], bool]) -> str:
    """The controllers behind a drift; none if a person had a hand in it."""
    managers = sorted({each.manager for each in change.fields if each.manager})
    return ", ".join(managers) if change.drift and not any(map(is_hand, managers)) else ""


def _advice(key: ObjectId, rivals: str) -> str:
    rule = f"ignore: [{{kind: {key.kind}, name: {key.name}, managers: [{rivals}]}}]"
    return f"{rivals} changes it back after each revert, so gitsync backs off. To allow that, add `{rule}`"
