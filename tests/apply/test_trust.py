"""A repository can do what its app's credentials can, and no more."""

import asyncio

import pytest

from tests.apply.helpers import applied, binding, changed_fields, named, placed, refused, role
from tests.cli.calling import until_allowed
from tests.support.cli import gitsync
from tests.support.manifests import config_map, deployment, namespace_object, secret, service
from tests.support.waiting import eventually

ALL = "get list watch create update patch delete"


def grant(project, account, *rules):
    """Returns the account's kubeconfig, once the first rule holds."""
    cluster, namespace = project.cluster, project.namespace
    for body in (role(account, *rules), binding(account, account, account, namespace)):
        cluster.apply(placed(body, namespace))
    asked = {"namespace": namespace, "verb": "create", "resource": rules[0][1].split()[0]}
    spec = {"user": f"system:serviceaccount:{namespace}:{account}", "resourceAttributes": asked}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "metadata": {},
        "spec": spec,
    }
    eventually(lambda: cluster.create(review)["status"]["allowed"])
    return cluster.kubeconfig_for(namespace, account)


def test_an_app_writes_and_prunes_as_its_service_account(project):
    user = f"system:serviceaccount:{project.namespace}:deployer"
    grant(project, "deployer", ("", "configmaps", ALL), ("apps", "deployments", ALL))
    project.configure(serviceAccount="deployer")
    mark = project.cluster.mark()
    project.synced(config_map("kept"), config_map("dropped"))
    project.synced(config_map("kept", {"new": "1"}))
    writes = project.cluster.writes_since(mark)
    assert {(each.user, each.verb) for each in writes} == {(user, "patch"), (user, "delete")}

    project.cluster.create(placed(secret("private", {"pin": "1"}), project.namespace))
    message = refused(
        project,
        config_map("kept"),
        service("web"),
        secret("private", {"pin": "2"}),
        config_map("far", namespace="default"),
    )
    assert message.count(f"not allowed: {user}") == 3

    # Whether its pods restart would tell when a Secret changes that it may not read.
    mark = project.cluster.mark()
    reader = deployment(
        "web",
        container={"envFrom": [{"secretRef": {"name": "private"}}]},
        annotations={"gitsync.dev/reload": "true"},
    )
    project.commit(config_map("kept"), reader)
    project.sync(wait=False)
    reads = [
        each
        for each in project.cluster.requests_since(mark)
        if each.resource == "secrets" and each.name != "gitsync-key"
    ]
    assert {(each.user, each.code) for each in reads} == {(user, 403)}


def test_an_app_for_a_directory_stays_in_its_namespace(project):
    cluster, red, blue = project.cluster, project.cluster.new_namespace(), project.cluster.new_namespace()
    teams = {"name": "{dir}", "path": "teams/*", "namespace": "{dir}"}
    project.configure(teams)
    waits = {"config.kubernetes.io/depends-on": f"/namespaces/{blue}/Secret/theirs"}
    restarts = {"gitsync.dev/restart-on": f"Secret/{blue}/theirs"}
    outside = [config_map("far", namespace=blue), namespace_object(f"{red}-more")]
    project.repo.commit(
        {
            f"teams/{red}/it.yaml": [
                *outside,
                config_map("waits", annotations=waits),
                deployment("restarts", annotations=restarts),
            ]
        }
    )

    message = refused(project, app=red)
    assert message.count("allowedNamespaces") == 3 and message.count("allowClusterScoped") == 1

    project.repo.commit(
        {
            f"teams/{red}/it.yaml": [config_map("near"), *outside],
            f"teams/{project.namespace}/it.yaml": config_map("inside"),
        }
    )
    project.configure(teams | {"allowedNamespaces": [blue], "allowClusterScoped": True})
    assert [(each.app, each.outcome) for each in asyncio.run(project.sync_all())] == [(red, "healthy")]
    assert cluster.get("ConfigMap", "near", red) and cluster.get("ConfigMap", "far", blue)
    assert not project.get("ConfigMap", "inside")


def test_a_repository_cannot_render_state_or_pose_as_another_app(project):
    labelled = config_map("innocent", namespace="default")
    labelled["metadata"]["labels"] = {"gitsync.dev/record": "app"}
    state = [
        config_map("gitsync-app-other"),
        config_map("gitsync-requests-app"),
        config_map("gitsync-inventory-app-0", annotations={"helm.sh/hook": "pre-install"}),
        secret("gitsync-key", {"key": "chosen"}),
        named("coordination.k8s.io/v1", "Lease", "gitsync-seat-0"),
        labelled,
    ]
    assert refused(project, *state, adopt=True).count("gitsync's own state") == len(state)

    posing = config_map("gitsync-config")
    posing["metadata"]["labels"] = {"gitsync.dev/app": "other"}
    applied(project, posing)
    assert project.get("ConfigMap", "gitsync-config")["metadata"]["labels"]["gitsync.dev/app"] == "app"


def test_a_tenant_who_cannot_read_the_key_syncs_by_dry_runs(project):
    project.synced(secret("login", {"password": "first"}))
    rules = ("", "configmaps", ALL), ("coordination.k8s.io", "leases", ALL)
    own_secret = role("own-secret", ("", "secrets", "get patch"), ("", "secrets", "list watch"))
    own_secret["rules"][0]["resourceNames"] = ["login"]
    for body in (own_secret, binding("own-secret", "own-secret", "tenant", project.namespace)):
        project.cluster.apply(placed(body, project.namespace))
    project.kubeconfig = grant(project, "tenant", *rules)

    mark = project.cluster.mark()
    project.assert_settled()
    assert {each.code for each in project.cluster.requests_since(mark) if each.name == "gitsync-key"} == {403}
    project.commit(secret("login", {"password": "second"}))
    assert changed_fields(project.diff()) == {("login", "data.password"): ("*** (before)", "*** (after)")}
    assert project.sync().written == {"update": 1}
    project.assert_settled()

    project.configure(interval="1s", drift="report")
    with project.daemon():
        for password, stored in (("third", "dGhpcmQ="), ("fourth", "Zm91cnRo")):
            revision = project.commit(secret("login", {"password": password}))
            eventually(lambda revision=revision: project.record().status.applied_revision == revision)
            assert project.get("Secret", "login")["data"] == {"password": stored}


@pytest.mark.parametrize("how", ["daemon", "daemon with its state elsewhere", "sync", "as another cluster"])
def test_a_confined_app_never_gets_the_namespace_of_the_daemons_pod(project, tmp_path, how):
    cluster, namespace = project.cluster, project.namespace
    cluster.create(config_map("gitsync-config", {"by": "admin"}, namespace=namespace))
    (tmp_path / "namespace").write_text(namespace)
    project.kubeconfig = cluster.kubeconfig_for(namespace, "gitsync")
    account = f"--serviceaccount={namespace}:gitsync"
    cluster.kubectl("create", "clusterrolebinding", namespace, "--clusterrole=admin", account)
    until_allowed(cluster, f"system:serviceaccount:{namespace}:gitsync", "create", "configmaps", namespace)
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "GITSYNC_SERVICE_ACCOUNT_DIR": tmp_path}
    teams = {"name": "{dir}", "path": "teams/*"}
    if how == "as another cluster":
        teams["cluster"] = {"kubeconfig": str(project.kubeconfig)}
    state = (
        {"stateNamespace": cluster.new_namespace()}
        if how in ("sync", "daemon with its state elsewhere")
        else {}
    )
    project.configure(teams, namespace=None, settings=state)
    project.commit(config_map("gitsync-config", {"by": "team"}), app="teams/red")

    if how == "sync":
        assert gitsync("sync", "-c", project.config, env=pod | {"KUBECONFIG": project.kubeconfig}).code != 0
    else:
        with project.daemon(pod) as daemon:
            daemon.expect('"outcome":"failed"')
    assert project.get("ConfigMap", "gitsync-config")["data"] == {"by": "admin"}
