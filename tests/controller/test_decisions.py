"""What `decide`, the gates and `next_status` make of single situations."""

from datetime import timedelta

import pytest

from gitsync.controller.decide import decide
from gitsync.controller.situation import Dependency
from gitsync.engine.decision import Deploy, Fail, Repair, Stop, Wait
from gitsync.engine.setup import SyncOptions
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.requests import Approval, Pin, Suspension, Trigger
from tests.controller.world import CRASHES, INVALID, REFUSED, START, World, key_of

CLOSED = [{"kind": "deny", "schedule": "0 1 * * *", "duration": "1h"}]
COMMAND = {"command": SyncOptions()}


def healthy(names="ab", **settings):
    world = World(**settings)
    world.commit(dict.fromkeys(names, "1"))
    world.pass_time(60)
    assert world.is_green
    return world


def suspend(world):
    world.ask(suspend=Suspension(since=START))


def push(world, version="2"):
    world.commit(version and {"a": "1", "b": version})


@pytest.mark.parametrize(
    ("events", "facts", "expected", "reason"),
    [
        ([], {}, Repair, ""),
        ([], COMMAND, Deploy, ""),
        ([push], {}, Deploy, ""),
        ([lambda world: world.ask(trigger=Trigger())], {}, Deploy, ""),
        ([lambda world: push(world, None)], {}, Fail, "not YAML"),
        ([lambda world: push(world, None), World.reconcile], {}, Wait, ""),
        ([push, suspend], {}, Wait, "suspended"),
        ([push, suspend], COMMAND, Stop, "gitsync resume shop"),
        ([lambda world: world.ask(pin=Pin(revision=world.commits[0].sha)), push], {}, Repair, ""),
        ([lambda world: world.ask(pin=Pin(revision=world.commits[0].sha))], COMMAND, Stop, "rolled back"),
        ([lambda world: world.ask(pin=Pin(revision="never ran")), push], {}, Deploy, ""),
        ([push], {"dependencies": [Dependency("db", False)]}, Wait, "db, which is not healthy"),
        ([push], {"dependencies": [Dependency("db", True, False)]}, Wait, "db, which has not reached"),
        ([push], {"dependencies": [Dependency("db", True)]}, Deploy, ""),
        ([], {"dependencies": [Dependency("db", False)]}, Repair, ""),
        ([push], {"hook_at_work": (key_of("migrate"), START)}, Wait, "migrate is still at work"),
        ([push], {"hook_at_work": (key_of("migrate"), START - timedelta(hours=1))}, Deploy, ""),
        ([push], COMMAND | {"overtaken": "a later commit"}, Stop, "a later commit"),
    ],
)
def test_the_decision(events, facts, expected, reason):
    world = healthy()
    for event in events:
        event(world)
    decision = decide(world.situation(**facts), world.now)
    assert type(decision) is expected
    assert reason in repr(decision)


def test_a_commit_waits_for_its_window_and_goes_when_it_opens():
    world = healthy(windows=CLOSED)
    world.pass_time(3600)
    push(world)
    world.reconcile()
    assert world.status.message == "a commit waits: no sync window is open until 2026-01-01 02:00 UTC"
    assert isinstance(decide(world.situation(**COMMAND), world.now), Deploy)
    world.pass_time(3600)
    assert (world.is_green, world.live[key_of("b")][0]) == (True, "2")


@pytest.mark.parametrize(
    ("version", "sync", "health", "outcome"),
    [
        ("2", SyncStatus.SYNCED, Health.HEALTHY, Outcome.HEALTHY),
        (None, SyncStatus.FAILED, Health.HEALTHY, Outcome.FAILED),
        (INVALID, SyncStatus.FAILED, Health.HEALTHY, Outcome.FAILED),
        (REFUSED, SyncStatus.FAILED, Health.DEGRADED, Outcome.FAILED),
        (CRASHES, SyncStatus.SYNCED, Health.PROGRESSING, Outcome.FAILED),
    ],
)
def test_the_status_after_a_commit_and_its_retries(version, sync, health, outcome):
    world = healthy()
    push(world, version)
    world.reconcile()
    world.pass_time(1000)
    assert (world.status.sync, world.status.health) == (sync, health)
    assert [each.outcome for each in world.status.history] == [outcome, Outcome.HEALTHY]
    assert [each.kind for each in world.alerts] == ["healthy", outcome.value]


def test_a_look_that_began_before_the_deadline_fails_no_rollout():
    world = healthy()
    push(world)
    world.reconcile(lasting=timedelta(minutes=3))
    assert world.status.history[0].outcome is Outcome.RUNNING
    world.pass_time(1)
    assert world.status.history[0].outcome is Outcome.HEALTHY


def test_a_newer_commit_supersedes_one_that_is_not_ready():
    world = healthy()
    for version in (CRASHES, "3"):
        push(world, version)
        world.reconcile()
    world.pass_time(30)
    assert [each.outcome for each in world.status.history] == ["healthy", "superseded", "healthy"]


@pytest.mark.parametrize(("is_dark", "version"), [(False, "1"), (True, CRASHES)])
def test_only_a_failure_that_was_seen_rolls_back(is_dark, version):
    world = healthy(rollbackOnFailure=True)
    push(world, CRASHES)
    world.reconcile()
    world.cluster_is_dark = is_dark
    world.pass_time(200)
    assert (world.status.pin is None, world.live[key_of("b")][0]) == (is_dark, version)


def test_a_prune_that_is_cut_short_and_then_suspended_is_not_green():
    world = healthy("abcd")
    world.commit({"a": "1"})
    world.reconcile()
    world.ask(approve=Approval(hold=world.status.hold.id))
    world.writes_until_crash = 2
    world.reconcile()
    suspend(world)
    world.reconcile()
    assert world.status.sync is SyncStatus.OUT_OF_SYNC
    assert "Deployment shop/d: waits to be pruned" in world.status.message
