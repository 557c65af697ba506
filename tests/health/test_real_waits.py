"""Against the sandbox's API server and controllers. Its node is simulated, and no operator runs."""

from datetime import UTC, datetime, timedelta

import pytest

from gitsync.health.pods import NODE_PATIENCE
from tests.cli.calling import until_allowed
from tests.order.helpers import WITH_CONDITIONS, becomes_healthy, condition, helm_hook, set_status, status_of
from tests.support.manifests import config_map, deployment, job, widget, widget_definition
from tests.support.waiting import eventually


def test_an_app_is_judged_again_when_its_pod_has_waited_too_long_for_a_node(project):
    project.configure(interval="1h", timeout="15m")
    project.commit(deployment("web", pod={"nodeSelector": {"disk": "ssd"}}))
    with project.daemon():
        eventually(lambda: project.record() and "Unschedulable" in status_of(project).message)
        assert status_of(project).health == "Progressing"

        [pod] = project.cluster.list("Pod", project.namespace)
        since = datetime.now(UTC) - NODE_PATIENCE + timedelta(seconds=4)
        pod["status"]["conditions"][0]["lastTransitionTime"] = f"{since:%Y-%m-%dT%H:%M:%SZ}"
        change = {"status": pod["status"]}
        project.cluster.patch("Pod", pod["metadata"]["name"], project.namespace, change, subresource="status")
        eventually(lambda: status_of(project).health == "Degraded")


def definition(group, **column):
    body = widget_definition(group, status=WITH_CONDITIONS)
    path = '.status.conditions[?(@.type=="Ready")].status'
    columns = [{"name": "Ready", "type": "string", "jsonPath": path, **column}]
    body["spec"]["versions"][0]["additionalPrinterColumns"] = columns
    return body


def test_the_daemon_reads_the_columns_of_a_crd_in_the_same_commit(project):
    group = f"{project.namespace}.example.com"
    commit = project.commit(definition(group), widget(group, "db"))
    with project.daemon():
        eventually(lambda: "operator" in status_of(project).message)
        set_status(project, group, "db", conditions=condition("Configured"))
        eventually(lambda: "the condition Ready" in status_of(project).message)
        assert status_of(project).health == "Progressing"
        set_status(project, group, "db", conditions=condition("Ready"))
        becomes_healthy(project, commit)


@pytest.mark.parametrize("column", [{}, {"description": "Whether it works"}])
def test_columns_are_read_without_the_right_to_read_crds(project, cluster, namespace, column):
    group, rbac = f"{namespace}.example.com", "rbac.authorization.k8s.io"
    cluster.apply(definition(group, **column))
    head = {"apiVersion": f"{rbac}/v1", "metadata": {"name": "tenant", "namespace": namespace}}
    subject = {"kind": "ServiceAccount", "name": "tenant", "namespace": namespace}
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
    cluster.apply(head | {"kind": "RoleBinding", "roleRef": role, "subjects": [subject]})
    eventually(lambda: f"{group}/v1" in cluster.request("GET", "/openapi/v3").text)
    until_allowed(cluster, f"system:serviceaccount:{namespace}:tenant", "create", "configmaps", namespace)
    project.kubeconfig = cluster.kubeconfig_for(namespace, "tenant")
    project.commit(widget(group, "db"))
    project.sync(wait=False)

    set_status(project, group, "db", conditions=condition("Configured"))
    assert "the condition Ready" in project.sync(timeout=0.001).message
    set_status(project, group, "db", conditions=condition("Ready"))
    assert project.sync().outcome == "healthy"
    mark = cluster.mark()
    project.sync()
    assert 0 < len([each for each in cluster.requests_since(mark) if "tenant" in each.user]) <= 30


def test_a_fix_replaces_a_hook_that_waits_for_a_node(project):
    project.configure(interval="1s", timeout="15m")
    nowhere = job("migrate", annotations=helm_hook("pre-install,pre-upgrade"))
    nowhere["spec"]["template"]["spec"]["nodeSelector"] = {"disk": "ssd"}
    project.commit(nowhere, config_map("settings"))
    with project.daemon():
        eventually(lambda: "Unschedulable" in status_of(project).message)
        becomes_healthy(project, project.commit(config_map("settings")))


def test_an_evicted_pod_does_not_make_its_slow_successor_degraded(project):
    project.commit(deployment("web", "slow-900"))
    project.sync(wait=False)
    [pod] = eventually(lambda: project.cluster.list("Pod", project.namespace))
    evicted = {"status": {"phase": "Failed", "reason": "Evicted"}}
    project.cluster.patch("Pod", pod["metadata"]["name"], project.namespace, evicted, subresource="status")
    eventually(lambda: len(project.cluster.list("Pod", project.namespace)) == 2)

    [verdict] = project.sync(timeout=0.001).unready.values()
    assert (verdict.health, "Evicted" in verdict.message) == ("Progressing", False)
