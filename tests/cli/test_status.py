import json
import os
import re
import signal
import subprocess
from datetime import UTC, datetime

from gitsync.health.assess import assess
from gitsync.view.advice import with_ages
from tests.cli.calling import COLOUR, call, on_terminal, steady
from tests.support.cli import running
from tests.support.manifests import config_map, deployment, service
from tests.support.project import SHORT_LEASE
from tests.support.waiting import eventually


def test_json_has_the_promised_shape_for_a_tenant_and_an_administrator(cli, project, cluster):
    nothing = cli("status", "-o", "json")
    assert (nothing.code, nothing.json) == (1, {"daemon": "none", "apps": []})

    sha = project.synced(config_map("pages")).commit.revision
    result = cli("status", "-o", "json")
    pages = {"group": "", "kind": "ConfigMap", "namespace": project.namespace, "name": "pages"}
    promised = {
        "name": "app",
        "sync": "Synced",
        "health": "Healthy",
        "revision": sha,
        "healthyRevision": sha,
        "message": "",
        "leftBehind": False,
        "objects": [pages | {"health": "Healthy", "message": ""}],
    }
    [app] = result.json["apps"]
    assert (result.code, result.json["daemon"], {key: app[key] for key in promised}) == (0, "none", promised)
    assert app in call("status", "-o", "json", kubeconfig=cluster.kubeconfig).json["apps"]
    assert call("status", "-o", "json", "-n", project.namespace, kubeconfig=cluster.kubeconfig) == result


def test_failures_come_first_with_their_cause_and_next_step_on_any_terminal(cli, project, tenant):
    project.configure("a-fine", "b-held", "c-broken")
    project.synced(config_map("a"), app="a-fine")
    project.synced(config_map("b"), app="b-held")
    project.commit(app="b-held")
    project.commit(service("web", portz=[]), app="c-broken", message="A subject that is long " * 4)
    assert cli("sync", "-c", project.config).code == 1

    result = cli("status")
    assert result.code == 1
    rows = [each.split()[:2] for each in result.out.splitlines() if re.match(r"\w-", each)]
    assert rows == [["c-broken", "Failed"], ["b-held", "Held"], ["a-fine", "Synced"]]
    assert re.search(r"c-broken.*\n  c-broken/objects.yaml:\d+: .*portz.*\n  Next: ", result.out)
    assert "1 of 3 apps synced and healthy." in result.out
    assert [cli("status", name).code for name in ("a-fine", "b-held", "c-broken")] == [0, 1, 1]
    assert cli("status", "b-held").out.count(f"ConfigMap {project.namespace}/b") == 1

    with (
        on_terminal("status", kubeconfig=tenant, columns=50) as narrow,
        on_terminal("status", kubeconfig=tenant, columns=80, env={"NO_COLOR": "1"}) as plain,
    ):
        pass
    assert [bool(COLOUR.search(each.raw)) for each in (narrow, plain)] == [True, False]
    for terminal, columns in ((narrow, 50), (plain, 80)):
        assert max(map(len, terminal.text.splitlines())) <= columns
        assert "portz" in terminal.text


def test_one_app_in_depth(cli, project, namespace):
    sha = project.synced(config_map("pages"), deployment("web")).commit.revision
    text = steady(cli("status", "app").out, SHA=sha[:7], NS=namespace, URL=project.repo.url)
    assert [each for each in text.splitlines() if not each.startswith("Steps")] == [
        "app: Synced, Healthy for TIME",
        "",
        "Source     URL, path app",
        "Revision   SHA change (gitsync tests)",
        "Namespace  NS",
        "Rollout    healthy after TIME, TIME ago: 2 created",
        "",
        "Objects: 2 of 2 ready",
        "  Healthy  ConfigMap NS/pages",
        "  Healthy  Deployment NS/web: 1 of 1 pod ready",
        "",
        "No daemon is watching, so this is as of the last sync.",
    ]


def test_an_object_that_never_goes_is_shown_with_its_finalizer_and_age(cli, project):
    stuck = config_map("stuck")
    stuck["metadata"]["finalizers"] = ["example.com/cleanup"]
    project.synced(config_map("pages"), stuck)
    project.commit(config_map("pages"))
    project.sync(wait=False)
    for arguments in (["status"], ["status", "app"]):
        assert re.search(
            r"/stuck: Being deleted for TIME; .*example.com/cleanup", steady(cli(*arguments).out)
        )

    stuck["metadata"]["deletionTimestamp"] = "2026-01-01T10:00:00Z"
    assert "for 2h5m;" in with_ages(assess(stuck).message, datetime(2026, 1, 1, 12, 5, tzinfo=UTC))


def test_watch_follows_a_sync_on_a_terminal_and_as_lines_of_json(project, tenant):
    project.synced(config_map("pages"))
    with (
        on_terminal("status", "--watch", kubeconfig=tenant) as terminal,
        running("status", "--watch", "-o", "json", env={"KUBECONFIG": tenant}) as stream,
    ):
        terminal.expect("1 app synced and healthy")
        stream.expect("Healthy")
        sha = project.synced(config_map("pages", {"n": "2"})).commit.revision
        terminal.expect(sha[:7])
        stream.expect(f'"healthyRevision":"{sha}"')
        terminal.process.send_signal(signal.SIGINT)
        result = stream.finish(signal.SIGINT)
    assert (terminal.process.returncode, result.code) == (0, 0)
    reports = [json.loads(each) for each in result.out.splitlines()]
    assert reports[0]["apps"][0]["revision"] != reports[-1]["apps"][0]["revision"] == sha


def test_a_dead_daemon_is_reported_although_its_apps_were_healthy(cli, project):
    project.configure(settings=SHORT_LEASE)
    project.commit(config_map("pages"))
    with project.daemon() as daemon:
        eventually(
            lambda: (result := cli("status", "-o", "json")).code == 0 and result.json["daemon"] == "running"
        )
        daemon.finish(signal.SIGKILL)
    eventually(lambda: cli("status", "-o", "json").json["daemon"] == "down", 60)
    result = cli("status")
    assert (result.code, result.out.startswith("The daemon is down"), "Healthy" in result.out) == (
        1,
        True,
        True,
    )


def test_it_is_a_kubectl_plugin_and_completes_the_names_of_apps(project, tenant):
    def run(*command, **variables):
        environment = os.environ | {"KUBECONFIG": str(tenant)} | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    def complete(typed):
        position = str(typed.count(" "))
        return run(
            "gitsync", _GITSYNC_COMPLETE="complete_bash", COMP_WORDS=typed, COMP_CWORD=position
        ).split()

    project.configure("app", "another")
    project.synced(config_map("pages"))
    assert run("kubectl", "gitsync", "status", "app").startswith("app: Synced, Healthy")
    assert eventually(lambda: complete("gitsync status a")) == ["app"]  # It gives up on a slow cluster.
    assert complete(f"gitsync sync -c {project.config} an") == ["another"]
