"""A real process gets SIGKILL at each of its writes in turn."""

from itertools import count

from tests.faults.world import OBJECTS, new_world

KEPT, CHANGED, DROPPED, MOVED, NEW = OBJECTS[:5]


def test_a_kill_at_any_write_leaks_nothing_and_deletes_nothing_wanted(cluster):
    with new_world(cluster) as world:
        for writes in count(1):
            for key in (KEPT, CHANGED, DROPPED):
                world.put(key, "one")
            world.put(MOVED, "two")
            assert world.converge() == []
            uids = {key: world.project.uid(*key) for key in (KEPT, CHANGED, MOVED)}

            for key in (CHANGED, MOVED, NEW):
                world.put(key, "one")
            world.drop(DROPPED)
            if not world.sync_in_a_process("one", kill_after=writes):
                break
            world.drop(NEW)  # Only the intent can tell that it was ever made.

            assert world.converge() == []
            assert {key: world.project.uid(*key) for key in uids} == uids

        assert world.kills >= 7  # the Lease, the intent, three applies, a delete, the record
        assert world.deletions > world.kills
        assert world.wrong_deletions == []
