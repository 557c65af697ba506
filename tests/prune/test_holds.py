"""Prunes that wait for a person."""

import pytest

from gitsync.engine.prune.holds import Proposal, hold_for
from gitsync.model.clock import now
from gitsync.model.objects import ObjectId
from tests.prune.helpers import (
    alerts,
    config_maps,
    deleted,
    group_of,
    held,
    inventory,
    is_going,
    names,
    notices,
    numbered,
    pushed,
)
from tests.support.manifests import claim, config_map, deployment, namespace_object, widget, widget_definition
from tests.support.waiting import eventually

LAST_SIX = {f"c{number}" for number in range(4, 10)}


@pytest.mark.parametrize(
    ("dropped", "size", "is_held"),
    [
        (2, 2, False),
        (3, 6, False),
        (3, 5, True),
        (5, 6, True),
        (6, 11, True),
        (50, 100, False),
        (51, 100, True),
    ],
)
def test_a_drop_is_large_if_three_or_more_and_more_than_half(dropped, size, is_held):
    keys = [ObjectId("", "ConfigMap", "shop", str(number)) for number in range(dropped)]
    assert bool(hold_for(Proposal(keys, size), None, (), reverted=False, now=now())) is is_held


def test_a_large_drop_is_held_with_one_notice_until_it_is_reverted(project):
    project.synced(*numbered(10))
    mark = project.cluster.mark()
    project.commit(*numbered(4), config_map("new"))
    assert {each.object.name for each in project.diff().changes if each.held} == LAST_SIX
    result = project.sync()

    assert (result.outcome, result.sync, held(project)) == ("held", "Held", LAST_SIX)
    assert "drops 6 of the app's 10 objects" in result.message
    assert all(name in result.message for name in LAST_SIX)
    assert alerts(project).count("held") == 1
    assert "new" in names(project)

    # Later commits that make the app larger do not dilute it.
    assert pushed(project, *numbered(4), *config_maps(*"abcdefghij")[:9], config_map("new")).outcome == "held"
    assert "held" not in alerts(project)
    project.synced(*numbered(10), *config_maps(*"abcdefghi", "new"))
    assert (project.record().status.hold, deleted(project, mark)) == (None, [])


def test_an_emptied_app_is_held_even_when_pruning_always(project):
    project.configure(prune="always")
    project.synced(*numbered(10))
    project.synced(*numbered(2))
    project.repo.commit({"app/objects.yaml": "# nothing for now\n"})
    result = project.command("sync")
    assert (result.code, names(project)) == (1, {"c0", "c1"})
    assert "empties the app" in result.out + result.err

    assert project.command("sync", "--approve-prune").code == 0
    assert names(project) == inventory(project) == set()


def test_approve_prune_covers_no_more_than_was_held(project):
    project.synced(*numbered(10))
    pushed(project, *numbered(4))
    result = pushed(project, *numbered(1), approve_prune=True)
    assert (result.outcome, len(held(project)), len(names(project))) == ("held", 9, 10)
    assert "the approval does not count" in notices(project)

    assert project.sync(approve_prune=True).outcome == "healthy"
    assert names(project) == {"c0"}


def test_the_daemon_deletes_the_approved_set_and_no_later_one(project):
    project.configure(interval="1s")
    project.synced(*numbered(10))
    pushed(project, *numbered(4))
    assert project.command("approve", "app").code == 0
    project.commit(*numbered(3))
    with project.daemon():
        eventually(lambda: held(project) == LAST_SIX | {"c3"})
        assert len(names(project)) == 10
        assert "`gitsync approve app`" in project.record().status.message
        approval = project.command("approve", "app")
        assert (approval.code, "7 objects" in approval.out) == (0, True)
        eventually(lambda: len(names(project)) == 3 and project.record().status.sync == "Synced")

        project.commit(*numbered(10))
        eventually(lambda: len(names(project)) == 10)
        project.commit(*numbered(3))
        eventually(lambda: project.record().status.sync == "Held")
        assert len(names(project)) == 10


def test_never_keeps_dropped_objects_and_they_meet_the_guards_when_pruning_is_turned_on(project):
    project.configure(prune="never")
    project.synced(*numbered(10))
    project.synced(*numbered(4), approve_prune=True)
    assert len(names(project)) == len(inventory(project)) == 10

    project.configure(prune="guarded")
    assert "drops 6 of the app's 10 objects" in project.sync().message
    project.configure(prune="always")
    assert project.sync().outcome == "healthy"
    assert len(names(project)) == len(inventory(project)) == 4


def test_whatever_holds_data_is_held(project):
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    database = deployment("db", replicas=0, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    precious = [
        namespace_object(f"{project.namespace}-more"),
        widget_definition(group_of(project)),
        claim("data"),
        claim("made-by-a-hook", annotations={"helm.sh/hook": "pre-install"}),
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": project.namespace}}
        | {"spec": volume | {"storageClassName": project.namespace}},
        database | {"kind": "StatefulSet"},
    ]
    project.synced(*precious)
    mark = project.cluster.mark()
    for each in precious:
        project.commit(*(other for other in precious if other is not each))
        assert f"{each['metadata']['name']} destroys data" in project.diff().hold_reason

    assert pushed(project, config_map("a")).outcome == "held"
    assert deleted(project, mark) == []
    project.sync(approve_prune=True, wait=False)
    assert len(deleted(project, mark)) == len(precious)


def test_always_keeps_a_namespace_or_definition_with_contents_that_are_wanted(project):
    group, cluster = group_of(project), project.cluster
    ours, theirs, kept, empty = (
        f"{project.namespace}-{each}" for each in ("ours", "theirs", "kept", "empty")
    )
    project.configure("app", "other", prune="always")
    spaces = [namespace_object(each) for each in (ours, theirs, kept, empty)]
    opted_out = config_map("c", annotations={"gitsync.dev/prune": "never"}, namespace=kept)
    project.synced(*spaces, widget_definition(group), config_map("a", namespace=ours), opted_out)
    project.synced(config_map("b", namespace=theirs), widget(group, "w"), app="other")
    mark = cluster.mark()
    pushed(project, config_map("a", namespace=ours), wait=False)

    assert deleted(project, mark) == [f"namespaces/{empty}"]
    assert is_going(cluster.get("Namespace", empty))
    assert notices(project).count("app other still wants") == 2
    assert "is kept by gitsync.dev/prune: never" in notices(project)
