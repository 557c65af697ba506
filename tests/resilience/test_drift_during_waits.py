"""A rollout that is stuck leaves no object unguarded."""

import time

import pytest

from tests.daemon.helpers import WITH_SLACK
from tests.order.helpers import helm_hook, wave
from tests.resilience.helpers import QUICK, green_at, shown, shows, soon, tag, told_of_drift
from tests.support.manifests import deployment, job

BLOCKERS = {
    "wave": [deployment("first", "missing")],
    "hook": [deployment("first"), job("migrate", "missing", annotations=helm_hook("pre-upgrade"))],
}
# The stuck commit changes one of them.
LATER = ["changed", "same"]


def delete_during_a_wait(project, slack, blocker, names):
    """Returns the seconds until those Deployments are back and Slack has heard of them."""

    def later(version):
        return deployment("changed", version, annotations=wave(1)), deployment("same", annotations=wave(1))

    project.configure(**QUICK, timeout="10m", settings=WITH_SLACK)
    revision = project.commit(deployment("first"), *later("1"))
    with project.daemon():
        green_at(project, revision)
        project.commit(*BLOCKERS[blocker], *later("2"))
        shows(project, saying="ImagePullBackOff")
        blocking = project.uid("Job", "migrate"), tag(project, "first")

        started = time.monotonic()
        for name in names:
            project.cluster.delete("Deployment", name, project.namespace)
        soon(lambda: all(tag(project, name) for name in names))
        soon(lambda: all(told_of_drift(slack, name) for name in names))
        seconds = time.monotonic() - started

        assert [tag(project, name) for name in LATER] == ["1", "1"], "the repair jumped the order"
        assert (project.uid("Job", "migrate"), tag(project, "first")) == blocking
        assert shown(project)["healthyRevision"] == revision
        green_at(project, project.commit(deployment("first", "2"), *later("2")))
        assert tag(project, "changed") == "2"
    return seconds


@pytest.mark.parametrize("blocker", BLOCKERS)
def test_later_objects_are_repaired_to_their_applied_version_during_a_wait(project, slack, blocker):
    delete_during_a_wait(project, slack, blocker, LATER)
