"""Orders, commits and configurations that arrive while something else is under way."""

import socket

from tests.daemon.helpers import complaints, healthy_at, metric, settings, status_when, tip_reaches, value
from tests.support.manifests import config_map, deployment, secret
from tests.support.waiting import eventually


def test_a_render_of_the_old_ref_is_dropped_when_the_configuration_changes_under_it(project, tmp_path):
    entered, gate = tmp_path / "entered", tmp_path / "gate"
    script = f"touch {entered}; until [ -e {gate} ]; do sleep 0.05; done; cat objects.yaml"
    options = {"interval": "1s", "renderer": {"command": ["sh", "-c", script], "trusted": True}}
    project.configure(ref="main", **options)
    gate.touch()
    first = project.commit(settings("first"), config_map("kept"))
    project.repo.git("switch", "-c", "stable")
    stable = project.commit(settings("stable"), config_map("kept"))
    project.repo.git("switch", "main")
    with project.daemon() as daemon:
        healthy_at(project, first)
        uid = project.uid("ConfigMap", "kept")
        gate.unlink()
        entered.unlink()
        project.commit(settings("main"))
        eventually(entered.exists)
        project.configure(ref="stable", **options)
        daemon.expect("reloaded")
        gate.touch()

        assert len(healthy_at(project, stable).history) == 2
        assert project.uid("ConfigMap", "kept") == uid


def test_a_commit_that_fails_like_the_one_before_is_not_called_healthy(project):
    project.configure(interval="1s")
    first = project.commit(settings("first"))
    with project.daemon():
        healthy_at(project, first)
        project.configure({"name": "app", "path": "mistyped"}, interval="1s")
        status_when(project, sync="Failed")
        tip_reaches(project, second := project.commit(settings("second")))
        eventually(lambda: project.view().revision == second)

        assert project.view().status.healthy_revision == first


def test_a_fix_is_applied_while_a_new_object_still_waits_unwritten(project):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "quota"}}
    quota["spec"] = {"hard": {"count/secrets": "2"}}  # the key takes one
    project.configure(interval="1s", reload=True)
    first = project.commit(quota)
    with project.daemon() as daemon:
        healthy_at(project, first)
        eventually(lambda: project.get("ResourceQuota", "quota").get("status", {}).get("used"))
        uses_both = {"envFrom": [{"secretRef": {"name": name}} for name in ("one", "two")]}
        secrets = [secret(name, {"key": "some-value"}) for name in ("one", "two")]
        project.commit(quota, *secrets, deployment("web", container=uses_both))
        status_when(project, saying="not written yet")

        healthy_at(project, project.commit(quota, settings("fix")))
        assert complaints(daemon) == []


def test_a_trigger_that_waits_on_a_silent_remote_ends_when_the_url_is_corrected(project):
    project.configure(interval="1s")
    first = project.commit(settings("first"))
    with project.daemon() as daemon, socket.create_server(("127.0.0.1", 0)) as silent:
        healthy_at(project, first)
        project.configure(interval="1s", repo=f"http://127.0.0.1:{silent.getsockname()[1]}/deploy.git")
        silent.settimeout(60)
        with silent.accept()[0]:
            assert project.command("trigger", "app").code == 0
            project.configure(interval="1s")
            eventually(lambda: daemon.err.count("reloaded") == 2)
            project.commit(settings("second"))

            eventually(lambda: value(project) == "second")
            assert metric(daemon, "leader") == 1
