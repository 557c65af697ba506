"""The first release, run from this repository's history, hands its apps to the current code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemon.helpers import alerts, complaints, edit, let_it_poll, logged, settings, value
from tests.resilience.helpers import QUICK, green_at, jobs_started, listed, output, shows, soon, written
from tests.support.cli import gitsync
from tests.support.manifests import claim, deployment, job, secret

RELEASE = "e6f3351"
CHECKOUT = Path(__file__).parents[2]
# One more than that release keeps in the record itself.
MANY = [settings("1", f"map-{number}") for number in range(1201)]
MIGRATION = job("migrate", ttlSecondsAfterFinished=0)
WEB = deployment("web", container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
DATABASE = [
    secret("login", {"password": "{{ randAlphaNum 24 }}", "hash": "{{ bcrypt `fixed` }}"}),
    deployment("database", container={"envFrom": [{"secretRef": {"name": "login"}}]}),
]
CHART = {
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "database", "version": "1.0.0"},
    "chart/templates/seed.yaml": "{{ if .Release.IsInstall }}"
    + json.dumps(settings("1", "seed"))
    + "{{ end }}",
    "chart/templates/objects.yaml": "\n---\n".join(map(json.dumps, DATABASE)),
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which a command is that release's."""
    git, folder = ["git", "-C", CHECKOUT], tmp_path_factory.mktemp("released")
    if subprocess.run([*git, "cat-file", "-e", f"{RELEASE}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"commit {RELEASE} is not in this clone")
    subprocess.run([*git, "archive", f"--output={folder / 'source.tar'}", RELEASE, "gitsync"], check=True)
    subprocess.run(["tar", "-xf", "source.tar"], cwd=folder, check=True)
    env = {"PYTHONPATH": str(folder)}
    where = [sys.executable, "-P", "-c", "import gitsync; print(gitsync.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(str(folder))
    return env


def pods(project):
    running = project.cluster.list("Pod", project.namespace, "app in (web, database)")
    return {each["metadata"]["uid"] for each in running}


def essence(app):
    fields = ("sync", "health", "pinnedRevision", "leftBehind", "held", "objects")
    return {name: app[name] for name in fields}


def test_all_that_the_release_stored_opens_whole_and_no_object_is_written(project, released):
    def as_released(*arguments):
        done = gitsync(*arguments, "-c", project.config, cluster=project.cluster, env=released)
        assert done.code in ((0, 1) if arguments[0] == "status" else (0,)), done.err
        return done

    steady = ["large", "jobs", "web", "chart"]
    project.configure(*steady, "held", "suspended", "pinned", **QUICK, reload=True)
    contents = {
        "large": MANY,
        "jobs": [MIGRATION],
        "web": [WEB, settings("1")],
        "held": [claim("data"), settings("1", "held")],
        "suspended": [settings("1", "suspended")],
        "pinned": [settings("1", "pinned")],
    }
    first = project.repo.commit({f"{app}/objects.yaml": each for app, each in contents.items()} | CHART)
    with project.daemon(released):
        green_at(project, first, *contents, "chart", timeout=120)
        as_released("suspend", "suspended", "--reason", "an incident")
        project.commit(settings("2", "suspended"), app="suspended")
        project.commit(settings("2", "pinned"), app="pinned")
        project.commit(settings("1", "held"), app="held")
        green_at(project, project.commit(WEB, settings("2"), app="web"), *steady, "pinned")
        shows(project, "held", sync="Held")
        as_released("rollback", "pinned", "--to", first)
        green_at(project, first, "pinned")
        soon(lambda: not project.get("Job", "migrate") and len(pods(project)) == 2)
        before = {each["name"]: essence(each) for each in as_released("status", "-o", "json").json["apps"]}
        history = as_released("history", "pinned", "-o", "json").json
    assert project.get("ConfigMap", "gitsync-app-large")["data"]["chunks"]
    assert "gitsync.dev/reload-digest" in json.dumps(project.get("Deployment", "web")["spec"]["template"])
    assert len(history) == 3
    mark, running, login = project.cluster.mark(), pods(project), project.get("Secret", "login")["data"]

    assert {name: essence(app) for name, app in listed(project).items()} == before
    with project.daemon() as daemon:
        green_at(project, project.repo.commit({"README.md": "Hello"}), *steady)
        output(project, "diff", *steady)
        let_it_poll(daemon)
        assert {name: essence(app) for name, app in listed(project).items()} == before
        shows(project, "suspended", saying="an incident")
        for old, new in zip(history, output(project, "history", "pinned", "-o", "json").json, strict=True):
            assert old.items() <= new.items()
        assert (written(project, mark), pods(project)) == ([], running)
        assert ([kind for app in before for kind in alerts(daemon, app)], complaints(daemon)) == ([], [])

        # What was opened is also put to use.
        edit(project, "by hand", "pinned")
        soon(lambda: value(project, "pinned") == "1")
        output(project, "approve", "held")
        output(project, "resume", "suspended")
        project.commit(*MANY[1:], app="large")
        project.commit(MIGRATION, settings("1", "beside-the-job"), app="jobs")
        revision = project.repo.commit({"chart/templates/map.yaml": settings("1", "beside-the-password")})
        green_at(project, revision, *steady, "held", "suspended")
        expected = ["beside-the-job", "beside-the-password", "data", "map-0", "pinned", "seed", "suspended"]
        assert sorted(written(project, mark)) == expected
        assert (project.get("Secret", "login")["data"], pods(project)) == (login, running)

        green_at(project, project.commit(WEB, settings("3"), app="web"), "web")
        assert pods(project) != running


def test_old_and_new_replicas_overlap_with_one_writer_at_a_time(project, released):
    def roll_out(text):
        green_at(project, project.commit(WEB, MIGRATION, settings("1"), settings(text, "version")))

    def writes_of(daemon):
        return len(logged(daemon, event="ObjectWritten"))

    project.configure(**QUICK, reload=True)
    project.commit(settings("1"))
    start = project.cluster.mark()
    with project.daemon(released) as old:
        roll_out("1")
        mark, running = project.cluster.mark(), pods(project)
        with project.daemon() as new:
            roll_out("2")
            assert writes_of(new) == 0
            old.process.terminate()
            assert old.finish().code == 0
            roll_out("3")
            with project.daemon(released) as late:
                late.expect("standing by")
                roll_out("4")
                assert (writes_of(new), writes_of(late)) == (2, 0)
            assert (alerts(new), complaints(new)) == ([], [])
    assert (written(project, mark), pods(project)) == (["version"] * 3, running)
    assert jobs_started(project.cluster, start) == ["migrate"]
