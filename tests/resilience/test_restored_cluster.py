"""etcd goes back to a backup, and with it every object, record, Lease and resource version."""

import time

import httpx

from tests.daemon.helpers import edit, settings, value
from tests.resilience.helpers import QUICK, green_at, soon, tag
from tests.support.manifests import deployment
from tests.support.waiting import eventually

# So many that the restored cluster does not reach the daemon's resource versions during the test.
WRITES_LOST = 1000


def restore_under_a_daemon(project):
    """Returns the seconds from the cluster's return until it is green at the newest commit."""
    cluster = project.cluster
    project.configure(**QUICK)
    first = project.commit(settings("1"), deployment("web"), settings("1", "dropped"))
    with project.daemon() as daemon:
        green_at(project, first)
        cluster.sandbox.back_up_etcd()
        cluster.create(settings("0", "busy"))
        for number in range(WRITES_LOST):
            cluster.patch("ConfigMap", "busy", "default", {"data": {"key": str(number)}})
        second = project.commit(settings("2"), deployment("web", "2"), settings("2", "added"))
        green_at(project, second)

        cluster.sandbox.restore_etcd()
        started = time.monotonic()
        assert cluster.get("ConfigMap", "busy") is None
        green_at(project, second, timeout=90)
        seconds = time.monotonic() - started
        assert (value(project), tag(project), value(project, "added")) == ("2", "2", "2")
        soon(lambda: value(project, "dropped") is None)

        # Each kind has its own watch, and each must be live again.
        edit(project, "by hand")
        soon(lambda: value(project) == "2")
        cluster.delete("Deployment", "web", project.namespace)
        soon(lambda: tag(project) == "2")
        green_at(project, project.commit(settings("3"), deployment("web", "2"), settings("2", "added")))
        for probe in ("healthz", "readyz"):
            eventually(lambda probe=probe: httpx.get(f"{daemon.url}/{probe}").is_success)
    return seconds


def test_a_daemon_converges_again_after_etcd_is_restored(fresh_project):
    restore_under_a_daemon(fresh_project)
