"""The statuses that Kubernetes' own controllers write, every one of them as a watch delivers it."""

import json
from datetime import timedelta

from gitsync.health.assess import assess
from gitsync.health.pods import pod_trouble
from tests.order.helpers import quota_refuses_pods
from tests.support import manifests
from tests.support.waiting import eventually


def deployment(namespace, tag, **spec):
    labels = {"app": "web"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "app", "image": f"web:{tag}"}]},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template, **spec},
    }


def until(cluster, namespace, holds):
    def look():
        verdict = assess(cluster.get("Deployment", "web", namespace))
        return holds(verdict) and verdict

    return eventually(look)


def states_since(cluster, body):
    """Up to the one that it has now."""
    states, namespace = [body], body["metadata"]["namespace"]
    newest = cluster.get("Deployment", "web", namespace)["metadata"]["resourceVersion"]
    params = {"watch": 1, "resourceVersion": body["metadata"]["resourceVersion"]}
    with cluster.stream(cluster.path("Deployment", None, namespace), params) as response:
        lines = response.iter_lines()
        while states[-1]["metadata"]["resourceVersion"] != newest:
            states.append(json.loads(next(lines))["object"])
    return states


def test_a_bad_image_is_never_healthy_and_its_revert_never_fails(cluster, namespace):
    cluster.apply(deployment(namespace, "1"))
    until(cluster, namespace, lambda verdict: verdict.ready)

    broken = cluster.apply(deployment(namespace, "missing", progressDeadlineSeconds=1))
    assert "ProgressDeadlineExceeded" in until(cluster, namespace, lambda verdict: verdict.final).message
    assert not any(assess(state).ready for state in states_since(cluster, broken))
    (trouble,) = eventually(lambda: list(filter(None, map(pod_trouble, cluster.list("Pod", namespace)))))
    assert "web:missing (ImagePullBackOff)" in trouble.message

    reverted = cluster.apply(deployment(namespace, "1"))
    until(cluster, namespace, lambda verdict: verdict.ready)
    assert {assess(state).health for state in states_since(cluster, reverted)} == {"Progressing", "Healthy"}


def test_a_full_quota_is_quoted(cluster, namespace):
    metadata = {"name": "small", "namespace": namespace}
    cluster.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": 0}}}
    )
    eventually(lambda: quota_refuses_pods(cluster, namespace))
    cluster.apply(deployment(namespace, "1"))
    verdict = until(cluster, namespace, lambda verdict: verdict.health == "Degraded")
    assert "exceeded quota: small" in verdict.message
    assert not verdict.final


def test_a_container_that_is_ready_between_two_crashes_is_not_healthy(project, monkeypatch):
    monkeypatch.setattr("gitsync.health.pods._REPORTING", timedelta(hours=1))  # It outlasts the test.
    alone = {"apiVersion": "v1", "kind": "Pod", **manifests.pod_template("alone", "restarted")}
    alone["metadata"]["name"] = "alone"
    excused = manifests.deployment("excused", "restarted", annotations={"gitsync.dev/wait": "false"})
    project.commit(manifests.deployment("web", "restarted"), alone, excused)
    project.sync(wait=False)
    for name in ("web", "excused"):
        eventually(lambda name=name: assess(project.get("Deployment", name)).ready)
    eventually(lambda: project.get("Pod", "alone")["status"]["phase"] == "Running")
    unready = project.sync(timeout=1).unready
    assert sorted(key.name for key in unready) == ["alone", "web"]
    assert all("just been restarted" in verdict.message for verdict in unready.values())


def test_a_job_whose_container_is_restarted_in_place_leaves_no_logs(cluster, namespace):
    body = manifests.job("import", "crash", backoffLimit=2)
    body["metadata"]["namespace"] = namespace
    body["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
    cluster.apply(body)
    eventually(lambda: assess(cluster.get("Job", "import", namespace)).final)
    eventually(lambda: not cluster.list("Pod", namespace))
    assert "set restartPolicy: Never" in assess(cluster.get("Job", "import", namespace)).message
