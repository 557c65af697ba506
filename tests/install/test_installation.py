import subprocess
from pathlib import Path

import pytest
import yaml

from gitsync.config.load import parse_settings
from gitsync.install.installation import Installation
from gitsync.model.errors import UsageError
from gitsync.model.objects import ObjectId
from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import tenant_of
from tests.support.waiting import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"
REPO = "https://git.example.com/acme/deploy.git"
RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
STATE_RIGHTS = [
    *((verb, "configmaps") for verb in ("watch", "create", "update", "patch", "delete")),
    *((verb, "leases") for verb in ("watch", "create", "update", "patch", "delete")),
    ("get", "secrets/gitsync-key"),
    ("create", "events"),
]


def objects(**choices):
    return Installation(**{"repo": REPO, "image": "gitsync"} | choices).objects()


def text(bodies):
    return "---\n".join(map(dump_yaml, bodies))


def settings_in(bodies):
    (data,) = (body["data"] for body in bodies if body["kind"] == "ConfigMap")
    return parse_settings(data["gitsync.yaml"].encode(), Path("gitsync.yaml"))


def can(cluster, home, verb, resource, namespace):
    plural, _, name = resource.partition("/")
    group = {"leases": "coordination.k8s.io", "deployments": "apps"}.get(plural, "")
    attributes = {"verb": verb, "group": group, "resource": plural, "name": name, "namespace": namespace}
    review = {"spec": {"user": f"system:serviceaccount:{home}:gitsync", "resourceAttributes": attributes}}
    reply = cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", json=review)
    return reply.json()["status"]["allowed"]


def wait_for_two_pods(cluster, namespace):
    eventually(lambda: cluster.get("Deployment", "gitsync", namespace)["status"].get("readyReplicas") == 2)


@pytest.fixture
def as_tenant(cluster, namespace):
    """kubectl for someone who holds only the built-in admin role, in a namespace at the restricted level."""
    cluster.patch("Namespace", namespace, None, RESTRICTED)
    kubeconfig = tenant_of(cluster, namespace)
    return lambda *args, stdin=None: cluster.kubectl(f"--kubeconfig={kubeconfig}", *args, stdin=stdin)


@pytest.mark.parametrize("overlay", ["cluster-wide", "namespace-only"])
def test_the_command_and_the_overlay_give_the_same_objects(overlay):
    built = subprocess.run(
        ["kustomize", "build", DEPLOY / "overlays" / overlay], capture_output=True, check=True
    )
    printed = objects(path="shop", namespace_only=overlay == "namespace-only")
    for body in printed:  # Kustomize spells out the namespace that a subject has by default.
        for subject in body.get("subjects", ()) if overlay == "cluster-wide" else ():
            subject.setdefault("namespace", "gitsync")
    assert sorted(yaml.safe_load_all(built.stdout), key=ObjectId.of) == sorted(printed, key=ObjectId.of), (
        "run: python scripts/write_deploy.py"
    )


def test_a_tenant_can_install_it_and_it_gets_no_further_than_their_namespace(cluster, namespace, as_tenant):
    as_tenant("apply", "--warnings-as-errors", "-k", DEPLOY / "overlays" / "namespace-only")
    wait_for_two_pods(cluster, namespace)
    wanted = [*STATE_RIGHTS, ("patch", "deployments"), ("watch", "pods"), ("impersonate", "serviceaccounts")]
    assert all(can(cluster, namespace, *right, namespace) for right in wanted)
    assert not any(can(cluster, namespace, *right, other) for right in wanted for other in ("default", ""))


def test_with_a_given_account_it_prints_no_rbac(cluster, namespace, as_tenant):
    bodies = objects(service_account="default")
    assert [body["kind"] for body in bodies] == ["ConfigMap", "Service", "Deployment"]
    as_tenant("apply", "--warnings-as-errors", "-f", "-", stdin=text(bodies))
    wait_for_two_pods(cluster, namespace)


def test_cluster_wide_applies_in_one_go_under_the_restricted_level(cluster):
    # Another test may have just deleted the namespace, and nothing can be made in it until it has gone.
    eventually(lambda: "Terminating" not in str(cluster.get("Namespace", "gitsync")), 60)
    cluster.kubectl("apply", "--warnings-as-errors", "-f", "-", stdin=text(objects()))
    try:
        wait_for_two_pods(cluster, "gitsync")
        assert all(can(cluster, "gitsync", *right, "gitsync") for right in STATE_RIGHTS)
        assert can(cluster, "gitsync", "create", "namespaces", "")
        assert can(cluster, "gitsync", "patch", "deployments", "default")
        # The level is really enforced here: the same pod without its restrictions is refused.
        pod = {"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        pod["spec"]["serviceAccountName"] = "gitsync"
        assert "PodSecurity" in cluster.request("POST", cluster.path("Pod", None, "gitsync"), json=pod).text
    finally:
        cluster.kubectl("delete", "--wait=false", "-f", "-", stdin=text(objects()[1:]))


def test_a_second_installation_shares_no_object_with_the_first():
    assert not set(map(ObjectId.of, objects())) & set(map(ObjectId.of, objects(namespace="other")))


@pytest.mark.parametrize(
    ("choices", "name"),
    [
        ({}, "deploy"),
        ({"path": "./Shop_EU/"}, "shop-eu"),
        ({"path": "teams/*"}, "{dir}"),
        ({"name": "no"}, "no"),
    ],
)
def test_the_configuration_loads(choices, name):
    settings = settings_in(objects(ref="1.10", app_namespace="shop", **choices))
    (app,) = settings.apps
    assert (settings.listen, app.name, app.ref, app.create_namespace) == ("0.0.0.0:9292", name, "1.10", True)


def test_the_commented_settings_load_once_uncommented():
    lines = Installation(REPO, "gitsync").configuration().splitlines()
    uncommented = "\n".join(line.removeprefix("# ") for line in lines if "create the Secret" not in line)
    settings = parse_settings(uncommented.encode(), Path("gitsync.yaml"))
    assert settings.webhook and settings.notifications and settings.apps[0].auth


@pytest.mark.parametrize(
    ("choices", "option"),
    [
        ({"repo": "./here"}, "--repo"),
        ({"repo": "ftp://h/r"}, "--repo"),
        ({"repo": "https://me:CANARY@h/r"}, "--repo"),
        ({"repo": f"https://{'CANARY' * 5}@h/r"}, "--repo"),
        ({"image": ""}, "--image"),
        ({"path": "../x"}, "--path"),
        ({"name": "Shop"}, "--name"),
        ({"namespace": "A"}, "--namespace"),
        ({"app_namespace": "A"}, "--app-namespace"),
        ({"service_account": "a/b"}, "--service-account"),
    ],
)
def test_a_bad_choice_names_its_option(choices, option):
    with pytest.raises(UsageError, match=f"^{option}: ") as caught:
        objects(**choices)
    assert "CANARY" not in str(caught.value)
