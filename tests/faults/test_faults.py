"""A faulty network, an API server that restarts, and a broken remote or cache."""

import asyncio

from gitsync.model.events import ObjectWritten
from tests.faults.chaos import Chaos
from tests.faults.world import OBJECTS, new_world
from tests.support.faulty_proxy import Fault
from tests.support.manifests import config_map, deployment


def test_syncs_succeed_through_a_faulty_proxy(cluster):
    with new_world(cluster, rate=0.15, seed=3, stall_seconds=0.3) as world:
        chaos = Chaos(world, seed=3)
        # The seed does not fix how many faults a round meets, since requests arrive in any order.
        for rounds in range(1, 41):
            for _ in range(5):
                chaos.change_something()
            world.mend()
            assert [each.message for each in world.sync(approve=True) if each.outcome != "healthy"] == []
            if rounds >= 4 and world.proxy.faults.total() >= 10:
                break

        assert world.proxy.faults.total() >= 10
        assert world.converge() == []
        assert world.wrong_deletions == []


def test_a_write_whose_reply_is_lost_is_neither_doubled_nor_forgotten(cluster):
    with new_world(cluster) as world:
        seen, referee = set(), world.proxy.before

        def lose_each_first_reply(request):
            write = (request.method, request.path, request.body)
            first = request.is_write and write not in seen
            seen.add(write)
            return referee(request) or (Fault.LOST_REPLY if first else None)

        world.proxy.before = lose_each_first_reply
        for key in OBJECTS[:3]:
            world.put(key, "one")
        assert world.sync("one")[0].outcome == "healthy"
        world.drop(OBJECTS[0])
        assert world.sync("one")[0].outcome == "healthy"

        assert world.project.get(*OBJECTS[0]) is None
        assert world.proxy.faults[Fault.LOST_REPLY] >= 8
        assert world.wrong_deletions == []


def test_a_request_that_is_never_answered_meets_its_time_limit(cluster):
    with new_world(cluster, stall_seconds=600) as world:
        stalls = [Fault.STALL]
        world.proxy.before = lambda request: stalls.pop() if stalls and request.method == "PATCH" else None
        world.put(OBJECTS[0], "one")

        assert not world.sync_in_a_process("one")
        assert not stalls
        assert world.project.record("one").status.health == "Healthy"


def test_a_sync_outlives_a_restart_of_the_api_server(fresh_project):
    project, restarts = fresh_project, []
    project.configure(settings={"leaseDuration": "60s"}, timeout="3m")
    project.synced(config_map("old"), config_map("kept"))
    project.commit(config_map("kept"), config_map("new"), deployment("web"))

    def restart_at_the_first_write(event):
        if isinstance(event, ObjectWritten) and not restarts:
            restarts.append(
                asyncio.get_running_loop().run_in_executor(None, project.cluster.sandbox.restart_api_server)
            )

    result = project.sync(listener=restart_at_the_first_write)

    assert (result.outcome, len(restarts)) == ("healthy", 1), result.message
    assert [project.get("ConfigMap", name) is not None for name in ("old", "kept", "new")] == [
        False,
        True,
        True,
    ]


def test_a_broken_remote_deletes_nothing_and_a_damaged_cache_heals(cluster):
    with new_world(cluster) as world:
        project, chaos = world.project, Chaos(world, seed=1)
        for key in OBJECTS[:3]:
            world.put(key, "one")
        world.sync_in_a_process("one")
        world.drop(OBJECTS[0])

        away = project.repo.path.rename(project.repo.path.with_name("away"))
        world.sync_in_a_process("one")
        assert (project.record("one").status.sync, world.deletions) == ("Failed", 0)

        away.rename(project.repo.path)
        for _ in range(5):
            chaos.damage_the_cache()
        world.sync_in_a_process("one")
        assert (project.record("one").status.sync, world.deletions) == ("Synced", 1)
        assert world.wrong_deletions == []
