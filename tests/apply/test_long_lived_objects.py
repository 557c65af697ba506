"""An object that has been through a change must equal one made afresh from the same manifest."""

import base64

from tests.apply.helpers import applied, container_of, named, notices, placed, stateful_set
from tests.support.manifests import config_map, deployment, pod_template, secret, service

ALLOCATED = ("clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort")


def idle(container=None, pod=None, **spec):
    return deployment("it", container=container, pod=pod, replicas=0, **spec)


def probe(**handler):
    return idle({"readinessProbe": handler})


def volume(**source):
    return idle(pod={"volumes": [{"name": "v", **source}]})


def variable(**source):
    return idle({"env": [{"name": "A", **source}]})


def daemon_set(**spec):
    base = {"selector": {"matchLabels": {"app": "it"}}, "template": pod_template("it")}
    return named("apps/v1", "DaemonSet", "it", spec=base | spec)


def network_policy(**spec):
    return named("networking.k8s.io/v1", "NetworkPolicy", "it", spec={"podSelector": {}} | spec)


def budget(**spec):
    return named("policy/v1", "PodDisruptionBudget", "it", spec={"selector": {}} | spec)


EXTERNAL = service("it", type="ExternalName", externalName="db.example.com")
SURGE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}}
CHANGES = {
    "node-port-to-plain": (service("it", type="NodePort"), service("it")),
    "balancer-to-plain": (service("it", type="LoadBalancer", externalTrafficPolicy="Local"), service("it")),
    "balancer-to-node-port": (service("it", type="LoadBalancer"), service("it", type="NodePort")),
    "plain-to-balancer": (service("it"), service("it", type="LoadBalancer")),
    "plain-to-external": (service("it"), EXTERNAL),
    "external-to-plain": (EXTERNAL, service("it")),
    "affinity-dropped": (service("it", sessionAffinity="ClientIP"), service("it")),
    "port-renumbered": tuple(service("it", ports=[{"name": "web", "port": n}]) for n in (80, 81)),
    "target-port-dropped": (service("it", ports=[{"port": 80, "targetPort": 8080}]), service("it")),
    "udp-beside-tcp": (
        service("it", ports=[{"name": "t", "port": 53}]),
        service("it", ports=[{"name": "t", "port": 53}, {"name": "u", "port": 53, "protocol": "UDP"}]),
    ),
    "probe-handler": (probe(httpGet={"port": 80}), probe(tcpSocket={"port": 80})),
    "probe-dropped": (probe(httpGet={"port": 80}), idle()),
    "volume-type": (volume(configMap={"name": "a"}), volume(secret={"secretName": "a"})),
    "volume-defaulted": (volume(), volume(configMap={"name": "a"})),
    "value-to-reference": (
        variable(value="1"),
        variable(valueFrom={"fieldRef": {"fieldPath": "spec.nodeName"}}),
    ),
    "reference-to-value": (
        variable(valueFrom={"fieldRef": {"fieldPath": "spec.nodeName"}}),
        variable(value="1"),
    ),
    "default-to-recreate": (idle(), idle(strategy={"type": "Recreate"})),
    "surge-to-recreate": (idle(strategy=SURGE), idle(strategy={"type": "Recreate", "rollingUpdate": None})),
    "recreate-dropped": (idle(strategy={"type": "Recreate"}), idle()),
    "set-on-delete": (
        stateful_set("it", replicas=0),
        stateful_set("it", replicas=0, updateStrategy={"type": "OnDelete"}),
    ),
    "daemon-on-delete": (daemon_set(), daemon_set(updateStrategy={"type": "OnDelete"})),
    "account-dropped": (idle(pod={"serviceAccountName": "a"}), idle()),
    "account-changed": (idle(pod={"serviceAccountName": "a"}), idle(pod={"serviceAccountName": "b"})),
    "old-account-field": (idle(pod={"serviceAccount": "a"}), idle(pod={"serviceAccount": "b"})),
    "limits-emptied": (idle({"resources": {"limits": {"cpu": 1}}}), idle({"resources": {}})),
    "limits-null": (idle({"resources": {"limits": {"cpu": 1}}}), idle({"resources": None})),
    "env-null": (variable(value="1"), idle({"env": None})),
    "env-emptied": (variable(value="1"), idle({"env": []})),
    "value-null": (variable(value="1"), variable(value=None)),
    "probe-null": (probe(httpGet={"port": 80}), idle({"readinessProbe": None})),
    "handler-null": (probe(httpGet={"port": 80}), probe(httpGet=None, tcpSocket={"port": 80})),
    "env-reordered": tuple(idle({"env": [{"name": n} for n in names]}) for names in ("AB", "BA")),
    "egress-added": (network_policy(), network_policy(egress=[{}])),
    "egress-dropped": (network_policy(egress=[{}]), network_policy()),
    "budget-switched": (budget(minAvailable=1), budget(maxUnavailable=1)),
    "key-dropped": (secret("it", {"a": "1", "b": "2"}), secret("it", {"a": "1"})),
    "key-null": (config_map("it", {"a": "1"}), config_map("it", {"a": None})),
    "data-null": (config_map("it"), named("v1", "ConfigMap", "it", data=None)),
    "data-to-binary": (config_map("it"), named("v1", "ConfigMap", "it", binaryData={"key": "AA=="})),
}


def renamed(body, name):
    return body | {"metadata": body["metadata"] | {"name": name}}


def comparable(value):
    if isinstance(value, dict):
        return {key: "allocated" if key in ALLOCATED else comparable(item) for key, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list) else value


def content(body):
    return comparable({key: value for key, value in body.items() if key not in ("metadata", "status")})


def made_afresh(project, body):
    path = project.cluster.path(body["kind"], None, project.namespace)
    reply = project.cluster.request("POST", path, json=renamed(body, "afresh"), params={"dryRun": "All"})
    assert reply.is_success, reply.text
    return reply.json()


def test_a_changed_object_equals_a_new_one(project):
    for side in (0, 1):
        applied(project, *(renamed(pair[side], name) for name, pair in CHANGES.items()))
    live = {name: content(project.get(new["kind"], name)) for name, (_, new) in CHANGES.items()}
    fresh = {name: content(made_afresh(project, new)) for name, (_, new) in CHANGES.items()}
    for name in CHANGES:
        assert live[name] == fresh[name], name
    project.assert_settled()


def test_repeated_list_items_mean_what_they_mean_to_the_kubelet(project):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}, {"name": "A", "value": "3"}]
    ports = [{"containerPort": 80}, {"containerPort": 80, "protocol": "TCP"}]
    pod = {"imagePullSecrets": [{"name": "registry"}, {"name": "registry"}]}
    applied(project, idle({"env": env, "ports": ports}, pod))
    live = container_of(project.get("Deployment", "it"))
    assert {each["name"]: each["value"] for each in live["env"]} == {"A": "3", "B": "2"}
    assert live["ports"] == [{"containerPort": 80, "protocol": "TCP"}]
    assert any("env[name=A] is set twice" in each for each in notices(project))
    project.assert_settled()

    env[1]["value"] = "$(A)"  # Dropping either A would change B, or A.
    ports = [{"containerPort": 80, "name": "web"}, {"containerPort": 80, "name": "metrics"}]
    applied(project, idle({"env": env, "ports": ports}))
    live = container_of(project.get("Deployment", "it"))
    assert live["env"] == env and [each["name"] for each in live["ports"]] == ["web", "metrics"]
    project.assert_settled()


def test_an_object_that_kubectl_made_with_a_repeated_variable_is_taken_over(project):
    body = idle({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "3"}]})
    project.cluster.create(placed(body, project.namespace))
    applied(project, body)
    assert container_of(project.get("Deployment", "it"))["env"] == [{"name": "A", "value": "3"}]
    project.assert_settled()


def test_a_key_added_to_a_secret_by_hand_outlives_one_that_git_drops(project):
    applied(project, secret("login", {"user": "shop", "old": "retired"}))
    project.cluster.patch("Secret", "login", project.namespace, {"stringData": {"extra": "by hand"}})
    applied(project, secret("login", {"user": "shop"}))
    data = project.get("Secret", "login")["data"]
    assert {key: base64.b64decode(value) for key, value in data.items()} == {
        "user": b"shop",
        "extra": b"by hand",
    }
