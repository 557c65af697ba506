"""Several daemons over one state: an app has one writer at a time, and never none for long."""

import signal
import threading
from contextlib import ExitStack

import httpx

from gitsync.controller.election import shard_of
from gitsync.state import layout
from tests.daemon.helpers import (
    WITH_WEBHOOK,
    alerts,
    call_webhook,
    complaints,
    edit,
    healthy_at,
    logged,
    metric,
    settings,
    status_when,
    value,
)
from tests.support.faulty_proxy import FaultyProxy
from tests.support.project import SHORT_LEASE
from tests.support.waiting import eventually


def leads(daemon):
    return metric(daemon, "leader") == 1


def written_by(daemon):
    return logged(daemon, event="ObjectWritten")


def expire_the_leader_of(project, shard):
    """Stands for the time until its Lease lapses. A short Lease would let a stall depose the living too."""
    lease = project.get("Lease", layout.name_of(layout.SHARD, str(shard)))
    process = lease["spec"]["holderIdentity"].partition("/")[0]
    long_ago = {"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}}
    project.cluster.patch("Lease", process, project.namespace, long_ago)


def test_the_standby_takes_webhooks_and_takes_over_from_a_paused_or_killed_leader(project, webhook_secret):
    def push(text, to):
        revision = project.commit(settings(text))
        call_webhook(to, project.repo)
        healthy_at(project, revision)

    project.configure(interval="1h", settings=WITH_WEBHOOK | SHORT_LEASE)
    revision = project.commit(settings("1"))
    with project.daemon() as first:
        healthy_at(project, revision)
        with project.daemon() as second:
            second.expect("standing by")
            push("2", to=second)
            assert (len(written_by(first)), written_by(second), leads(second)) == (2, [], False)

            first.process.send_signal(signal.SIGSTOP)
            try:
                push("3", to=second)
            finally:
                mark = project.cluster.mark()
                first.process.send_signal(signal.SIGCONT)
            first.expect("standing by")
            push("4", to=first)
            assert len(project.cluster.writes_since(mark)) == 1
            assert len(written_by(first)) == 2

            second.process.kill()
            push("5", to=first)
            assert (value(project), alerts(first), alerts(second)) == ("5", [], [])


def test_a_leader_that_is_cut_off_from_its_lease_does_not_finish_its_sync(project):
    cut, mended = threading.Event(), threading.Event()

    def network(request):
        if request.is_write and request.path.endswith("/settings") and not mended.is_set():
            cut.set()
            return 503
        if cut.is_set() and "/leases" in request.path and not mended.is_set():
            return 503
        return None

    project.configure(interval="1h", settings=SHORT_LEASE)
    project.commit(settings("old"))
    with (
        FaultyProxy(project.cluster.sandbox, before=network) as proxy,
        project.daemon({"KUBECONFIG": proxy.kubeconfig}) as first,
    ):
        assert cut.wait(60)
        revision = project.commit(settings("new"))
        with project.daemon():
            healthy_at(project, revision)
            assert not leads(first)
            mark = project.cluster.mark()
            mended.set()
            eventually(lambda: httpx.get(f"{first.url}/readyz").is_success)
            assert project.cluster.writes_since(mark) == []
            assert (value(project), written_by(first)) == ("new", [])


def test_shards_spread_apps_over_replicas_and_clusters(project, fresh_cluster, webhook_secret):
    here, there = [f"app-{number}" for number in range(9)], fresh_cluster.new_namespace()
    reachable = threading.Event()

    def commit(text):
        return project.repo.commit({f"{app}/objects.yaml": settings(text, app) for app in [*here, "far"]})

    def far_value():
        return (fresh_cluster.get("ConfigMap", "far", there) or {}).get("data", {}).get("key")

    def roll_out(text, replicas):
        """Returns how many apps each replica wrote."""
        before, revision = [len(written_by(each)) for each in replicas], commit(text)
        call_webhook(replicas[0], project.repo)
        for app in here:
            healthy_at(project, revision, app)
        written = [
            [line["app"] for line in written_by(each)[n:]] for each, n in zip(replicas, before, strict=True)
        ]
        assert sorted(app for apps in written for app in apps if app != "far") == here
        return list(map(len, written))

    def network(_):
        reachable.wait(120)

    with ExitStack() as stack:
        proxy = stack.enter_context(FaultyProxy(fresh_cluster.sandbox, before=network))
        stack.callback(reachable.set)
        far = {"name": "far", "namespace": there, "cluster": {"kubeconfig": str(proxy.kubeconfig)}}
        project.configure(*here, far, interval="1h", settings=WITH_WEBHOOK | {"shards": 3})
        mark, revision = project.cluster.mark(), commit("1")
        replicas = [stack.enter_context(project.daemon())]
        # Before the others come: a write that a handover cuts off is rightly sent again.
        for app in here:
            healthy_at(project, revision, app)
        replicas += [stack.enter_context(project.daemon()) for _ in range(2)]
        eventually(lambda: all(map(leads, replicas)))
        assert all(roll_out("2", replicas))
        assert far_value() is None
        reachable.set()
        eventually(lambda: far_value() == "2", timeout=60)

        status_when(project, "far", sync="Synced")
        victim = next(each for each in replicas if logged(each, event="ObjectWritten", app="far"))
        victim.finish(signal.SIGKILL)
        expire_the_leader_of(project, shard_of("far", 3))
        replicas.remove(victim)
        assert all(roll_out("3", replicas))
        eventually(lambda: far_value() == "3")
        assert sorted(each.name for each in project.cluster.writes_since(mark)) == sorted(here * 3)
        assert not [line for each in replicas for line in complaints(each)]


def test_a_cluster_that_cannot_be_used_is_a_failure_of_its_app_alone(project, tmp_path):
    kubeconfig = tmp_path / "far.kubeconfig"
    project.configure("app", {"name": "far", "cluster": {"kubeconfig": str(kubeconfig)}}, interval="1h")
    project.commit(settings("1", "far"), app="far")
    revision = project.commit(settings("1"))
    with FaultyProxy(project.cluster.sandbox, rate=1, sorts=["reset"]) as proxy, project.daemon() as daemon:
        healthy_at(project, revision)
        status_when(project, "far", sync="Failed", saying=f"there is no kubeconfig at {kubeconfig}")
        kubeconfig.write_text(proxy.kubeconfig.read_text())
        status_when(project, "far", sync="Failed", saying=f"cannot reach the cluster at {proxy.server}")
        proxy.rate = 0
        healthy_at(project, revision, "far")
        edit(project, "by hand", "far")
        eventually(lambda: value(project, "far") == "1")
        assert not complaints(daemon)
