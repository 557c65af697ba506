"""What becomes of objects that the cluster changed: reverted, only reported, or yielded to a rival."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gitsync.model.changes import Action, Change
from gitsync.model.errors import Problem
from gitsync.model.events import AlertKind
from gitsync.model.objects import ObjectId
from gitsync.model.redact import mask
from gitsync.state.encoding import fit_change
from gitsync.state.record import Drift
from gitsync.sync.check.step import Step
from gitsync.sync.plan.candidates import Candidate, Cause
from gitsync.sync.record.alerts import raise_alert
from gitsync.sync.round import Round

ROUNDS_WITH_A_RIVAL = 3
RIVALRY_SECONDS = 60
BACK_OFF_SECONDS = 600
RETRY_SECONDS = 10


@dataclass
class _Rivalry:
    reverts: list[float] = field(default_factory=list)
    yields_until: float = 0

    @property
    def is_over(self) -> bool:
        return time.monotonic() > max([self.yields_until, *self.reverts]) + RIVALRY_SECONDS


@dataclass(frozen=True)
class _Settled:
    """A check that led to no write. It holds while neither side changes."""

    state: object
    pending: Change | None
    until: float


class Drifts:
    def __init__(self) -> None:
        self._rivalries: dict[ObjectId, _Rivalry] = {}
        self._settled: dict[ObjectId, _Settled] = {}
        self._hands_off = False

    def unsettled(self, round: Round, candidates: Sequence[Candidate], hands_off: bool) -> list[Candidate]:
        settled, self._settled, now = (
            self._settled if hands_off == self._hands_off else {},
            {},
            time.monotonic(),
        )
        self._hands_off, found = hands_off, []
        for each in candidates:
            known = settled.get(each.desired.id)
            if known and known.state == _state(each) and now < known.until:
                self._settle(round, each, known.pending, known.until)
            else:
                found.append(each)
        return found

    def to_write(self, round: Round, steps: Sequence[Step], hands_off: bool = False) -> list[Step]:
        """The steps to carry out. The others become pending."""
        self._rivalries = {key: each for key, each in self._rivalries.items() if not each.is_over}
        chosen = []
        for step in steps:
            round.pending += filter(None, [step.unmet])
            if not step.needs_write:
                self._settle(round, step, step.change)
                chosen.append(step)
            elif step.stuck:
                self._settle(round, step, step.change, time.monotonic() + RETRY_SECONDS)
            elif hands_off or (step.cause is Cause.CLUSTER and round.app.drift != "revert"):
                self._settle(round, step, step.change)
            elif step.change and (until := self._yields_until(round, step.change)):
                self._settle(round, step, replace(step.change, note=_advice(round, step.change)), until)
            else:
                chosen.append(step)
        return chosen

    def could_not_write(self, round: Round, candidate: Candidate | Step, problem: Problem) -> None:
        known = candidate.change if isinstance(candidate, Step) else None
        change = known or Change(candidate.desired.id, Action.UPDATE, drift=True)
        note = mask(f"It cannot be put back: {problem.cause}")
        self._settle(round, candidate, replace(change, note=note), time.monotonic() + RETRY_SECONDS)

    def record(self, round: Round, steps: Sequence[Step]) -> None:
        """Adds what is new to the app's status, with one alert for it all."""
        status, seen = round.ledger.status, round.started
        known = {(each.object, each.fields) for each in round.before.pending}
        reverted = [each.change for each in steps if each.change and each.change.drift and each.done]
        left = [
            each
            for each in round.pending
            if each.drift and (each.object, fit_change(each).fields) not in known
        ]
        # A rival that keeps writing new values is one piece of news, and so is its first round.
        yielded = {each.object for each in round.before.pending if each.note and each.drift}
        left = [each for each in left if not (each.note and each.object in yielded)]
        entries = [Drift(change=each, seen=seen, reverted=True) for each in reverted]
        entries += (Drift(change=each, seen=seen, reverted=False) for each in left)
        round.ledger.status = status.but(drift=(*entries, *status.drift))
        if news := tuple(each for each in reverted if not self._is_repeat(round, each)):
            raise_alert(round, AlertKind.DRIFT, "changed in the cluster, and reverted", news)
        if left:
            raise_alert(round, AlertKind.DRIFT, "changed in the cluster, and not reverted", tuple(left))

    def _settle(
        self, round: Round, what: Candidate | Step, pending: Change | None, until: float = float("inf")
    ) -> None:
        self._settled[what.desired.id] = _Settled(_state(what), pending, until)
        if pending:
            round.pending.append(pending)
        if until < float("inf"):
            round.look_again(until - time.monotonic())

    def _yields_until(self, round: Round, change: Change) -> float | None:
        if not _rivals(round, change):
            return None
        rivalry, now = self._rivalries.setdefault(change.object, _Rivalry()), time.monotonic()
        if now < rivalry.yields_until:
            return rivalry.yields_until
        rivalry.reverts = [each for each in rivalry.reverts if now - each < RIVALRY_SECONDS]
        if len(rivalry.reverts) < (1 if rivalry.yields_until else ROUNDS_WITH_A_RIVAL):
            rivalry.reverts.append(now)
            return None
        rivalry.yields_until = now + BACK_OFF_SECONDS
        return rivalry.yields_until

    def _is_repeat(self, round: Round, change: Change) -> bool:
        rivalry = self._rivalries.get(change.object)
        return bool(rivalry and _rivals(round, change) and (len(rivalry.reverts) > 1 or rivalry.yields_until))


def _state(what: Candidate | Step) -> object:
    return what.live and what.live.version, what.desired.context, what.desired.manifest


def _rivals(round: Round, change: Change) -> list[str]:
    """The controllers behind a drift; none if a person had a hand in it."""
    managers = sorted({each.manager for each in change.fields if each.manager})
    return managers if change.drift and not any(map(round.is_hand, managers)) else []


def _advice(round: Round, change: Change) -> str:
    rivals = ", ".join(_rivals(round, change))
    rule = f"ignore: [{{kind: {change.object.kind}, name: {change.object.name}, managers: [{rivals}]}}]"
    return f"{rivals} changes it back after each revert, so gitsync backs off. To allow that, add `{rule}`"
