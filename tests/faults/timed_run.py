"""`make faults`: how fast a daemon recovers. It needs an idle machine. Its name keeps it out of the suite."""

import pytest

from tests.daemon.conftest import slack  # noqa: F401
from tests.resilience.test_drift_during_waits import BLOCKERS, LATER, delete_during_a_wait
from tests.resilience.test_dropped_connections import LINKS, drop_connections
from tests.resilience.test_restored_cluster import restore_under_a_daemon
from tests.resilience.test_silent_hosts import (
    commit_beside_a_silent_chart_repository,
    commit_beside_a_silent_git_host,
)


def judge(what, seconds, limit):
    print(f"\n{what}: {seconds:.1f} s (at most {limit} s)")
    assert seconds <= limit


def test_a_restored_cluster(fresh_project):
    judge("Green again after etcd was restored", restore_under_a_daemon(fresh_project), 60)


@pytest.mark.parametrize("link", LINKS)
def test_dropped_connections(project, link):
    judge(f"Green again after connections were dropped ({link})", drop_connections(project, link), 20)


@pytest.mark.parametrize("name", LATER)
@pytest.mark.parametrize("blocker", BLOCKERS)
def test_drift_during_a_wait(project, slack, blocker, name):  # noqa: F811
    seconds = delete_during_a_wait(project, slack, blocker, [name])
    judge(f"Repaired and told during a {blocker} ({name} in the commit)", seconds, 2)


def test_a_silent_chart_repository(project):
    judge("Applied beside a silent chart repository", commit_beside_a_silent_chart_repository(project), 2)


def test_a_silent_git_host(project):
    judge("Applied beside a silent Git host", commit_beside_a_silent_git_host(project), 2)
