from datetime import UTC, datetime

from gitsync.config.stages import Stage
from gitsync.controller.promotion import Condition, Rules, Seen, advance, with_head
from gitsync.model.commit import Commit
from gitsync.state.requests import Promotion, Requests
from gitsync.state.stages import Awaits, Candidate, Progress

NOW = datetime(2030, 1, 1, tzinfo=UTC)


class Walk:
    def __init__(self, **stages):
        """Each stage is given as its targets, one letter each, and its settings."""
        self.stages, self.progress, self.seen, self.requests = stages, Progress(counter=1), {}, {}
        self.same = lambda *_: False

    def commit(self, name):
        head = Candidate(id=0, commit=Commit(name), settings=dict.fromkeys(self.stages, ""), seen=NOW)
        self.progress = with_head(self.progress, head)
        self.step()
        return self.progress.head.id

    def step(self):
        rules = [
            Rules(Stage(name=name, **settings), list(targets), 60, Requests(promote=self.requests.get(name)))
            for name, (targets, settings) in self.stages.items()
        ]
        self.progress = advance(self.progress, rules, self.seen, self.same, NOW)

    def report(self, target, condition=Condition.HEALTHY):
        self.seen[target] = Seen(self.placed()[target].id, condition, NOW, is_confirmed=True)
        self.step()

    def ask(self, stage, how, candidate):
        revision = self.progress.commit(candidate).revision
        self.requests[stage] = Promotion(how=how, candidate=candidate, revision=revision)
        self.step()

    def placed(self):
        return {name: each for stage in self.progress.stages for name, each in stage.placed.items()}


def rolled_back():
    walk = Walk(prod=("a", {}))
    good = walk.commit("good")
    walk.report("a")
    walk.commit("bad")
    walk.ask("prod", "rollback", good)
    walk.report("a")
    return walk, good


def test_a_revision_that_takes_a_cluster_offline_goes_no_further():
    walk = Walk(prod=("abc", {"max_parallel": 1}))
    walk.commit("bad")
    walk.report("a", Condition.UNREACHABLE)
    assert (set(walk.placed()), walk.progress.stages[0].awaits) == ({"a"}, Awaits.CLUSTER)


def test_a_failure_stops_those_that_have_not_started_until_it_ends():
    walk = Walk(prod=("abc", {}))
    walk.commit("one")
    walk.report("b", Condition.PROGRESSING)
    walk.report("a", Condition.FAILED)
    assert [name for name, each in walk.placed().items() if each.is_stopped] == ["c"]
    walk.report("a")
    assert not walk.placed()["c"].is_stopped


def test_an_approval_outlasts_a_brief_failure_in_the_stage_before():
    walk = Walk(staging=("a", {}), prod=("b", {"approval": "manual"}))
    first = walk.commit("one")
    walk.report("a")
    walk.report("a", Condition.FAILED)
    walk.ask("prod", "approved", first)
    assert "b" not in walk.placed()
    walk.report("a")
    assert walk.placed()["b"].candidate == first


def test_renaming_a_stage_does_not_end_its_hold():
    walk, _ = rolled_back()
    walk.stages = {"production": ("a", {})}
    walk.commit("bad")
    walk.step()
    assert (walk.placed(), walk.progress.stages[0].awaits) == ({}, Awaits.APPROVAL)


def test_a_comparison_that_fails_says_so():
    walk, good = rolled_back()
    walk.same = lambda _, one, other: one != good and "the commit is gone"
    walk.commit("fix")
    assert walk.progress.stages[0].waiting_for == (
        "a fix: fix has not been compared with the revision that was rolled back: the commit is gone"
    )


def test_a_target_is_never_given_a_placement_below_its_last():
    walk = Walk(prod=("a", {}))
    walk.seen["a"] = Seen(placement=500)
    walk.commit("one")
    assert walk.placed()["a"].id > 500
