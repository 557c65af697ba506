"""The pure core of stages in a simulated world, judged by a ledger that knows what really ran."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from gitsync.config.stages import Stage, count_of
from gitsync.controller.promotion import Condition, Rules, Seen, advance, with_head
from gitsync.controller.stage_news import news_of
from gitsync.model.commit import Commit
from gitsync.state.requests import Promotion, Requests
from gitsync.state.stages import Awaits, Candidate, Progress, decode_progress, encode_progress

TIMEOUT = 60


@dataclass
class Target:
    stage: int
    content: int | None = None  # below zero, it crashes
    placement: int = 0
    ready_at: datetime | None = None
    healthy_since: datetime | None = None
    is_sick: bool = False
    is_lost: bool = False


class World:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.now, self.progress = datetime(2030, 1, 1, tzinfo=UTC), Progress(counter=1)
        self.stages = [
            Stage(
                name=f"s{index}",
                soak=pick.choice([None, 10, 30]),
                approval=pick.choice(["automatic", "automatic", "manual"]),
                max_parallel=pick.choice([None, 1, "50%"]),
                max_unavailable=pick.choice([0, 1]),
            )
            for index in range(pick.randint(2, 4))
        ]
        self.targets = {
            f"t{i}-{n}": Target(i) for i in range(len(self.stages)) for n in range(pick.randint(1, 4))
        }
        self.commits, self.requests, self.blind_for = [], {}, 0
        # The ledger: what has really soaked in each stage, and what a person has let in.
        self.soaked, self.approved, self.forced = ([set() for _ in self.stages] for _ in range(3))
        self.commit(everywhere=True)

    def commit(self, *, everywhere=False, is_bad=False):
        number, pick = len(self.commits) + 1, self.random
        last = self.commits[-1] if self.commits else [0] * len(self.stages)
        new = -number if is_bad else number
        self.commits.append([new if everywhere or pick.random() < 0.6 else each for each in last])

    def content(self, candidate, stage):
        return self.commits[int(self.progress.commit(candidate).revision)][stage]

    def ask(self, index, how, candidate):
        commit = self.progress.commit(candidate)
        self.requests[index] = Promotion(how=how, candidate=candidate, revision=commit.revision)
        (self.approved if how == "approved" else self.forced)[index].add(self.content(candidate, index))

    def approve_all(self):
        for index, stage in enumerate(self.progress.stages):
            if stage.awaits is Awaits.APPROVAL:
                self.ask(index, "approved", stage.offered)

    def restart(self):
        self.progress, self.blind_for = decode_progress(encode_progress(self.progress, "app", "ns")), 2

    def tick(self, seconds=1):
        self.now += timedelta(seconds=seconds)
        self.run_targets()
        self.keep_ledger()
        self.blind_for, before = max(self.blind_for - 1, 0), self.progress
        head = Commit(str(len(self.commits) - 1))
        settings = {each.name: "" for each in self.stages}
        self.progress = with_head(before, Candidate(id=0, commit=head, settings=settings, seen=self.now))
        rules = [
            Rules(stage, list(self.of(index)), TIMEOUT, Requests(promote=self.requests.get(index)))
            for index, stage in enumerate(self.stages)
        ]
        seen = {name: self.seen(each) for name, each in self.targets.items()}
        self.progress = advance(self.progress, rules, seen, self.same, self.now)
        list(news_of("app", (), before, self.progress, self.now))
        self.check(before, seen)

    def of(self, index):
        return {name: each for name, each in self.targets.items() if each.stage == index}

    def same(self, stage, one, other):
        return (
            None
            if self.random.random() < 0.1
            else self.content(one, int(stage[1])) == self.content(other, int(stage[1]))
        )

    def seen(self, target):
        is_failing = target.is_sick or (
            target.content is not None and target.content < 0 and not target.ready_at
        )
        condition = (
            Condition.HEALTHY
            if target.healthy_since
            else Condition.FAILED
            if is_failing
            else Condition.PROGRESSING
        )
        condition = Condition.UNREACHABLE if target.is_lost else condition
        return Seen(target.placement, condition, target.healthy_since, "", not self.blind_for)

    def run_targets(self):
        for index, stage in enumerate(self.progress.stages):
            for name, placement in stage.placed.items():
                target = self.targets[name]
                is_free = not (target.is_lost or placement.is_stopped)
                if placement.id != target.placement and is_free and self.random.random() < 0.7:
                    content, target.placement = self.content(placement.candidate, index), placement.id
                    if content != target.content:
                        target.content, target.healthy_since = content, None
                        target.ready_at = self.now + timedelta(seconds=self.random.randint(1, 4))
        for target in self.targets.values():
            target.ready_at = target.ready_at if target.ready_at and target.ready_at > self.now else None
            is_healthy = (target.content or 0) > 0 and not (
                target.ready_at or target.is_sick or target.is_lost
            )
            target.healthy_since = (target.healthy_since or self.now) if is_healthy else None

    def keep_ledger(self):
        for index, stage in enumerate(self.stages):
            there = [each for each in self.of(index).values() if not each.is_lost]
            soak = timedelta(seconds=stage.soak or 0)
            has_soaked = all(each.healthy_since and self.now - each.healthy_since >= soak for each in there)
            if (
                has_soaked
                and len(self.of(index)) - len(there) <= stage.max_unavailable
                and len({each.content for each in there}) == 1
            ):
                self.soaked[index].add(there[0].content)

    def check(self, before, seen):
        for index, (rule, stage) in enumerate(zip(self.stages, self.progress.stages, strict=True)):
            was = before.stage(stage.name)
            moved = [name for name, each in stage.placed.items() if each.id > before.counter]
            for candidate in {*stage.passed} - {*(was.passed if was else ())}:
                assert not self.blind_for
                assert self.content(candidate, index) in self.soaked[index]
            for name in moved:
                candidate = stage.placed[name].candidate
                content = self.content(candidate, index)
                if content not in self.forced[index] and content != self.targets[name].content:
                    assert (
                        index == 0
                        or self.content(stage.steps[0].candidate, index - 1) in self.soaked[index - 1]
                    )
                    assert rule.approval == "automatic" or content in self.approved[index]
            if moved and stage.steps[0].how != "rollback":
                inside = [name for name, each in stage.placed.items() if each.step == stage.step]
                arrived = {
                    name: seen[name].condition
                    for name in inside
                    if seen[name].placement == stage.placed[name].id
                }
                assert Condition.FAILED not in arrived.values()
                busy = [
                    name
                    for name in inside
                    if arrived.get(name) is not Condition.HEALTHY and not self.targets[name].is_lost
                ]
                assert len(busy) <= count_of(rule.max_parallel or len(inside), len(stage.targets))

    def meddle(self):
        pick, chance = self.random, self.random.random()
        target, index = pick.choice(list(self.targets.values())), pick.randrange(len(self.stages))
        stage = self.progress.stages[index]
        if chance < 0.08:
            self.commit(is_bad=pick.random() < 0.3)
        elif chance < 0.10:
            target.is_sick = True
        elif chance < 0.11:
            target.is_lost = True
        elif chance < 0.30:
            target.is_sick = target.is_lost = False
        elif chance < 0.33:
            self.restart()
        elif chance < 0.40:
            self.approve_all()
        elif chance < 0.42:  # Anyone who may ask can name any revision.
            self.ask(index, "approved", pick.choice(self.progress.candidates).id)
        elif chance < 0.425:
            self.ask(index, "hotfix", self.progress.head.id)
        elif chance < 0.43 and stage.steps[1:]:
            self.ask(index, "rollback", stage.steps[1].candidate)
        self.tick(pick.choice([1, 1, 1, 1, 1, 1, 2, 45, -3]))


@pytest.mark.parametrize("seeds", [range(start, start + 25) for start in range(0, 100, 25)], ids=str)
def test_only_what_has_passed_is_promoted_and_it_always_is(seeds):
    for seed in seeds:
        print("seed", seed)
        world = World(seed)
        world.tick()
        for _ in range(250):
            world.meddle()
        for target in world.targets.values():
            target.is_sick = target.is_lost = False
        world.tick()
        world.commit(everywhere=True)
        for _ in range(120):
            world.approve_all()
            world.tick(5)
        assert {each.content for each in world.targets.values()} == {len(world.commits)}
        assert {each.awaits for each in world.progress.stages} == {Awaits.NOTHING}


@pytest.mark.parametrize("seed", range(10))
def test_commits_that_come_faster_than_the_soak_starve_no_stage(seed):
    world = World(seed)
    world.stages = [each.model_copy(update={"soak": 30, "approval": "automatic"}) for each in world.stages]
    for _ in range(250):
        world.commit(everywhere=True)
        world.tick(2)
    assert min(each.content for each in world.targets.values()) > 100
    assert len(world.progress.candidates) < 100
