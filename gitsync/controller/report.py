"""Saves what one reconcile found, and tells the listeners: terminal, log, metrics and notifiers."""

import time

from gitsync.controller.alerts import alerts_for, finished
from gitsync.controller.decide import SUPERSEDED
from gitsync.controller.findings import Findings
from gitsync.controller.memory import Memory
from gitsync.controller.situation import Situation
from gitsync.controller.wording import verdict_on_rollout
from gitsync.engine.decision import Deploy, Stop, Wait
from gitsync.engine.journal import Journal
from gitsync.engine.runtime import Runtime
from gitsync.model.clock import now
from gitsync.model.events import Notice, SyncFinished, SyncStarted, Waiting
from gitsync.model.redact import mask
from gitsync.model.status import Outcome
from gitsync.state.encoding import fit
from gitsync.state.record import Record

# How often mere progress is worth a write.
PROGRESS_SECONDS = 2


class Reporter:
    def __init__(self, runtime: Runtime, app: str, memory: Memory) -> None:
        self._emit, self._app, self._memory = runtime.emit, app, memory
        self._notices: dict[str, None] = {}

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(self._notices)

    def notice(self, message: str) -> None:
        self._notices[message := mask(message)] = None
        if message not in self._memory.notices:
            self._memory.notices.add(message)
            self._emit(Notice(self._app, message))

    def stopped(self, situation: Situation, stop: Stop) -> SyncFinished:
        result = finished(
            self._app, situation.target.repo, situation.rollout, stop.outcome, stop.message, now()
        )
        self._emit(result)
        return result

    def starting(self, found: Findings) -> None:
        earlier, rollout, repo = found.situation.rollout, found.decision.rollout, found.situation.target.repo
        if earlier and not (rollout and rollout.continues(earlier)):
            self._emit(finished(self._app, repo, earlier, Outcome.SUPERSEDED, SUPERSEDED, found.now))
        if isinstance(found.decision, Wait) and found.situation.command and found.decision.because:
            self.notice(f"waiting: {found.decision.because}")
        is_unannounced = rollout and isinstance(found.decision, Deploy) and not rollout.announced
        if rollout and is_unannounced and (planned := found.plan.planned()):
            self._emit(SyncStarted(self._app, repo, rollout.revision.commit, planned, found.plan.unchanged))

    async def save(self, journal: Journal, found: Findings, record: Record) -> float | None:
        """Returns how soon it is due, if it is left for later."""
        stored, memory = journal.stored, self._memory
        is_same = fit(record.status.but(message=stored.status.message)) == stored.status
        is_same &= (record.inventory, record.restored) == (stored.inventory, stored.restored)
        has_ended = found.rollout is not None and found.outcome is not Outcome.RUNNING
        if is_same and not (has_ended or stored.claim.holder):
            if (record.status.message, record.verdicts) == (stored.status.message, stored.verdicts):
                return None
            if (left := memory.saved_at + PROGRESS_SECONDS - time.monotonic()) > 0:
                return left
        await journal.close(record)
        memory.saved_at = time.monotonic()
        return None

    def finished(self, found: Findings, record: Record) -> SyncFinished | None:
        """Call it once the record is saved. Returns the result of a rollout that has ended."""
        rollout, memory, result = found.rollout, self._memory, None
        if rollout and found.outcome is not Outcome.RUNNING:
            message, repo = verdict_on_rollout(found, record.status), found.situation.target.repo
            result = finished(
                self._app, repo, rollout, found.outcome, message, found.now, record.status, found.awaited
            )
            self._emit(result)
        elif rollout and found.awaited and found.awaited != memory.told:
            self._emit(Waiting(self._app, max(len(found.inventory), len(found.awaited)), dict(found.awaited)))
        memory.told = found.awaited if memory.rollout else None
        if memory.rollout is None:
            memory.notices = set() if result else set(self._notices)
        for alert in alerts_for(found, record):
            self._emit(alert)
        return result
