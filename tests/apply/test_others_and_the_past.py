"""Neither an object's past nor another manager's fields stop a commit, and a controller's additions stay."""

import pytest

from tests.apply.helpers import applied, changed_fields, container_of, named, placed, refused, role
from tests.support.manifests import claim, config_map, deployment, job, service
from tests.support.waiting import eventually

CLAIM = "PersistentVolumeClaim"
TWIN_PORTS = [{"containerPort": 80, "name": "web"}, {"containerPort": 80, "name": "metrics"}]


def idle(tag="1", container=None, **pod):
    return deployment("web", tag, container, pod, replicas=0)


def pod_of(project):
    return project.get("Deployment", "web")["spec"]["template"]["spec"]


def patch_pod(project, manager="some-operator", **fields):
    project.cluster.patch(
        "Deployment", "web", project.namespace, {"spec": {"template": {"spec": fields}}}, manager
    )


@pytest.fixture
def grown_claim(project):
    """Git says 1Gi, and a resizer has made it 5Gi."""
    name = project.namespace
    project.cluster.create(
        named("storage.k8s.io/v1", "StorageClass", name, provisioner="x", allowVolumeExpansion=True)
    )
    body = claim("data", storageClassName=name)
    applied(project, body, idle())
    eventually(lambda: project.get(CLAIM, "data")["status"]["phase"] == "Bound")
    project.cluster.patch(
        CLAIM, "data", name, {"spec": {"resources": {"requests": {"storage": "5Gi"}}}}, "resizer"
    )
    return body


def assert_size_is_drift(project):
    [drift] = project.record().status.pending
    assert drift.drift and "cannot be put back" in drift.note
    assert [(each.old, each.new) for each in drift.fields] == [("5Gi", "1Gi")]


def test_a_claim_that_was_grown_does_not_stop_a_new_image(project, grown_claim):
    project.commit(grown_claim, idle("2"))
    assert {each.object.name for each in project.diff().changes} == {"data", "web"}
    assert project.sync(wait=False).sync == "OutOfSync"
    assert pod_of(project)["containers"][0]["image"].endswith(":2")
    assert_size_is_drift(project)
    applied(project, claim("data", "5Gi", storageClassName=project.namespace), idle("2"))
    project.assert_settled()


def test_a_claim_that_was_grown_takes_the_rest_of_a_commit(project, grown_claim):
    for note in "12":
        project.commit(
            claim("data", annotations={"note": note}, storageClassName=project.namespace), idle(note)
        )
        for _ in range(2):
            assert project.sync(wait=False).sync == "OutOfSync"
            assert project.get(CLAIM, "data")["metadata"]["annotations"]["note"] == note
            assert_size_is_drift(project)


def test_an_object_that_was_frozen_or_remade_does_not_stop_a_commit(project):
    applied(project, config_map("frozen"), service("headless"), idle())
    frozen = {"immutable": True, "data": {"key": "theirs"}}
    project.cluster.patch("ConfigMap", "frozen", project.namespace, frozen, "some-operator")
    labels = project.get("Service", "headless")["metadata"]["labels"]
    project.cluster.delete("Service", "headless", project.namespace)
    remade = placed(service("headless", clusterIP="None"), project.namespace)
    project.cluster.create(remade | {"metadata": remade["metadata"] | {"labels": labels}})

    project.commit(config_map("frozen"), service("headless"), idle("2"))
    assert project.sync(wait=False).sync == "OutOfSync"
    assert pod_of(project)["containers"][0]["image"].endswith(":2")
    assert {each.object.name for each in project.record().status.pending} == {"frozen", "headless"}
    assert "cannot change" in refused(
        project, config_map("frozen", {"key": "new"}), service("headless"), idle("3")
    )


def test_one_port_under_two_names_is_deployed_repaired_and_dropped(project):
    def names():
        return [each["name"] for each in pod_of(project)["containers"][0]["ports"]]

    once = job("once", container={"ports": TWIN_PORTS})
    for tag in "12":
        applied(project, idle(tag, {"ports": TWIN_PORTS}), once)
        assert names() == ["web", "metrics"]
        assert project.get("Deployment", "web")["metadata"]["generation"] == int(tag)
        project.assert_settled()
    assert len(container_of(project.get("Job", "once"))["ports"]) == 2

    [main] = pod_of(project)["containers"]
    patch_pod(project, containers=[main | {"ports": [TWIN_PORTS[0], TWIN_PORTS[1] | {"name": "other"}]}])
    project.sync(wait=False)
    assert names() == ["web", "metrics"]

    assert "imagePullPolicy" in refused(
        project, idle("2", {"ports": TWIN_PORTS, "imagePullPolicy": "Often"}), once
    )
    assert "imagee" in refused(project, idle("2", {"ports": TWIN_PORTS, "imagee": "x"}), once)
    applied(project, idle("2", {"ports": TWIN_PORTS[1:]}), once)
    assert names() == ["metrics"]
    project.assert_settled()


def test_a_controllers_field_goes_only_where_it_clashes_with_gits(project):
    applied(project, idle(container={"readinessProbe": {"httpGet": {"port": 80}}}))
    [main] = pod_of(project)["containers"]
    main["readinessProbe"] |= {"timeoutSeconds": 7, "httpGet": {"port": 80, "scheme": "HTTPS"}}
    patch_pod(project, containers=[main])
    applied(project, idle(container={"readinessProbe": {"tcpSocket": {"port": 80}}}))
    probe = pod_of(project)["containers"][0]["readinessProbe"]
    assert "httpGet" not in probe and probe["timeoutSeconds"] == 7
    project.assert_settled()


def test_a_controllers_addition_to_an_atomic_field_stays_while_git_changes_the_rest(project):
    def objects(*keys):
        pulls = [{"name": key} for key in keys]
        account = named("v1", "ServiceAccount", "it", imagePullSecrets=pulls)
        return service("it", selector=dict.fromkeys(keys, "1")), account

    def live():
        pulls = project.get("ServiceAccount", "it")["imagePullSecrets"]
        return set(project.get("Service", "it")["spec"]["selector"]), {each["name"] for each in pulls}

    def add(key, manager):
        pulls = [*project.get("ServiceAccount", "it")["imagePullSecrets"], {"name": key}]
        project.cluster.patch("ServiceAccount", "it", project.namespace, {"imagePullSecrets": pulls}, manager)
        project.cluster.patch("Service", "it", project.namespace, {"spec": {"selector": {key: "1"}}}, manager)

    applied(project, *objects("a", "b"))
    add("theirs", "some-operator")
    assert project.diff().changes == ()
    applied(project, *objects("a", "c"))
    assert live() == ({"a", "c", "theirs"},) * 2
    assert project.record().status.drift == ()
    project.assert_settled()

    add("mine", "kubectl-edit")
    project.sync(wait=False)
    assert live() == ({"a", "c", "theirs"},) * 2
    applied(project, *objects("d"))
    assert live() == ({"d", "theirs"},) * 2


def test_an_item_that_a_controller_changed_is_not_taken_for_an_addition(project):
    applied(project, role("it", ("", "pods", "get")), idle(container={"args": ["--level", "1"]}))
    project.cluster.patch(
        "Role", "it", project.namespace, role("it", ("", "secrets", "get")), "some-operator"
    )
    [main] = pod_of(project)["containers"]
    patch_pod(project, containers=[main | {"args": ["--level", "5"]}])
    applied(project, role("it", ("", "services", "get")), idle(container={"args": ["--level", "2"]}))
    assert [each["resources"] for each in project.get("Role", "it")["rules"]] == [["services"]]
    assert pod_of(project)["containers"][0]["args"] == ["--level", "2"]


def test_an_addition_stays_when_kubectls_object_is_adopted(project):
    stated = service("it", selector={"app": "web"})
    project.repo.commit({"app/objects.yaml": [stated]})
    project.cluster.kubectl("-n", project.namespace, "apply", "-f", project.repo.path / "app/objects.yaml")
    project.cluster.patch(
        "Service", "it", project.namespace, {"spec": {"selector": {"canary": "1"}}}, "rollouts"
    )
    assert changed_fields(project.diff()) == {}
    applied(project, stated)
    assert project.get("Service", "it")["spec"]["selector"] == {"app": "web", "canary": "1"}


def test_an_addition_that_gitsync_carries_is_still_masked(project):
    applied(project, idle(container={"args": ["a"]}))
    [main] = pod_of(project)["containers"]
    patch_pod(project, containers=[main | {"args": ["a", "typed-in-the-cluster"]}])
    applied(project, idle(container={"args": ["b"]}))
    assert pod_of(project)["containers"][0]["args"] == ["b", "typed-in-the-cluster"]
    project.commit(idle(container={"args": ["b", "c"]}))
    done = project.command("diff")
    assert "args" in done.out and "typed-in-the-cluster" not in done.out + done.err


def test_a_container_that_git_drops_goes_with_what_a_controller_set_in_it(project):
    helper = {"name": "helper", "image": "example.com/helper:1"}
    [main] = idle(container={"ports": TWIN_PORTS})["spec"]["template"]["spec"]["containers"]
    applied(project, idle(containers=[main, helper]))
    patch_pod(project, containers=[main, helper | {"workingDir": "/theirs"}])
    applied(project, idle())
    assert [each["name"] for each in pod_of(project)["containers"]] == ["main"]
    project.assert_settled()
