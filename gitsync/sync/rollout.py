"""An attempt to bring one commit to health. It outlasts the rounds that work on it."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gitsync.config.app import App
from gitsync.model.changes import Action
from gitsync.model.commit import Commit
from gitsync.model.events import SyncFinished
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.source.urls import display
from gitsync.state.record import Attempt


@dataclass
class Rollout:
    commit: Commit
    render: str  # empty if the commit does not render
    timeout: float
    wait: bool = True
    rollback: bool = False
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    clock: float = field(default_factory=time.monotonic)
    applied_at: float | None = None
    deadline: float = float("inf")
    steps: dict[str, float] = field(default_factory=dict)
    written: Counter[Action] = field(default_factory=Counter)
    written_earlier: Counter[Action] = field(default_factory=Counter)  # by failed tries at this commit
    unchanged: int = 0
    announced: bool = False  # it has found something to write
    is_retry: bool = False
    lost_claim: bool = False
    is_late: bool = False  # as of the last judgement of health
    last_told: dict[ObjectId, Verdict] | None = None

    def include(self, earlier_steps: Mapping[str, float]) -> None:
        """Fetching and rendering came before there was a commit to attempt."""
        seconds = sum(earlier_steps.values())
        self.steps.update(earlier_steps)
        self.started, self.clock = self.started - timedelta(seconds=seconds), self.clock - seconds

    def continue_from(self, attempt: Attempt) -> None:
        self.started, self.written_earlier = attempt.started, Counter(attempt.written)

    def start_countdown(self) -> None:
        """Waiting for another sync to end takes none of this one's time."""
        self.deadline = min(self.deadline, time.monotonic() + self.timeout)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.steps[name] = round(self.steps.get(name, 0) + time.monotonic() - started, 3)

    def result(
        self,
        app: App,
        outcome: Outcome,
        sync: SyncStatus,
        health: Health,
        message: str,
        unready: Mapping[ObjectId, Verdict],
    ) -> SyncFinished:
        return SyncFinished(
            app=app.name,
            repo=display(app.repo),
            commit=self.commit,
            outcome=outcome,
            sync=sync,
            health=health,
            message=message,
            written=dict(self.written),
            unchanged=self.unchanged,
            seconds=time.monotonic() - self.clock,
            steps=dict(self.steps),
            unready=dict(unready),
        )
