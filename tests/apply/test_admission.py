"""Defaults, webhooks and policies: the server has its say, and the sync still settles."""

import pytest

from gitsync.model.events import Waiting
from tests.apply.admission import GROUP, Webhook, only_in, rule
from tests.apply.helpers import (
    RBAC,
    applied,
    binding,
    container_of,
    named,
    notices,
    placed,
    refused,
    role,
    stateful_set,
)
from tests.support.manifests import (
    claim,
    config_map,
    deployment,
    pod_template,
    service,
    widget,
    widget_definition,
)
from tests.support.waiting import eventually


@pytest.fixture
def webhook(tmp_path, cluster, namespace):
    with Webhook(tmp_path) as server:
        yield server
    for sort in ("Mutating", "Validating"):
        cluster.delete(f"{sort}WebhookConfiguration", namespace)


def trial(project, body):
    """The server's answer to a dry run."""
    path = project.cluster.path(body["kind"], None, project.namespace)
    return project.cluster.request("POST", path, json=body, params={"dryRun": "All"}).text


def add_sidecar_and_mirror(body):
    containers = body["spec"]["template"]["spec"]["containers"]
    image = "mirror." + containers[0]["image"].removeprefix("mirror.")
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]
    if len(containers) == 1:
        sidecar = {"name": "proxy", "image": "example.com/proxy:1"}
        patch.append({"op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar})
    return patch


def test_what_the_server_rewrites_is_never_a_difference(project, webhook):
    webhook.review = add_sidecar_and_mirror
    webhook.start()
    project.cluster.apply(webhook.configuration("Mutating", project.namespace, "apps", "deployments"))
    eventually(lambda: "proxy" in trial(project, deployment("trial")))
    awaiting_ca = webhook.configuration(
        "Validating", project.namespace, resource="pods/exec", caBundle="Cg=="
    )
    container = {"resources": {"limits": {"cpu": "1000m", "memory": "1000M"}}, "env": [], "args": []}
    objects = [
        deployment("web", container=container, pod={"tolerations": [], "nodeSelector": {}, "volumes": None}),
        stateful_set("db"),
        service("web", clusterIP="", type="NodePort", ports=[{"port": 80, "nodePort": None}]),
        claim("files", "1024Mi"),
        named("v1", "ServiceAccount", "web", secrets=[]),
        role("nothing"),
        awaiting_ca,
    ]
    project.synced(*objects)
    injected = project.cluster.get("ValidatingWebhookConfiguration", project.namespace)["webhooks"]
    injected[0]["clientConfig"]["caBundle"] = webhook.ca_bundle
    project.cluster.patch(
        "ValidatingWebhookConfiguration", project.namespace, None, {"webhooks": injected}, "cainjector"
    )

    project.assert_settled()
    assert notices(project) == []
    assert container_of(project.get("Deployment", "web"))["image"] == "mirror.example.com/app:1"

    # Without its record, gitsync has only dry runs to go by.
    project.cluster.delete("ConfigMap", "gitsync-app-app", project.namespace)
    project.assert_settled()

    awaiting_ca["webhooks"][0]["timeoutSeconds"] = 3
    assert applied(project, deployment("web", "2"), *objects[1:]).written == {"update": 2}
    assert (
        project.cluster.get("ValidatingWebhookConfiguration", project.namespace)["webhooks"][0][
            "clientConfig"
        ]
        == injected[0]["clientConfig"]
    )
    project.assert_settled()


def test_objects_that_need_each_other_converge_from_one_commit(project):
    group, namespace = f"{project.namespace}.example.com", project.namespace
    pod = named(
        "v1", "Pod", "worker", spec=pod_template("worker", pod={"serviceAccountName": "worker"})["spec"]
    )
    others = [
        pod,
        binding("read", "read", "worker", namespace),
        role("read", ("", "pods", "get")),
        named("v1", "ServiceAccount", "worker"),
    ]
    project.synced(widget(group, "w"), *others, widget_definition(group))
    assert project.get(f"RoleBinding.{RBAC}", "read") and project.get("Pod", "worker")

    project.synced(
        widget(group, "w", size=1, weight=5), *others, widget_definition(group, ("size", "weight"))
    )
    assert project.get(f"Widget.{group}", "w")["spec"] == {"size": 1, "weight": 5}
    project.assert_settled()

    project.synced(
        widget(group, "w", size=None, weight=5), *others, widget_definition(group, ("size", "weight"))
    )
    assert project.get(f"Widget.{group}", "w")["spec"] == {"weight": 5}
    project.assert_settled()


def test_a_write_is_retried_until_the_webhook_serves(project, webhook):
    project.cluster.apply(webhook.configuration("Validating", project.namespace, resource="services"))
    eventually(lambda: "connection refused" in trial(project, service("trial")))
    told = []

    def start_once_told(event):
        if isinstance(event, Waiting) and event.unready and not told:
            told.extend(each.message for each in event.unready.values())
            webhook.start()

    project.synced(service("web"), listener=start_once_told)
    assert "webhook check.example.com does not answer" in told[0]

    webhook.review = lambda body: "services need an owner label"
    assert "services need an owner label" in refused(project, service("web"), service("other"))


def test_a_commit_that_repairs_a_webhook_applies(project, webhook):
    webhook.start()
    broken = webhook.configuration("Validating", project.namespace, resource="services")
    broken["webhooks"][0]["clientConfig"].pop("caBundle")
    project.synced(broken)
    eventually(lambda: "failed calling webhook" in trial(project, service("trial")))

    project.commit(broken, service("web"))
    stuck = project.sync(timeout=1)
    assert stuck.outcome == "failed" and "Repair or remove the webhook" in stuck.message

    project.synced(
        webhook.configuration("Validating", project.namespace, resource="services"), service("web")
    )
    assert project.get("Service", "web")


def test_a_denial_by_a_policy_is_final_and_quoted(project):
    name, words = project.namespace, "no more than 3 replicas in this namespace"
    constraints = {"resourceRules": [rule("apps", "deployments")], "namespaceSelector": only_in(name)}
    validations = [{"expression": "object.spec.replicas <= 3", "message": words}]
    project.cluster.apply(
        named(
            GROUP,
            "ValidatingAdmissionPolicy",
            name,
            spec={"matchConstraints": constraints, "validations": validations},
        )
    )
    project.cluster.apply(
        named(
            GROUP,
            "ValidatingAdmissionPolicyBinding",
            name,
            spec={"policyName": name, "validationActions": ["Deny"]},
        )
    )
    eventually(lambda: words in trial(project, placed(deployment("trial", replicas=4), name)))

    message = refused(project, config_map("settings"), deployment("web", replicas=4))

    assert f"Deployment {name}/web: policy {name} refused it: {words}" in message
