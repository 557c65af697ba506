import pytest

from tests.prune.helpers import config_maps, held, inventory, names, notices, pushed
from tests.support.manifests import config_map, service
from tests.support.waiting import eventually

RECORD = "gitsync-app-app"


def lose(project):
    project.cluster.delete("ConfigMap", RECORD, project.namespace)


def damage(project):
    garbage = dict.fromkeys(project.get("ConfigMap", RECORD)["binaryData"], "AAAA")
    project.cluster.patch("ConfigMap", RECORD, project.namespace, {"binaryData": garbage})


@pytest.mark.parametrize("accident", [lose, damage])
def test_the_inventory_is_rebuilt_and_the_first_prune_held(project, accident):
    project.configure(prune="always")
    project.synced(*config_maps("a", "b"), service("web", selector={"app": "web"}))
    eventually(lambda: project.get("Endpoints", "web"))  # It carries a copy of our labels.
    accident(project)
    result = pushed(project, config_map("renamed"))
    assert (result.outcome, held(project)) == ("held", {"a", "b", "web"})
    assert "rebuilt from 3 marked objects" in notices(project)
    assert pushed(project, *config_maps("renamed", "a")).outcome == "held"

    assert project.sync(approve_prune=True).outcome == "healthy"
    assert names(project) == inventory(project) == {"a", "renamed"}
    assert names(project, "Service") == set()


def test_a_broken_commit_does_not_hide_the_loss(project):
    project.synced(*config_maps("a", "b"))
    lose(project)
    project.repo.commit({"app/objects.yaml": "kind: ["})
    assert project.sync().outcome == "failed"
    assert (pushed(project, config_map("a")).outcome, held(project)) == ("held", {"b"})


def test_a_running_daemon_rebuilds_its_state_without_a_write(project):
    project.synced(*config_maps("a", "b"))
    with project.daemon():
        eventually(lambda: project.record().status.daemon)
        mark = project.cluster.mark()
        lose(project)
        eventually(lambda: (record := project.record()) and record.status.sync == "Synced")
        assert inventory(project) == {"a", "b"}
        assert project.cluster.writes_since(mark) == []


def test_a_loss_is_noticed_although_git_now_declares_only_other_kinds(project):
    project.synced(*config_maps("a", "b"))
    lose(project)
    assert (pushed(project, service("web")).outcome, held(project)) == ("held", {"a", "b"})
