"""The part of an app's tree that is read from the cluster."""

import pytest

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.dashboard import owned, sharing
from gitsync.state.record import Target
from tests.cli.calling import until_allowed
from tests.dashboard.stage import deployment, pod_template
from tests.support.waiting import async_eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


def grant(stage, user, *resources):
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]}
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
    stage.apply(rbac | {"kind": "Role", "rules": [rule]})
    binding = {"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [{"kind": "User", "name": user}]}
    stage.apply(rbac | {"kind": "RoleBinding"} | binding)
    until_allowed(stage.cluster, user, "list", resources[0], stage.namespace)


async def test_pods_are_found_through_their_owners_and_no_others_are_shown(stage, cluster):
    job = {"template": pod_template("report", "crash", restartPolicy="Never"), "backoffLimit": 0}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}
    inventory = stage.apply(
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec}
    )
    cluster.kubectl("create", "job", "by-hand", "--from=cronjob/report", "-n", stage.namespace)
    inventory |= stage.apply(deployment("web", "missing"))
    stage.apply(deployment("neighbour"))
    # Ours was deleted, and someone made their own of that name.
    inventory |= {
        key: entry._replace(uid="gone") for key, entry in stage.apply(deployment("retaken")).items()
    }
    await stage.record("shop", inventory)
    await async_eventually(lambda: len(cluster.list("Pod", stage.namespace)) == 4)
    async with stage.dashboard():
        for cause in ("ImagePullBackOff", "kubectl logs by-hand-"):
            await async_eventually(lambda cause=cause: stage.shows("/apps/shop", cause))
        _, page = await stage.get("/apps/shop")
        assert page.count(">Pod<") == 2
        assert "neighbour" not in page
        assert "retaken-" not in page
        assert (await stage.get("/apps/shop?q=pod+by-hand"))[1].count("<li id=") == 1


async def test_the_cluster_is_read_only_while_someone_looks_at_the_app(stage, cluster, monkeypatch):
    def pod_watches():
        lines = cluster.request("GET", "/metrics").text.splitlines()
        marks = ("apiserver_longrunning_requests{", 'resource="pods"', 'scope="namespace"')
        return sum(float(line.split()[-1]) for line in lines if all(mark in line for mark in marks))

    monkeypatch.setattr(sharing, "LINGER_SECONDS", 0.1)
    await stage.record("shop", stage.apply(deployment("web")))
    mark = cluster.mark()

    def pod_reads():
        requests = cluster.requests_since(mark)
        return [
            each.verb for each in requests if (each.resource, each.namespace) == ("pods", stage.namespace)
        ]

    async with stage.dashboard():
        for path in ("/", "/api/v1/apps", "/api/v1/apps/shop"):
            await stage.get(path)
        assert pod_reads() == []
        async with stage.stream("/events/shop"), stage.stream("/events/shop?q=web"):
            await async_eventually(lambda: "watch" in pod_reads())
            assert pod_reads() == ["list", "watch"]
            while_open = pod_watches()
        await async_eventually(lambda: pod_watches() < while_open)


async def test_pods_are_read_with_the_apps_rights_and_a_denial_is_one_line(stage, monkeypatch):
    monkeypatch.setattr(owned, "REREAD_SECONDS", 0.2)
    user = f"system:serviceaccount:{stage.namespace}:deployer"
    await stage.record("shop", stage.apply(deployment("web")), target=Target(service_account=user))
    async with stage.dashboard():
        await async_eventually(lambda: stage.shows("/apps/shop", f"{user} may not list pods in namespace"))
        status, page = await stage.get("/apps/shop")
        assert (status, page.count("Pods are not shown"), page.count(">Deployment<")) == (200, 1, 1)
        grant(stage, user, "pods", "replicasets")
        await async_eventually(lambda: stage.shows("/apps/shop", ">Pod<"))
        assert not await stage.shows("/apps/shop", "Pods are not shown")


async def test_a_viewer_who_may_not_act_as_the_app_is_told_so(stage, cluster):
    accounts = f"system:serviceaccount:{stage.namespace}"
    viewer = Api(Credentials(str(cluster.kubeconfig_for(stage.namespace, "viewer"))))
    grant(stage, f"{accounts}:viewer", "configmaps", "leases")
    await stage.record(
        "shop", stage.apply(deployment("web")), target=Target(service_account=f"{accounts}:app")
    )
    async with stage.dashboard(viewer):
        await async_eventually(lambda: stage.shows("/apps/shop", f"not allowed to act as {accounts}:app"))
    await viewer.close()


async def test_an_app_in_another_cluster_has_pods_only_with_that_clusters_api(stage, cluster):
    await stage.record("edge", stage.apply(deployment("web")), target=Target(cluster="https://edge.example"))
    mark = cluster.mark()
    async with stage.dashboard():
        await async_eventually(
            lambda: stage.shows("/apps/edge", "runs in another cluster, https://edge.example")
        )
        assert await stage.shows("/apps/edge", ">Deployment<")
    read = [each.resource for each in cluster.requests_since(mark) if each.namespace == stage.namespace]
    assert "pods" not in read
    async with stage.dashboard(api_for={"edge": stage.api}.get):
        await async_eventually(lambda: stage.shows("/apps/edge", ">Pod<"))
