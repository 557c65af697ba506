"""A host that never answers delays its own apps, and no others."""

import time

from tests.daemon.helpers import settings, value
from tests.resilience.helpers import QUICK, green_at, listed, shows, soon
from tests.support.silence import SilentHost

# More than there are slots for renders.
CHARTS = [f"chart-{number}" for number in range(10)]
REPOSITORIES = 100


def change_and_drop(project):
    """Returns the seconds from the commit until its change and its prune are made."""
    revision = project.commit(settings("2"))
    started = time.monotonic()
    soon(lambda: value(project) == "2")
    soon(lambda: value(project, "dropped") is None)
    seconds = time.monotonic() - started
    green_at(project, revision)
    return seconds


def commit_beside_a_silent_chart_repository(project):
    def chart(name):
        dependency = {"name": f"base-of-{name}", "version": "1.0.0", "repository": f"http://{host.address}"}
        return {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": [dependency]}

    project.configure(*CHARTS, "app", **QUICK)
    project.repo.commit({f"{name}/templates/map.yaml": settings("1", name) for name in CHARTS})
    revision = project.commit(settings("1"), settings("1", "dropped"))
    with SilentHost("127.0.0.2") as host, project.daemon():
        green_at(project, revision, *CHARTS, "app")
        revision = project.repo.commit({f"{name}/Chart.yaml": chart(name) for name in CHARTS})
        soon(lambda: host.accepted)
        green_at(project, revision)
        seconds = change_and_drop(project)
        for name in CHARTS:
            shows(project, name, sync="OutOfSync")
    return seconds


def commit_beside_a_silent_git_host(project):
    revision = project.commit(settings("1"), settings("1", "dropped"))
    with SilentHost("127.0.0.3") as host:
        stalled = [{"name": f"a-{n}", "repo": f"http://{host.address}/{n}.git"} for n in range(REPOSITORIES)]
        project.configure(*stalled, "app", **QUICK)
        with project.daemon():
            soon(lambda: host.accepted)
            green_at(project, revision)
            seconds = change_and_drop(project)
            assert [name for name, app in listed(project).items() if app["sync"] == "Synced"] == ["app"]
    return seconds


def test_a_silent_chart_repository_stalls_only_its_apps_and_they_are_out_of_sync(project):
    commit_beside_a_silent_chart_repository(project)


def test_many_repositories_on_a_silent_git_host_stall_no_other(project):
    commit_beside_a_silent_git_host(project)
