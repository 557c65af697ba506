"""Everyday slips at the command line, each of which could pass for a wish to delete."""

from gitsync.model.yamltext import dump_yaml
from gitsync.state.requests import Pin
from tests.support.cli import gitsync
from tests.support.manifests import config_map, deployment

CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
    "chart/templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Values.name }}'}}",
    "chart/staging.yaml": "name: staging",
    "chart/production.yaml": "name: production",
}


def sync(project, *args, objects=None):
    place = ("-n", project.namespace, "--state-namespace", project.namespace)
    stdin = "---\n".join(map(dump_yaml, objects or ()))
    return gitsync("sync", *args, *place, cluster=project.cluster, stdin=stdin)


def test_two_pipes_that_declare_one_object_conflict(project):
    assert sync(project, "--from", "-", "--name", "one", objects=[config_map("shared")]).code == 0
    second = sync(project, "--from", "-", "--name", "two", objects=[config_map("shared")])

    assert second.code == 1
    assert "declared by both app two and app one" in second.err


def test_a_pipe_with_no_object_is_no_success(project):
    result = sync(project, "--from", "-", "--name", "app", objects=[{"Error": "could not render"}])

    assert result.code == 1
    assert "holds no Kubernetes object" in result.err


def test_a_lost_separator_is_an_error_and_prunes_nothing(project):
    objects = [config_map("first"), config_map("second")]
    project.synced(*objects)
    project.repo.commit({"app/objects.yaml": "".join(map(dump_yaml, objects))})

    assert "Put a line of `---` between them" in project.sync().message
    assert project.get("ConfigMap", "first")


def test_other_values_are_another_target_but_another_spelling_of_the_directory_is_not(project):
    project.repo.commit(CHART)
    root = project.repo.path
    assert sync(project, "--from", root / "chart", "--values", "staging.yaml").code == 0
    assert sync(project, "--from", root, "--path", "chart", "--values", "staging.yaml").code == 0
    refused = sync(project, "--from", root / "chart", "--values", "production.yaml")

    assert refused.code == 2
    assert "its --values is staging.yaml, not production.yaml" in refused.err
    assert project.get("ConfigMap", "staging")


def test_an_adoption_that_fails_does_not_move_the_app(project):
    project.synced(config_map("settings"))
    project.configure({"name": "app", "path": "mistyped"})

    assert project.sync(adopt=True).outcome == "failed"
    assert project.record().status.target.path == "app"


def test_a_paused_replacement_releases_no_prune(project):
    project.synced(deployment("old"))
    project.synced(deployment("new", paused=True))
    assert project.get("Deployment", "old")

    project.synced(deployment("new"))
    assert project.get("Deployment", "old") is None


def test_a_sync_by_hand_does_not_undo_a_rollback(project):
    project.synced(config_map("settings"))
    pin = Pin(revision=project.record().status.healthy_revision).model_dump_json()
    requests = config_map("gitsync-requests-app", {"pin": pin}, namespace=project.namespace)
    project.cluster.create(requests)
    project.commit(config_map("other"))

    assert "`gitsync resume app`" in project.sync().message
    assert project.get("ConfigMap", "settings")
