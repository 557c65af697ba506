"""An attempt to bring one revision to health. It outlasts the reconciles that work on it."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from gitsync.engine.desired import DesiredApp
from gitsync.engine.setup import SyncOptions
from gitsync.model.changes import Action
from gitsync.model.commit import Commit
from gitsync.model.errors import ManifestError
from gitsync.model.objects import ObjectId
from gitsync.state.inventory import Entry, Inventory

_STEPS = ("fetch", "render", "plan", "check", "apply", "prune", "wait")


@dataclass(frozen=True)
class Revision:
    """Everything that decides what is applied."""

    commit: Commit  # its revision is empty where the fetch failed
    render: str = ""  # a digest of the objects, and so also of what the render read from the cluster
    settings: str = ""  # the id of the render settings, the chart's version among them
    encrypted_settings: str = ""
    chart: str = ""  # the name and exact version of a published chart


@dataclass(frozen=True)
class Rollout:
    revision: Revision
    desired: DesiredApp | None  # None if the revision does not render
    options: SyncOptions
    timeout: float
    started: datetime  # that of the attempt in history, which may be an earlier try's
    resumed: datetime
    trigger: str = ""  # the id of the request that it answers
    by: str = ""  # who asked for it
    is_retry: bool = False
    reruns: Inventory = field(default_factory=dict)  # the runs that someone asked to repeat, as they were

    applied_at: datetime | None = None
    degraded_at: datetime | None = None  # when an object first was
    is_alarming: bool = False  # that has lasted
    failure: ManifestError | None = None  # it ends once the hooks for a failure have run
    announced: bool = False  # it has found something to write
    written: Counter[Action] = field(default_factory=Counter)
    written_earlier: Counter[Action] = field(default_factory=Counter)
    unchanged: int = 0
    steps: Mapping[str, float] = field(default_factory=dict)
    notices: tuple[str, ...] = ()

    @property
    def deadline(self) -> datetime:
        return self.resumed + timedelta(seconds=self.timeout)

    def continues(self, other: "Rollout | None") -> bool:
        return other is not None and other.resumed == self.resumed

    def at(self, revision: Revision, desired: DesiredApp) -> "Rollout | None":
        """Itself, if it goes on with that. The kinds that a commit brings may change what it renders."""
        mine = self.revision
        if revision.render == mine.render:
            return replace(self, desired=desired)
        if (revision.commit.revision, revision.settings) != (
            mine.commit.revision,
            mine.settings,
        ) or self.applied_at:
            return None
        return replace(self, revision=replace(mine, render=revision.render), desired=desired)

    def seconds(self, end: datetime | None) -> dict[str, float]:
        """For each step, in the order they run."""
        steps = dict(self.steps)
        if end and self.applied_at:
            steps["wait"] = steps.get("wait", 0) + (end - self.applied_at).total_seconds()
        return {name: round(steps[name], 3) for name in _STEPS if name in steps}

    def runs_again(self, key: ObjectId, entry: Entry, exists: bool) -> bool:
        """Only the run that had failed or vanished when it was asked for, so that it is repeated once."""
        asked = self.reruns.get(key)
        if not (entry.run and asked and (asked.uid, asked.run) == (entry.uid, entry.run)):
            return False
        return entry.run.outcome == "failed" or (entry.run.outcome == "started" and not exists)


@contextmanager
def timed(steps: dict[str, float], name: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        steps[name] = steps.get(name, 0) + time.monotonic() - started
