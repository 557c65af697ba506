"""The promises of the pure core, over random commits, requests, failures and restarts."""

import random
from datetime import timedelta

import pytest

from gitsync.model.status import Outcome, SyncStatus
from gitsync.state.requests import Approval, Pin, Resumption, Suspension, Trigger
from tests.controller.world import CRASHES, INVALID, REFUSED, World

NAMES = "abcdef"
EVENTS = 30
HOUR = 3600


class Story:
    """Does random things to a world, and holds it to its promises after every reconcile."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.world = World(rollbackOnFailure=self.random.random() < 0.4)
        self.versions, self.approved, self.log = dict.fromkeys(NAMES, "1"), set(), []
        self.writes = self.deletions = self.alerts = self.checks = 0
        self.managed = self.stood_for_approval = self.cleared = frozenset()  # as of the last reconcile
        self.world.commit(self.versions)
        self.wait(30)

    def tell(self):
        events = [
            *[self.edit, self.edit, self.drop, self.wait, self.wait] * 2,
            *[self.mistake, self.restore, self.drift, self.approve, self.trigger, self.roll_back],
            *[self.suspend, self.resume, self.resume, self.restart, self.crash, self.outage, self.mend],
            self.incident,
        ]
        for event in self.random.choices(events, k=EVENTS):
            self.log.append(event.__name__)
            event()
            if self.random.random() < 0.8:  # Else the next event comes before the daemon has looked.
                self.reconcile()

    def reconcile(self):
        self.world.reconcile()
        self.check()

    def wait(self, seconds=None):
        self.reconcile()
        self.world.pass_time(seconds or self.random.choice([1, 30, 200]), self.check)

    def check(self):
        world, self.checks = self.world, self.checks + 1
        written, deleted = world.writes[self.writes :], set(world.deletions[self.deletions :])
        self.writes, self.deletions = len(world.writes), len(world.deletions)
        wanted, record = world.wanted.versions, world.record

        assert not (written and world.requests.suspension(world.now)), "written while suspended"
        assert set(world.live) <= set(record.inventory), "an object has leaked"
        if deleted:
            assert wanted is not None and deleted.isdisjoint(wanted), "deleted, though Git wants it"
            unasked = deleted - self.approved - self.cleared
            assert len(unasked) < 3 or 2 * len(unasked) <= len(self.managed), "most of the app went unasked"
            assert wanted or not unasked, "emptied unasked"
            assert not self.stood_for_approval & unasked or self.is_reverted(), "a hold was diluted"
        if world.is_green and self.has_finished:
            is_known = not (world.is_rendering and world.status.commit.revision == world.wanted.sha)
            is_paused = world.requests.suspension(world.now) and (world.git_is_down or wanted is None)
            if is_known and not is_paused:
                assert {key: each[0] for key, each in world.live.items()} == wanted, "green, but not Git"
            assert all(map(world.is_ready, world.live)), "green, but not ready"
            assert not world.cluster_is_dark, "green, but unseen"
        self.managed, self.stood_for_approval = set(record.inventory), set(record.held())
        self.cleared = {key for key, each in record.inventory.items() if each.prune} - self.stood_for_approval

    @property
    def has_finished(self):
        """False after a crash, when the next reconcile is due at once."""
        return self.world.due != self.world.now

    def is_reverted(self):
        return not self.stood_for_approval.isdisjoint(self.world.wanted.versions)

    def push(self, versions):
        self.versions = versions
        self.world.commit(versions)

    def edit(self):
        self.push(self.versions | {self.random.choice(NAMES): str(self.random.randrange(4))})

    def drop(self):
        kept = self.random.sample(sorted(self.versions), self.random.randint(0, len(self.versions)))
        self.push({name: self.versions[name] for name in kept})

    def restore(self):
        self.push(dict.fromkeys(NAMES, "1"))

    def mistake(self):
        version = self.random.choice([CRASHES, INVALID, REFUSED, None])
        self.world.commit(version and self.versions | {self.random.choice(NAMES): version})

    def drift(self):
        if live := self.world.live:
            key = self.random.choice(sorted(live))
            live[key] = "by hand", self.world.now
            if self.random.random() < 0.5:
                del live[key]

    def incident(self):
        self.suspend()
        self.drift()
        self.wait(30)
        self.resume()

    def approve(self):
        if hold := self.world.status.hold:
            self.approved = set(self.world.record.held())
            self.world.ask(approve=Approval(hold=hold.id))

    def trigger(self):
        self.world.ask(trigger=Trigger(id=str(len(self.log))))

    def roll_back(self):
        if healthy := [each for each in self.world.status.history if each.outcome is Outcome.HEALTHY]:
            attempt = self.random.choice(healthy)
            self.world.ask(pin=Pin(revision=attempt.commit.revision, render=attempt.render))

    def suspend(self):
        now = self.world.now
        until = self.random.choice([None, now + timedelta(seconds=100)])
        self.world.ask(suspend=Suspension(since=now, until=until))

    def resume(self):
        pin = self.world.status.pin
        self.world.ask(suspend=None, pin=None)
        if pin:
            self.world.ask(resume=Resumption(failed_revision=pin.failed_revision))

    def restart(self):
        self.world.restart()

    def crash(self):
        self.world.writes_until_crash = self.random.randrange(3)
        self.edit()

    def outage(self):
        setattr(self.world, self.random.choice(["git_is_down", "cluster_is_dark", "is_rendering"]), True)

    def mend(self):
        self.world.git_is_down = self.world.cluster_is_dark = self.world.is_rendering = False


@pytest.mark.parametrize("batch", range(4))
def test_nothing_goes_unasked_green_is_true_and_it_comes_to_rest(batch):
    for seed in range(25 * batch, 25 * batch + 25):
        story = Story(seed)
        try:
            story.tell()
            comes_to_rest(story)
            recovers(story)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {' '.join(story.log)}")
            raise


def comes_to_rest(story):
    """Whatever state it is left in, it stops writing and alerting, also across a restart."""
    world = story.world
    story.wait(HOUR / 4)
    story.log.append("(at rest)")
    writes, alerts, history, checks = len(world.writes), len(world.alerts), world.status.history, story.checks
    story.restart()
    story.wait(HOUR / 6)
    assert world.writes[writes:] == []
    assert world.alerts[alerts:] == []
    assert len(world.status.history) == len(history)
    assert story.checks - checks < 100


def recovers(story):
    """Once every cause is gone, it is green and asks for no further reconcile."""
    world = story.world
    story.log.append("(mended)")
    world.writes_until_crash = None
    story.mend()
    story.push({"a": "last", "b": "last"})
    story.resume()
    story.wait(200)
    if world.status.sync is SyncStatus.HELD:
        story.approve()
        story.wait(200)
    assert world.is_green, world.status.message
    assert world.status.healthy_render == world.commits[-1].desired().digest
    assert world.status.history[0].outcome is Outcome.HEALTHY
    assert not world.status.failing
    assert world.due is None
