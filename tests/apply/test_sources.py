"""What is applied is the tip, and belongs to the app's own source, path and namespace."""

import re

import pytest

from gitsync.model.errors import UsageError
from tests.support.cli import gitsync
from tests.support.manifests import config_map
from tests.support.repo import Repo
from tests.support.waiting import eventually

# Prints the app's objects, but first waits for as long as the file in $0 exists.
PAUSING_RENDERER = 'touch "$0.reached"; while [ -e "$0" ]; do sleep 0.05; done; cat objects.yaml'


def version(text):
    return config_map("version", {"is": text})


def test_rewritten_history_and_a_push_during_a_render_converge_on_the_tip(project, tmp_path):
    pause, repo, contents = tmp_path / "pause", project.repo, {}
    renderer = {"command": ["sh", "-c", PAUSING_RENDERER, str(pause)], "trusted": True}
    project.configure({"name": "app", "renderer": renderer}, {"name": "tagged", "ref": "live"}, interval="1s")

    def push(text):
        revision = repo.commit(
            {"app/objects.yaml": version(text), "tagged/it.yaml": config_map("tagged", {"is": text})}, text
        )
        contents[revision] = text
        return revision

    def converges(revision, app="app", name="version"):
        eventually(lambda: (view := project.view(app)) and view.status.healthy_revision == revision)
        assert project.get("ConfigMap", name)["data"]["is"] == contents[revision]

    first, second = push("first"), push("second")
    repo.git("tag", "live")
    with project.daemon():
        converges(second)
        converges(second, "tagged", "tagged")
        repo.git("reset", "--hard", first)
        converges(first)
        repo.git("checkout", "--orphan", "unrelated")
        rewritten = push("rewritten")
        repo.git("branch", "-M", "main")
        repo.git("tag", "--force", "--annotate", "-m", "moved", "live")
        converges(rewritten)
        converges(rewritten, "tagged", "tagged")

        pause.touch()
        pause.with_suffix(".reached").unlink()
        push("overtaken")
        eventually(pause.with_suffix(".reached").exists)
        newest = push("newest")
        pause.unlink()
        converges(newest)


def test_a_push_during_a_sync_is_not_mixed_into_it(project):
    revision = project.commit(version("fetched"))
    pushes = []
    result = project.sync(listener=lambda _: pushes or pushes.append(project.commit(version("later"))))
    assert pushes and result.commit.revision == project.record().status.healthy_revision == revision
    assert project.get("ConfigMap", "version")["data"] == {"is": "fetched"}


def test_a_sync_from_another_source_path_or_namespace_needs_adopt(project, tmp_path):
    staging, production = project.namespace, project.cluster.new_namespace()
    files = {"staging/it.yaml": version("staging"), "production/it.yaml": config_map("other")}
    fork = Repo(tmp_path / "fork")
    fork.commit(files)
    project.repo.commit(files)
    same = {"repo": project.repo.url, "path": "staging", "namespace": staging}
    elsewhere = {"repo": fork.url, "path": "production", "namespace": production}
    project.configure({"name": "app"} | same)
    assert project.sync().outcome == "healthy"
    mark, record = project.cluster.mark(), project.get("ConfigMap", "gitsync-app-app")

    for key, value in elsewhere.items():
        project.configure({"name": "app"} | same | {key: value})
        with pytest.raises(UsageError, match=re.escape(f"is {same[key]}, not {value}.")):
            project.sync()
    options = ["--from", fork.url, "--path=production", "--name=app", f"--state-namespace={staging}"]
    result = gitsync("sync", *options, "-n", production, cluster=project.cluster)
    assert result.code == 2 and "--adopt" in result.err
    project.configure({"name": "app"} | elsewhere)
    assert {each.action for each in project.diff().changes} == {"create", "prune"}
    assert project.cluster.writes_since(mark) == []
    assert project.get("ConfigMap", "gitsync-app-app") == record

    assert project.sync(adopt=True, approve_prune=True).outcome == "healthy"
    assert project.cluster.get("ConfigMap", "other", production) and not project.get("ConfigMap", "version")
