"""How far a fleet's revisions have come: which has passed which stage, and which each target is to run."""

from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import Literal

from gitsync.model.commit import Commit, short
from gitsync.model.objects import Json
from gitsync.state import layout
from gitsync.state.record import Stored

# In place of a step, for a target that has joined during a rollout.
LATE = -1


class Candidate(Stored):
    """A revision on its way. Candidates, steps and placements draw their ids from one counter."""

    id: int
    commit: Commit
    settings: dict[str, str] = {}  # for each stage, a key of Progress.settings
    charts: dict[str, str] = {}  # the exact version of each range
    seen: datetime


class Step(Stored):
    """A stage has taken a revision that may change its objects."""

    id: int
    candidate: int
    commit: Commit
    how: Literal["promoted", "approved", "hotfix", "rollback"]
    by: str = ""
    at: datetime
    has_passed: bool = False


class Placement(Stored):
    id: int
    step: int
    candidate: int
    is_rollback: bool = False
    is_stopped: bool = False  # the revision failed elsewhere before this target started on it


class Awaits(StrEnum):
    NOTHING = "nothing"
    EARLIER_STAGE = "stage"
    APPROVAL = "approval"
    ROLLOUT = "rollout"
    SOAK = "soak"
    FIX = "fix"  # its revision has failed, or was rolled back
    CLUSTER = "cluster"
    RESUME = "resume"


class StageProgress(Stored):
    name: str  # empty in a fleet with no stages
    targets: tuple[str, ...] = ()
    is_manual: bool = False
    # The candidate of its last step, or a later one that changes nothing for it.
    revision: int = 0
    steps: tuple[Step, ...] = ()  # newest first
    placed: dict[str, Placement] = {}
    placed_at: datetime | None = None
    passed: tuple[int, ...] = ()  # oldest first
    rejected: int = 0  # rolled back, so only a newer revision that differs may come
    replaces: str = ""  # a stage that was suspended or rolled back when this one came in its place
    handled: str = ""  # the last request

    awaits: Awaits = Awaits.NOTHING
    waiting_for: str = ""  # the same in a sentence
    until: datetime | None = None  # the end of the soak
    offered: int = 0  # the newest that has passed the stage before, unless this one has it

    @property
    def step(self) -> int:
        return self.steps[0].id if self.steps else 0


class Progress(Stored):
    repo: str = ""
    counter: int = 0
    candidates: tuple[Candidate, ...] = ()  # oldest first
    settings: dict[str, str] = {}  # encrypted
    stages: tuple[StageProgress, ...] = ()
    error: str = ""  # why the newest revision is not known

    @property
    def head(self) -> Candidate | None:
        return self.candidates[-1] if self.candidates else None

    @property
    def is_staged(self) -> bool:
        return any(each.name for each in self.stages)

    def candidate(self, number: int) -> Candidate | None:
        return next((each for each in self.candidates if each.id == number), None)

    def commit(self, candidate: int) -> Commit | None:
        return found.commit if (found := self.candidate(candidate)) else None

    def name_of(self, candidate: int) -> str:
        """A commit's first candidate goes by its name. Those with later settings add their number."""
        if (commit := self.commit(candidate)) is None:
            return ""
        first = next(each for each in self.candidates if each.commit.revision == commit.revision)
        return short(commit.revision) + ("" if first.id == candidate else f"+{candidate}")

    def stage(self, name: str) -> StageProgress | None:
        return next((each for each in self.stages if each.name == name), None)


def decode_progress(body: Json | None) -> Progress:
    """Raises StateError for a newer format. With none, each target stays where its own record has it."""
    with suppress(KeyError, ValueError):
        return Progress.model_validate_json(layout.data_of(body or {})["stages"])
    return Progress()


def encode_progress(progress: Progress, app: str, namespace: str) -> Json:
    text = progress.model_dump_json(by_alias=True, exclude_defaults=True)
    return layout.config_map(layout.STAGES, app, namespace, {"stages": text})
