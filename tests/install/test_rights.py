"""The rights that an installation grants, and those that the manual suggests, are enough."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import until_allowed
from tests.support.cli import gitsync, running
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "install.md"
POD = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}}
READ_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}


def manifest(api_version, kind, name="web", **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def pod_environment(cluster, namespace, folder):
    """What a pod has: no kubeconfig, only its ServiceAccount's files."""
    kubeconfig = yaml.safe_load(cluster.kubeconfig_for(namespace, "gitsync").read_text())
    (folder / "token").write_text(kubeconfig["users"][0]["user"]["token"])
    (folder / "namespace").write_text(namespace)
    shutil.copy(cluster.sandbox.ca_file, folder / "ca.crt")
    server = urlsplit(cluster.sandbox.server)
    return {
        "KUBERNETES_SERVICE_HOST": server.hostname,
        "KUBERNETES_SERVICE_PORT": server.port,
        "GITSYNC_SERVICE_ACCOUNT_DIR": folder,
    }


@pytest.mark.parametrize("options", [["--namespace-only"], []], ids=["namespace-only", "cluster-wide"])
def test_the_daemon_syncs_and_prunes_with_only_the_installed_rights(
    options, cluster, namespace, repo, tmp_path
):
    web = manifest(
        "apps/v1", "Deployment", spec={"selector": {"matchLabels": {"app": "web"}}, "template": POD}
    )
    others = [manifest("rbac.authorization.k8s.io/v1", "Role", rules=[READ_PODS]), manifest("v1", "Secret")]
    first = repo.commit({"shop/web.yaml": web, "shop/others.yaml": others})
    choices = ["--repo", repo.url, "--path", "shop", "--image", "gitsync", "-n", namespace, *options]
    cluster.kubectl("apply", "-f", "-", stdin=gitsync("install", *choices).out)
    until_allowed(cluster, f"system:serviceaccount:{namespace}:gitsync", "list", "pods", namespace)
    text = cluster.get("ConfigMap", "gitsync-config", namespace)["data"]["gitsync.yaml"]
    configuration = tmp_path / "gitsync.yaml"
    configuration.write_text(text.replace("0.0.0.0:9292", "127.0.0.1:0") + "defaults: {interval: 1s}\n")

    def wait_for(revision):
        where = ["--state-namespace", namespace, "--timeout", "30s"]
        assert gitsync("wait", "shop", "--revision", revision, *where, cluster=cluster).code == 0, daemon.err

    with running("run", "-c", configuration, env=pod_environment(cluster, namespace, tmp_path)) as daemon:
        eventually(lambda: cluster.get("Secret", "web", namespace) or daemon.process.poll() is not None)
        wait_for(first)
        wait_for(repo.commit({"shop/others.yaml": None}))
        eventually(lambda: not cluster.get("Secret", "web", namespace))


def test_a_viewer_may_look_and_an_operator_may_ask(cluster, namespace):
    sync = ["sync", "--from", "-", "--name", "shop", "-n", namespace, "--state-namespace", namespace]
    assert gitsync(*sync, stdin=dump_yaml(manifest("v1", "ConfigMap")), cluster=cluster).code == 0
    (roles,) = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=roles)
    person = {"KUBECONFIG": cluster.kubeconfig_for(namespace, "person")}

    def grant(role, verb, name=""):
        subject = f"--serviceaccount={namespace}:person"
        cluster.kubectl("create", "rolebinding", role, f"--role={role}", subject, "-n", namespace)
        user = f"system:serviceaccount:{namespace}:person"
        until_allowed(cluster, user, verb, "configmaps", namespace, name)

    grant("gitsync-viewer", "list")
    assert gitsync("status", "-o", "json", env=person).json["apps"][0]["sync"] == "Synced"
    assert gitsync("suspend", "shop", env=person).code != 0
    grant("gitsync-operator-shop", "patch", "gitsync-requests-shop")
    assert (suspended := gitsync("suspend", "shop", env=person)).code == 0, suspended
    assert gitsync("status", "-o", "json", env=person).json["apps"][0]["sync"] == "Suspended"
