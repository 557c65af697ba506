"""Which revision each stage has, and which each of its targets is to run. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial
from typing import Literal, NamedTuple

from gitsync.config.stages import Stage, count_of
from gitsync.state.requests import Promotion, Requests
from gitsync.state.stages import LATE, Awaits, Candidate, Placement, Progress, StageProgress, Step

# Besides those that a stage or a target has.
MAX_CANDIDATES = 50
MAX_STEPS = 10
MAX_NAMED = 3


class Condition(Enum):
    HEALTHY = auto()  # synced too
    PROGRESSING = auto()
    STUCK = auto()  # it needs a person, or a gate to open
    FAILED = auto()
    UNREACHABLE = auto()


class Seen(NamedTuple):
    """A target, as its record has it."""

    placement: int = 0
    condition: Condition = Condition.PROGRESSING
    healthy_since: datetime | None = None
    cause: str = ""
    is_confirmed: bool = False  # this process has just seen that for itself


@dataclass(frozen=True)
class Rules:
    stage: Stage
    targets: Sequence[str]
    timeout: float
    requests: Requests = field(default_factory=Requests)
    is_suspended: bool = False


# Whether a stage's objects are the same under two candidates. None while that is being worked out,
# and the cause where it cannot be.
Sameness = Callable[[str, int, int], bool | str | None]


def with_head(progress: Progress, head: Candidate) -> Progress:
    last = progress.head
    if last and head.but(id=last.id, seen=last.seen) == last:
        return progress
    counter = progress.counter + 1
    return progress.but(counter=counter, candidates=(*progress.candidates, head.but(id=counter)))


def advance(
    progress: Progress, rules: Sequence[Rules], seen: Mapping[str, Seen], same: Sameness, now: datetime
) -> Progress:
    # No target is given a placement that it has had, even if our progress was lost or restored.
    counter = max([progress.counter, *(each.placement for each in seen.values())])
    progress = _with_successors(progress.but(counter=counter), [each.stage.name for each in rules])
    stages: list[StageProgress] = []
    for each in rules:
        walk = _Walk(progress, each, stages[-1] if stages else None, seen, same, now)
        stages.append(walk.run())
        progress = progress.but(counter=walk.counter)
    return _trimmed(progress.but(stages=tuple(stages)))


def _with_successors(progress: Progress, names: Sequence[str]) -> Progress:
    """A new stage may be a stopped one under another name, so it first asks for approval."""
    gone = (each for each in progress.stages if each.name not in names)
    stopped = next((it.name for it in gone if it.rejected or it.replaces or it.awaits is Awaits.RESUME), "")
    new = [StageProgress(name=name, replaces=stopped) for name in names if not progress.stage(name)]
    return progress.but(stages=(*progress.stages, *new)) if stopped else progress


def _trimmed(progress: Progress) -> Progress:
    used = {each.id for each in progress.candidates[-MAX_CANDIDATES:]}
    for stage in progress.stages:
        used |= {stage.revision, stage.rejected, *stage.passed[-1:]}
        used |= {each.candidate for each in stage.steps} | {each.candidate for each in stage.placed.values()}
    candidates = tuple(each for each in progress.candidates if each.id in used)
    names = {name for each in candidates for name in each.settings.values()}
    return progress.but(
        candidates=candidates,
        settings={name: text for name, text in progress.settings.items() if name in names},
        stages=tuple(each.but(passed=tuple(n for n in each.passed if n in used)) for each in progress.stages),
    )


class _Walk:
    """One stage's turn: judge its revision, take the next, and let targets in."""

    def __init__(
        self,
        progress: Progress,
        rules: Rules,
        earlier: StageProgress | None,
        seen: Mapping[str, Seen],
        same: Sameness,
        now: datetime,
    ) -> None:
        self._progress, self._rules, self._earlier, self._now = progress, rules, earlier, now
        self._seen = {name: seen.get(name, Seen()) for name in rules.targets}
        self._same = partial(same, rules.stage.name)
        self.counter = progress.counter
        stage = progress.stage(rules.stage.name) or StageProgress(name=rules.stage.name)
        self._stage = stage.but(
            targets=tuple(rules.targets),
            is_manual=rules.stage.approval == "manual" or bool(stage.replaces),
            placed={name: each for name, each in stage.placed.items() if name in self._seen},
        )
        self._holds: tuple[Awaits, str] | None = None  # why it does not take what is offered

    def run(self) -> StageProgress:
        self._place_joiners()
        self._withdraw_if_failed()
        if not self._rules.is_suspended:
            self._pass_if_soaked()
            self._take()
            self._pass_if_soaked()
            self._let_in()
        self._stop_the_unstarted()
        awaits, text = self._awaited()
        until = self._soak_end() if awaits is Awaits.SOAK else None
        return self._stage.but(awaits=awaits, waiting_for=text, until=until, offered=self._offered())

    def _place_joiners(self) -> None:
        """During a rollout they get what last passed, and take no part in the rollout."""
        stage, before = self._stage, self._progress.stage(self._stage.name)
        joiners = [name for name in self._seen if before and name not in before.targets]
        if joiners and stage.passed and stage.revision not in stage.passed:
            self._place(joiners, step=LATE, candidate=stage.passed[-1])
        if all(map(self._is_late, self._seen)):
            self._count_the_late()

    def _count_the_late(self) -> None:
        placed = self._stage.placed.items()
        self._change(placed={name: each.but(step=0) if each.step == LATE else each for name, each in placed})

    def _withdraw_if_failed(self) -> None:
        if self._with(Condition.FAILED):
            stage, first = self._stage, self._stage.steps[0].candidate
            passed = tuple(each for each in stage.passed if not first <= each <= stage.revision)
            self._change(passed=passed, steps=self._steps(has_passed=False))

    def _pass_if_soaked(self) -> None:
        stage, end = self._stage, self._soak_end()
        is_confirmed = all(self._seen[name].is_confirmed for name in self._with(Condition.HEALTHY))
        if end and end <= self._now and is_confirmed and stage.revision not in stage.passed:
            self._change(passed=(*stage.passed, stage.revision), steps=self._steps(has_passed=True))

    def _steps(self, *, has_passed: bool) -> tuple[Step, ...]:
        return self._stage.steps[0].but(has_passed=has_passed), *self._stage.steps[1:]

    def _take(self) -> None:
        request = self._rules.requests.promote
        if request and request.id != self._stage.handled and self._heeds(request):
            self._change(handled=request.id)
        if not (offered := self._offered()):
            return
        stage, name = self._stage, self._short(offered)
        is_same = self._same(stage.revision, offered) if stage.revision else False
        if is_same is True:
            self._change(revision=offered, rejected=0)
        elif is_same is None and stage.awaits is Awaits.APPROVAL:
            self._holds = stage.awaits, f"approval of {name}"
        elif is_same is None or self._is_busy():
            self._holds = Awaits.ROLLOUT, f"the rollout of {name}"
        elif stage.rejected and (is_no_fix := self._same(stage.rejected, offered)) is not False:
            relation = "is the same here as" if is_no_fix is True else "has not been compared with"
            cause = f": {is_no_fix}" if isinstance(is_no_fix, str) else ""
            self._holds = Awaits.FIX, f"a fix: {name} {relation} the revision that was rolled back{cause}"
        elif stage.replaces:
            self._holds = Awaits.APPROVAL, f"approval of {name}, as stage {stage.replaces} had been stopped"
        elif stage.is_manual:
            self._holds = Awaits.APPROVAL, f"approval of {name}"
        else:
            self._step(offered, "promoted")

    def _heeds(self, request: Promotion) -> bool:
        """Whether the request is dealt with. The right to ask is no right to name any revision."""
        stage, wanted = self._stage, self._progress.candidate(request.candidate)
        if request.how == "resume":
            self._change(rejected=0)
        elif not (wanted and wanted.commit.revision == request.revision and stage.name in wanted.settings):
            pass
        elif request.how == "rollback":
            if wanted.id < stage.revision and any(each.candidate == wanted.id for each in stage.steps):
                self._step(wanted.id, "rollback", request.by)
                passed = tuple(each for each in stage.passed if each <= wanted.id)
                self._change(rejected=max(stage.revision, stage.rejected), passed=passed)
        elif wanted.id > stage.revision:
            if request.how == "approved" and (self._is_busy() or not self._is_cleared(wanted.id)):
                return False
            self._step(wanted.id, request.how, request.by)
        return True

    def _step(
        self, candidate: int, how: Literal["promoted", "approved", "hotfix", "rollback"], by: str = ""
    ) -> None:
        commit = self._progress.commit(candidate)
        assert commit
        step = Step(id=self._next_id(), candidate=candidate, commit=commit, how=how, by=by, at=self._now)
        self._count_the_late()
        # However many revisions fail, there is one to roll back to.
        kept, older = self._stage.steps[: MAX_STEPS - 1], self._stage.steps[MAX_STEPS - 1 :]
        steps = (
            step,
            *kept,
            *(
                ()
                if any(each.has_passed for each in kept)
                else [each for each in older if each.has_passed][:1]
            ),
        )
        self._change(revision=candidate, steps=steps, rejected=0, replaces="", placed_at=self._now)

    def _let_in(self) -> None:
        stage, limit = self._stage, self._rules.stage.max_parallel
        if not stage.steps:
            return
        has_passed, step = stage.revision in stage.passed, stage.steps[0]
        outside = [
            name
            for name, seen in self._seen.items()
            if not self._is_inside(name)
            and seen.condition is not Condition.UNREACHABLE
            and (has_passed or not self._is_late(name))
        ]
        # What has failed before is the first to try the next revision.
        outside.sort(key=lambda name: self._seen[name].condition is not Condition.FAILED)
        if self._is_stopped():
            return
        if step.how != "rollback" and limit is not None:
            if self._with(Condition.UNREACHABLE) and self._lacks_clusters() and not has_passed:
                return  # The revision itself may take clusters offline.
            under_way = len(self._with(Condition.PROGRESSING, Condition.STUCK))
            outside = outside[: max(count_of(limit, len(self._seen)) - under_way, 0)]
        if outside:
            self._place(outside, step.id, stage.revision, is_rollback=step.how == "rollback")
            self._change(placed_at=self._now)

    def _is_stopped(self) -> bool:
        stage = self._stage
        if not stage.steps or (how := stage.steps[0].how) == "rollback":
            return False
        is_withdrawn = how != "hotfix" and not (stage.revision in stage.passed or self._is_still_cleared())
        return is_withdrawn or bool(self._with(Condition.FAILED))

    def _stop_the_unstarted(self) -> None:
        """A target may wait days for its window, and its revision fail elsewhere meanwhile."""
        placed, is_stopped = dict(self._stage.placed), self._is_stopped()
        for name in filter(self._is_inside, self._seen):
            has_started = self._seen[name].placement == placed[name].id
            if placed[name].is_stopped != (is_stopped and not has_started):
                placed[name] = placed[name].but(is_stopped=not placed[name].is_stopped)
        self._change(placed=placed)

    def _place(self, names: Sequence[str], step: int, candidate: int, is_rollback: bool = False) -> None:
        placement = Placement(id=self._next_id(), step=step, candidate=candidate, is_rollback=is_rollback)
        self._change(placed=self._stage.placed | dict.fromkeys(names, placement))

    def _offered(self) -> int:
        """The newest that has passed the stage before. So fast commits starve no stage."""
        stage, floor = self._stage, max(self._stage.revision, self._stage.rejected)
        newer = (
            each for each in self._progress.candidates if each.id > floor and stage.name in each.settings
        )
        return max((each.id for each in newer if self._is_cleared(each.id)), default=0)

    def _is_cleared(self, candidate: int) -> bool:
        return self._earlier is None or candidate in self._earlier.passed

    def _is_still_cleared(self) -> bool:
        """A failure in the stage before takes its word back."""
        return self._is_cleared(self._stage.steps[0].candidate) or self._is_cleared(self._stage.revision)

    def _is_busy(self) -> bool:
        """A soak finishes, and a rollout has the app's timeout, before the stage takes another revision."""
        stage = self._stage
        if not stage.placed_at or stage.revision in stage.passed or self._with(Condition.FAILED):
            return False
        if self._soak_end():
            return True
        is_moving = self._with(Condition.PROGRESSING) or (self._behind() and not self._with(Condition.STUCK))
        is_in_time = self._now < stage.placed_at + timedelta(seconds=self._rules.timeout)
        return bool(is_moving) and is_in_time and self._is_still_cleared()

    def _soak_end(self) -> datetime | None:
        """None unless every target that counts is healthy at the stage's revision."""
        healthy = self._with(Condition.HEALTHY)
        counted = [name for name in self._seen if not self._is_late(name)]
        if not healthy or {*counted} - {*healthy, *self._unreachable()} or self._lacks_clusters():
            return None
        start = max(self._seen[name].healthy_since or self._now for name in healthy)
        return start + timedelta(seconds=self._rules.stage.soak or 0)

    def _is_inside(self, name: str) -> bool:
        return name in self._stage.placed and self._stage.placed[name].step == self._stage.step != 0

    def _is_late(self, name: str) -> bool:
        return name in self._stage.placed and self._stage.placed[name].step == LATE

    def _with(self, *conditions: Condition) -> list[str]:
        """Of the targets that have been given the stage's revision."""

        def condition_of(name: str) -> Condition:
            seen = self._seen[name]
            is_known = seen.placement == self._stage.placed[name].id
            is_of_the_place = seen.condition in (Condition.UNREACHABLE, Condition.STUCK)
            return seen.condition if is_known or is_of_the_place else Condition.PROGRESSING

        return [name for name in self._seen if self._is_inside(name) and condition_of(name) in conditions]

    def _unreachable(self) -> list[str]:
        lost = (name for name, each in self._seen.items() if each.condition is Condition.UNREACHABLE)
        return [name for name in lost if not self._is_late(name)]

    def _lacks_clusters(self) -> bool:
        tolerated = count_of(self._rules.stage.max_unavailable, len(self._seen))
        return len(self._unreachable()) > min(tolerated, len(self._seen) - 1)

    def _behind(self) -> list[str]:
        lost = set(self._unreachable())
        return [
            name for name in self._seen if not (self._is_inside(name) or self._is_late(name) or name in lost)
        ]

    def _awaited(self) -> tuple[Awaits, str]:
        stage, head, name = self._stage, self._progress.head, self._short(self._stage.revision)
        if self._rules.is_suspended:
            return Awaits.RESUME, "the end of its suspension"
        if self._holds and self._holds[0] is not Awaits.ROLLOUT:
            return self._holds
        if failed := self._with(Condition.FAILED):
            return Awaits.FIX, f"a fix: {name} has failed on {self._named(failed)}"
        if stage.revision and stage.revision not in stage.passed:
            return self._rollout()
        if self._holds:
            return self._holds
        if head and head.id <= stage.rejected:
            return Awaits.FIX, f"a fix: {self._short(stage.rejected)} was rolled back to {name}"
        if self._earlier and head and head.id != stage.revision:
            earlier = self._earlier
            if earlier.awaits is Awaits.EARLIER_STAGE:
                return earlier.awaits, earlier.waiting_for
            awaited = earlier.waiting_for.partition(": ")[0]  # That stage tells the cause itself.
            return Awaits.EARLIER_STAGE, f"stage {earlier.name}, which waits for {awaited or 'a fix'}"
        return Awaits.NOTHING, ""

    def _rollout(self) -> tuple[Awaits, str]:
        name, end = self._short(self._stage.revision), self._soak_end()
        if end and self._rules.stage.soak:
            return Awaits.SOAK, f"the soak of {name}, until {end:%Y-%m-%d %H:%M:%S} UTC"
        is_left = self._behind() or any(each.is_stopped for each in self._stage.placed.values())
        if is_left and self._earlier and self._is_stopped():
            return Awaits.FIX, f"a fix: {name} has since failed in stage {self._earlier.name}"
        if self._lacks_clusters():
            return Awaits.CLUSTER, f"{name} to reach {self._named(self._unreachable())}"
        if unready := self._with(Condition.STUCK) or self._with(Condition.PROGRESSING):
            done = f" ({len(self._with(Condition.HEALTHY))} of {len(self._seen)} are)" * (len(self._seen) > 1)
            return Awaits.ROLLOUT, f"{name} to be healthy{done} on {self._named(unready)}"
        return Awaits.ROLLOUT, f"the rollout of {name}"

    def _named(self, targets: Sequence[str]) -> str:
        more = f" and {len(targets) - MAX_NAMED} more" if targets[MAX_NAMED:] else ""
        cause = self._seen[targets[0]].cause
        return ", ".join(targets[:MAX_NAMED]) + more + (f": {cause}" if cause else "")

    def _short(self, candidate: int) -> str:
        return self._progress.name_of(candidate)

    def _next_id(self) -> int:
        self.counter += 1
        return self.counter

    def _change(self, **changes: object) -> None:
        self._stage = self._stage.but(**changes)
