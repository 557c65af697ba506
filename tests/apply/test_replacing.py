"""Objects that are taken over, and those that only a new object can change."""

from gitsync.model.yamltext import dump_yaml
from tests.apply.helpers import RECREATE, applied, binding, container_of, named, refused, role, stateful_set
from tests.support.manifests import claim, config_map, deployment, secret, service


def reselected(body, **labels):
    body["spec"]["selector"]["matchLabels"] |= labels
    body["spec"]["template"]["metadata"]["labels"] |= labels
    return body


def test_what_kubectl_applied_is_taken_over_and_a_dropped_field_goes(project):
    def objects(way, *names):
        env = [{"name": name, "value": "1"} for name in names]
        return [
            deployment(way, container={"env": env}),
            config_map(way, dict.fromkeys(names, "1")),
            secret(way, dict.fromkeys(names, "1")),
        ]

    for way, flags in (("client", []), ("server", ["--server-side"])):
        text = "---\n".join(map(dump_yaml, objects(way, "A", "B")))
        project.cluster.kubectl("apply", "-n", project.namespace, "-f", "-", *flags, stdin=text)
    project.synced(*objects("client", "A", "B"), *objects("server", "A", "B"))
    assert len(project.cluster.list("ReplicaSet", project.namespace)) == 2
    assert "annotations" not in project.get("Secret", "client")["metadata"]
    project.assert_settled()

    applied(project, *objects("client", "A"), *objects("server", "A"))
    for way in ("client", "server"):
        assert container_of(project.get("Deployment", way))["env"] == [{"name": "A", "value": "1"}]
        assert list(project.get("ConfigMap", way)["data"]) == ["A"]
        assert list(project.get("Secret", way)["data"]) == ["A"]


def test_an_immutable_field_is_named_with_both_values_and_replaced_on_request(project):
    namespace = project.namespace
    frozen = {"immutable": True}
    changes = {
        "spec.selector.matchLabels.team is unset and Git has red": (
            deployment("web"),
            reselected(deployment("web"), team="red"),
        ),
        "storage is 1Gi and Git has 2Gi": (stateful_set("db"), stateful_set("db", "2Gi")),
        "roleRef.name is a and Git has b": tuple(
            binding("read", name, "default", namespace) for name in "ab"
        ),
        "type is Opaque and Git has example.com/token": (
            secret("token", {"a": "1"}),
            secret("token", {"a": "1"}) | {"type": "example.com/token"},
        ),
        "type is example.com/token and Git has": (
            secret("typed", {"a": "1"}) | {"type": "example.com/token"},
            secret("typed", {"a": "1"}),
        ),
        "data.key is 1 and Git has 2": tuple(config_map("frozen", {"key": n}) | frozen for n in "12"),
        "and Git has None": (service("to-headless"), service("to-headless", clusterIP="None")),
        "spec.clusterIP is None and Git has": (
            service("from-headless", clusterIP="None"),
            service("from-headless"),
        ),
        "exposed: spec.clusterIP": (
            service("exposed", clusterIP="None"),
            service("exposed", type="LoadBalancer"),
        ),
        "value is 1 and Git has 2": tuple(
            named("scheduling.k8s.io/v1", "PriorityClass", namespace, value=n) for n in (1, 2)
        ),
    }
    roles = [role("a"), role("b")]
    before, after = zip(*changes.values(), strict=True)
    project.synced(*roles, *before)
    uids = [project.uid(each["kind"], each["metadata"]["name"]) for each in before]
    database = project.uid("Pod", "db-0")

    message = refused(project, *roles, *after)
    assert [words for words in changes if words not in message] == [], message
    assert message.count("or set recreate: true") == len(changes)

    project.configure(recreate=True)
    assert [each.action for each in project.diff().changes] == ["recreate"] * len(changes)
    result = project.sync()
    assert result.outcome == "healthy", result.message
    assert {project.uid(each["kind"], each["metadata"]["name"]) for each in after}.isdisjoint([*uids, None])
    assert project.uid("Pod", "db-0") == database
    assert project.get("Service", "from-headless")["spec"]["clusterIP"] != "None"
    project.assert_settled()


def test_recreate_deletes_nothing_for_a_mistake_or_a_claim(project):
    project.configure(recreate=True)
    kept = {"gitsync.dev/prune": "never"}
    before = [
        deployment("typo"),
        deployment("invalid"),
        deployment("kept", annotations=kept),
        claim("shrinks", "2Gi"),
        claim("moves"),
    ]
    project.synced(*before)
    mistyped = deployment("typo", selector={"matchLabels": {"app": "tpyo"}})
    invalid = reselected(deployment("invalid", container={"imagePullPolicy": "Sometimes"}), team="red")
    moves = {"accessModes": ["ReadWriteMany"]}

    message = refused(
        project,
        mistyped,
        invalid,
        reselected(deployment("kept", annotations=kept), team="red"),
        claim("shrinks", "1Gi"),
        claim("moves", **moves),
    )

    assert "does not match spec.selector" in message and "Sometimes" in message
    assert "It is kept by gitsync.dev/prune" in message
    assert "storage cannot shrink" in message
    assert message.count("to delete it with its data") == 1

    old = project.uid("PersistentVolumeClaim", "moves")
    project.synced(*before[:-1], claim("moves", annotations=RECREATE, **moves))
    assert project.uid("PersistentVolumeClaim", "moves") != old
