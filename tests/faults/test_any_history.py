"""Whatever the commits, crashes and hand edits: nothing is wrongly deleted, and the end equals Git."""

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.faults.world import APPS, OBJECTS, new_world

apps, objects = st.sampled_from(APPS), st.sampled_from(OBJECTS)


def action(name, *args, **options):
    return st.tuples(st.just(name), st.tuples(*args), st.fixed_dictionaries(options))


commits = st.one_of(
    action("put", objects, apps),
    action("put", objects, apps, breaks_app=st.booleans()),
    action("drop", objects, objects),
    action("empty", apps),
    action("mend"),
)
hands = st.one_of(
    action("edit", objects),
    action("delete", objects),
    action("opt_out", objects),
    action("impersonate", objects, apps),
)
syncs = st.one_of(
    action("sync", apps, approve=st.booleans(), crash_after=st.none() | st.integers(1, 6)),
    action("sync", approve=st.booleans(), crash_after=st.none() | st.integers(1, 12)),
)
# Each turn ends in a sync, so that few examples still meet many states.
turns = st.tuples(st.lists(commits | hands, min_size=1, max_size=3), syncs)


@settings(max_examples=10, phases=[Phase.generate])
@given(st.lists(turns, min_size=3, max_size=6))
def test_no_history_deletes_wrongly_or_leaks(cluster, history):
    with new_world(cluster) as world:
        for number, key in enumerate(OBJECTS[2:]):
            world.put(key, APPS[number % len(APPS)])
        world.sync()
        for changes, sync in history:
            for name, args, options in (*changes, sync):
                getattr(world, name)(*args, **options)

        assert world.converge() == []
        assert world.wrong_deletions == []
