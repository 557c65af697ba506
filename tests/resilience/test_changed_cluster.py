"""An app's `cluster` is edited."""

from tests.daemon.helpers import alerts, settings, value
from tests.order.helpers import helm_hook
from tests.resilience.helpers import QUICK, green_at, jobs_started, listed, output, soon, written
from tests.support.manifests import job, namespace_object
from tests.support.silence import TcpProxy

JOBS = job("set-up", annotations=helm_hook("pre-install")), job("migrate", ttlSecondsAfterFinished=0)


def test_a_new_cluster_gets_an_install_and_the_old_one_is_left_behind(project, fresh_cluster):
    old, new = project.cluster, fresh_cluster
    new.create(namespace_object(project.namespace))
    project.configure(**QUICK)
    revision = project.commit(settings("1"), *JOBS)
    with project.daemon() as daemon:
        green_at(project, revision)
        old_mark, new_mark = old.mark(), new.mark()
        project.configure(**QUICK, cluster={"kubeconfig": str(new.kubeconfig)})
        soon(lambda: new.get("ConfigMap", "settings", project.namespace))
        soon(lambda: jobs_started(new, new_mark) == ["set-up", "migrate"])
        green_at(project, revision)
        assert (alerts(daemon), written(project, old_mark)) == ([], [])

        [left] = soon(lambda: [name for name, app in listed(project).items() if app["leftBehind"]])
        assert left.startswith("app.")
        assert "settings" in [each["name"] for each in listed(project)[left]["objects"]]

        new_mark = new.mark()
        output(project, "uninstall", left, "--yes")
        assert (value(project), list(listed(project)), new.writes_since(new_mark)) == (None, ["app"], [])
        green_at(project, project.commit(settings("2"), *JOBS))
        assert [each.name for each in new.writes_since(new_mark)] == ["settings"]
        assert value(project) is None


def test_the_same_cluster_under_another_address_is_no_move(project):
    project.configure(**QUICK)
    revision = project.commit(settings("1"), *JOBS)
    with TcpProxy(project.cluster.sandbox) as proxy, project.daemon() as daemon:
        green_at(project, revision)
        mark = project.cluster.mark()
        project.configure(**QUICK, cluster={"kubeconfig": str(proxy.kubeconfig)})
        daemon.expect("the configuration is reloaded")
        green_at(project, project.commit(settings("2"), *JOBS))
        assert (written(project, mark), list(listed(project)), alerts(daemon)) == (["settings"], ["app"], [])
