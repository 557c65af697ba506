"""Another process takes an app over while Git is down."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.daemon.helpers import WITH_SLACK
from tests.resilience.helpers import QUICK, green_at, shown, soon, tag, told_of_drift
from tests.support.manifests import deployment


def holds(cache, revision):
    def has_it(folder):
        command = ["git", f"--git-dir={folder}", "cat-file", "-e", revision]
        return subprocess.run(command, capture_output=True).returncode == 0

    return any(has_it(head.parent) for head in cache.glob("**/HEAD"))


@pytest.mark.parametrize("has_cache", [True, False], ids=["with a cache", "with no cache"])
@pytest.mark.parametrize("successor", ["standby", "restart"])
def test_drift_is_told_and_repaired_from_the_cache(project, shared_slack, tmp_path, successor, has_cache):
    def start(cache):
        return stack.enter_context(project.daemon({"GITSYNC_CACHE_DIR": tmp_path / cache}))

    project.configure(**QUICK, settings=WITH_SLACK)
    revision = project.commit(deployment("web"))
    with ExitStack() as stack:
        leader = start("first")
        green_at(project, revision)
        if successor == "standby" and has_cache:
            start("second")
        green_at(project, revision := project.commit(deployment("web", "2")))
        if successor == "standby" and has_cache:
            assert holds(tmp_path / "first", revision)
            soon(lambda: holds(tmp_path / "second", revision))

        away = project.repo.path.rename(tmp_path / "away")
        if successor == "standby" and not has_cache:
            start("second")
        leader.process.terminate()
        leader.finish()
        if successor == "restart":
            start("first" if has_cache else "second")

        project.cluster.delete("Deployment", "web", project.namespace)
        soon(lambda: told_of_drift(shared_slack, "web"))
        if has_cache:
            assert soon(lambda: tag(project)) == "2"
        else:
            soon(lambda: shown(project)["health"] != "Healthy")
            assert not [text for text in shared_slack.texts if "and reverted" in text]
        away.rename(project.repo.path)
        green_at(project, revision)
        assert tag(project) == "2"
