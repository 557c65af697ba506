"""A proxy forgets its open connections without closing them, so watches go quiet and look current."""

import time

import httpx
import pytest

from tests.daemon.helpers import let_it_poll, settings, value
from tests.resilience.helpers import GREEN, PATIENCE, QUICK, green_at, output, shown, tag, written
from tests.support.manifests import deployment
from tests.support.silence import TcpProxy
from tests.support.waiting import eventually

LINKS = ["own cluster", "other cluster"]


def drop_connections(project, link):
    """Returns the seconds until the apps are green at the new commit and the daemon is ready."""

    def commit(text):
        return project.repo.commit(
            {
                "changed/objects.yaml": [deployment("changed"), settings(text, "changed")],
                "unchanged/objects.yaml": deployment("unchanged"),
                "suspended/objects.yaml": settings(text, "suspended"),
            }
        )

    def is_back(app):
        status = shown(project, app)
        if is_green := (GREEN | {"healthyRevision": revision}).items() <= status.items():
            assert tag(project, app), f"{app} is green at the new commit with no Deployment"
        return is_green

    def all_are_back():
        assert value(project, "suspended") == "1", "the suspended app was written"
        return all([is_back("changed"), is_back("unchanged"), httpx.get(f"{daemon.url}/readyz").is_success])

    with TcpProxy(project.cluster.sandbox) as proxy:
        is_own = link == "own cluster"
        target = {} if is_own else {"cluster": {"kubeconfig": str(proxy.kubeconfig)}}
        project.configure("changed", "unchanged", "suspended", **QUICK, **target)
        revision = commit("1")
        with project.daemon({"KUBECONFIG": proxy.kubeconfig} if is_own else {}) as daemon:
            green_at(project, revision, "changed", "unchanged", "suspended")
            proxy.forget_connections()
            started, mark = time.monotonic(), project.cluster.mark()
            for name in ("changed", "unchanged"):
                project.cluster.delete("Deployment", name, project.namespace)
            output(project, "suspend", "suspended")
            revision = commit("2")
            eventually(all_are_back, 2 * PATIENCE)
            seconds = time.monotonic() - started
            let_it_poll(daemon)
            assert value(project, "changed") == "2"
            assert "suspended" not in written(project, mark)
    return seconds


@pytest.mark.parametrize("link", LINKS)
def test_nothing_is_written_or_called_healthy_from_a_watch_that_went_silent(project, link):
    drop_connections(project, link)
