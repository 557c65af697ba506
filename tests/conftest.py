"""Fixtures for every test, and an environment in which no test can reach the user's own things."""

import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gitsync.model import redact
from gitsync.model.masks import Masks
from gitsync.sandbox.sandbox import Sandbox
from gitsync.tools.locations import tools_dir
from tests.support.cluster import Cluster
from tests.support.programs import missing_programs, provided
from tests.support.project import Project
from tests.support.repo import Repo

GIT_CONFIG = """\
[user]
name = gitsync tests
email = tests@example.com
[init]
defaultBranch = main
"""

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


def pytest_terminal_summary(terminalreporter):
    outcomes = ("skipped", "failed", "error")
    reports = [report for outcome in outcomes for report in terminalreporter.stats.get(outcome, ())]
    if lines := missing_programs(reports):
        terminalreporter.section("missing programs", yellow=True)
        terminalreporter.line("\n".join(lines))


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    (home / "gitconfig").write_text(GIT_CONFIG)
    (home / "bin").mkdir()
    for name, path in provided().items():
        (home / "bin" / name).symlink_to(path)
    variables = {
        "PATH": os.pathsep.join([str(home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "GITSYNC_TOOLS_DIR": tools_dir(),  # still found when a test changes HOME
        "GITSYNC_CACHE_DIR": home / "cache",
        "KUBECONFIG": home / "no-such-kubeconfig",
        "GIT_CONFIG_GLOBAL": home / "gitconfig",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        for name in (
            "KUBERNETES_SERVICE_HOST",
            "GIT_DIR",
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "SSH_AUTH_SOCK",
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _no_known_secrets(monkeypatch):
    """Else one test's secret would garble another's output, or hide its leak."""
    monkeypatch.setattr(redact, "_process", Masks())


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("GITSYNC_CORPUS"):
        pytest.skip("GITSYNC_CORPUS is not set")
    return Path(os.environ["GITSYNC_CORPUS"]).resolve()


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(audit=True) as running:
        yield running


@pytest.fixture(scope="session")
def cluster(sandbox):
    """Shared by the tests of one worker: keep to your own namespace, or use fresh_cluster."""
    with closing(Cluster(sandbox)) as helper:
        yield helper


@pytest.fixture
def fresh_cluster():
    with Sandbox(audit=True) as running, closing(Cluster(running)) as helper:
        yield helper


@pytest.fixture
def namespace(cluster):
    """Left in place afterwards: deleting a namespace costs a request for every kind."""
    return cluster.new_namespace()


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def project(cluster, namespace, repo, tmp_path):
    return Project(cluster, namespace, repo, tmp_path)


@pytest.fixture
def fresh_project(fresh_cluster, repo, tmp_path):
    return Project(fresh_cluster, fresh_cluster.new_namespace(), repo, tmp_path)
