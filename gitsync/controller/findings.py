"""What one reconcile found and did, and what that makes of the rollout under way. Pure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from gitsync.cluster.api import is_transient
from gitsync.controller.history import continued_by
from gitsync.controller.situation import Retry, Situation
from gitsync.engine.assess.verdicts import Assessment
from gitsync.engine.decision import Decision, Deploy, Fail, Wait
from gitsync.engine.execute import Result
from gitsync.engine.plan.plan import Plan
from gitsync.engine.rollout import Revision, Rollout
from gitsync.engine.setup import SyncOptions
from gitsync.model.changes import Change
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.state.inventory import Inventory
from gitsync.state.record import Waiting

FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 2, 300
# A pod may crash once while what it needs comes up.
ALARM_AFTER = timedelta(seconds=30)

Verdicts = Mapping[ObjectId, Verdict]


@dataclass(frozen=True)
class Findings:
    situation: Situation
    decision: Decision
    plan: Plan
    now: datetime
    inventory: Inventory
    notices: tuple[str, ...] = ()
    result: Result | None = None  # None before the first write
    health: Verdicts = field(default_factory=dict)
    is_current: bool = True  # False if what was read has turned out to be stale
    waiting: Waiting | None = None
    began: datetime | None = None  # before the writes, if `now` is after them

    def after(
        self,
        now: datetime,
        result: Result,
        health: Assessment,
        inventory: Inventory,
        notices: tuple[str, ...],
    ) -> "Findings":
        before = (self.situation, self.decision, self.plan)
        return Findings(
            *before, now, inventory, notices, result, health.verdicts, health.is_current, began=self.now
        )

    @property
    def done(self) -> Result:
        return self.result or Result()

    @cached_property
    def error(self) -> GitsyncError | None:
        if isinstance(self.decision, Fail):
            return self.decision.error
        if self.plan.waiting and self.is_late:
            return ManifestError(
                [Problem(each.message, object=key) for key, each in self.plan.waiting.items()]
            )
        return self.done.error

    @property
    def starts_afresh(self) -> bool:
        """Whether it is an attempt at a revision, so that an earlier failure no longer stands."""
        return isinstance(self.decision, Deploy | Fail)

    @property
    def is_late(self) -> bool:
        """Only a look that began after the deadline shows that it was missed."""
        rollout = self.decision.rollout
        return rollout is not None and (self.began or self.now) >= rollout.deadline

    @property
    def is_settled(self) -> bool:
        """Whether nothing more is about to be written."""
        result = self.done
        return self.is_current and not (result.is_unfinished or result.refused_since.keys() - self.left_as_is)

    @cached_property
    def left_as_is(self) -> set[ObjectId]:
        return {each.object for each in self.pending}

    @cached_property
    def pending(self) -> tuple[Change, ...]:
        """Differences from Git that are known and not applied."""
        if self.plan.error or self.plan.waiting:
            return self.situation.record.status.pending if not isinstance(self.decision, Deploy) else ()
        return (*self.plan.repairs.pending, *self.done.not_reverted)

    @property
    def is_withheld(self) -> bool:
        """Whether a mark in the cluster keeps out a part of the applied commit."""
        return any(not each.drift for each in self.plan.repairs.pending)

    @cached_property
    def verdicts(self) -> dict[ObjectId, Verdict]:
        result = self.done
        found = {**self.health, **result.prune_verdicts, **result.waiting}
        return {key: each for key, each in found.items() if key in self.inventory}

    @property
    def unpruned(self) -> list[ObjectId]:
        """Cleared to go, by a prune that was cut short and must now wait."""
        candidates = self.inventory.items() if isinstance(self.decision, Wait) else ()
        cleared = (key for key, each in candidates if each.prune and each.prune.state == "cleared")
        return sorted(key for key in cleared if key not in self.verdicts)

    @cached_property
    def unready(self) -> dict[ObjectId, Verdict]:
        """What the app's health depends on: the objects that Git wants, and whatever a deploy waits for."""
        entries = ((key, each, self.inventory.get(key)) for key, each in self.health.items())
        wanted = {key: each for key, each, entry in entries if entry and not (each.ready or entry.hook)}
        return wanted | dict(self.done.waiting)

    @cached_property
    def awaited(self) -> Verdicts:
        """By the rollout. An earlier commit's leftovers hold nothing up."""
        rollout = self.decision.rollout
        return self.unready or {
            key: verdict
            for key, verdict in self.verdicts.items()
            if verdict.health is Health.PROGRESSING
            and (candidate := self.inventory[key].prune)
            and rollout
            and (self.plan.prune.awaits or candidate.revision == rollout.revision.commit.revision)
        }

    @cached_property
    def rollout(self) -> Rollout | None:
        """With this reconcile's part in it."""
        rollout, result, plan = self.decision.rollout, self.done, self.plan
        if rollout is None:
            return self._late_success()
        is_degraded = any(each.health is Health.DEGRADED for each in self.unready.values())
        since = rollout.degraded_at or (self.now if is_degraded else None)
        is_alarming = rollout.is_alarming or bool(is_degraded and since and self.now >= since + ALARM_AFTER)
        rollout = replace(
            rollout, written=rollout.written + result.written, degraded_at=since, is_alarming=is_alarming
        )
        if not isinstance(self.decision, Deploy):
            return rollout
        steps = Counter(rollout.steps)
        for seconds in (plan.seconds, result.seconds):
            steps.update(seconds)
        return replace(
            rollout,
            applied_at=self.now if result.is_applied else None,
            failure=result.failure,
            announced=rollout.announced or bool(plan.planned()),
            unchanged=rollout.unchanged if rollout.announced else plan.unchanged,
            steps=dict(steps),
            notices=tuple(dict.fromkeys((*rollout.notices, *self.notices))),
        )

    @cached_property
    def outcome(self) -> Outcome:
        """Of the rollout."""
        rollout = self.rollout
        if self.error:
            return Outcome.FAILED
        if not (rollout and rollout.applied_at and self.result and (self.is_settled or self.is_late)):
            return Outcome.RUNNING
        if self.awaited and rollout.options.wait:
            is_hopeless = self.is_late or any(each.final for each in self.awaited.values())
            return Outcome.FAILED if is_hopeless else Outcome.RUNNING
        if self.plan.prune.hold or self.is_withheld:
            return Outcome.HELD
        return Outcome.APPLIED if self.awaited else Outcome.HEALTHY

    @property
    def is_inconclusive(self) -> bool:
        """The failure is that gitsync could not see, which says nothing against the revision."""
        if self.error and not self.plan.waiting:
            return is_transient(self.error)
        return all(each.health is Health.UNKNOWN for each in self.awaited.values())

    @cached_property
    def retry(self) -> Retry:
        situation, earlier = self.situation, self.situation.retry
        if self.error is None or isinstance(self.decision, Fail):
            return Retry() if self.done.is_applied and not self.error else earlier
        if not isinstance(self.decision, Deploy) and situation.record.status.sync is SyncStatus.FAILED:
            return earlier
        contested = situation.record.status.but(contested=self.plan.contested)
        about = replace(situation, record=replace(situation.record, status=contested)).subject
        pause = min(2 * earlier.pause, MAX_RETRY_SECONDS) if earlier.about == about else FIRST_RETRY_SECONDS
        return Retry(about, pause, self.now + timedelta(seconds=pause))

    def _late_success(self) -> Rollout | None:
        """An attempt that ended unready, or held, is taken up again once nothing is amiss."""
        status = self.situation.record.status
        is_amiss = (
            self.error or self.plan.prune.hold or self.is_withheld or not (self.result and self.is_settled)
        )
        if is_amiss or not (status.commit and status.history and status.is_applied):
            return None
        revision, last = Revision(status.commit, status.render, status.applied_settings), status.history[0]
        if not (
            continued_by(status.history, revision, last.rollback)
            and all(each.ready for each in self.verdicts.values())
        ):
            return None
        options, written = SyncOptions(rollback=last.rollback), Counter(last.written)
        return Rollout(
            revision,
            None,
            options,
            0,
            last.started,
            self.now,
            applied_at=self.now,
            written_earlier=written,
            steps=last.steps,
        )
