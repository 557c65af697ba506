import base64
import json
import os
import shutil
from urllib.parse import urlsplit

import pytest
import yaml

from gitsync.cluster import credentials, exec_plugin
from gitsync.cluster.errors import ApiError
from gitsync.model.errors import ClusterUnreachable, UsageError
from gitsync.model.redact import redact
from tests.cli.calling import until_allowed


async def user_of(api):
    review = await api.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review.body["status"]["userInfo"]["username"].rpartition(":")[2]


@pytest.fixture
def token_of(cluster, namespace):
    def issue(account):
        return yaml.safe_load(cluster.kubeconfig_for(namespace, account).read_text())["users"][0]["user"][
            "token"
        ]

    return issue


@pytest.fixture
def kubeconfig(sandbox, tmp_path):
    def write(user=None, cluster=None):
        config = yaml.safe_load(sandbox.kubeconfig.read_text())
        if user is not None:
            config["users"][0]["user"] = user
        if cluster is not None:
            config["clusters"][0]["cluster"] = {"server": sandbox.server} | cluster
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return tmp_path / "kubeconfig"

    return write


@pytest.fixture
def with_plugin(kubeconfig, tmp_path):
    def write(script):
        (tmp_path / "plugin").write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        (tmp_path / "plugin").chmod(0o755)
        return kubeconfig({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}})

    return write


def answer(folder, token, expires):
    status = {"token": token, "expirationTimestamp": expires}
    body = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    (folder / "answer").write_text(json.dumps(body))


async def test_a_plugin_runs_again_only_when_its_token_is_refused_or_expires(
    with_plugin, connect, token_of, tmp_path, monkeypatch
):
    monkeypatch.setattr(credentials, "REFRESH_SECONDS", 0)
    path, first = with_plugin("echo >> runs; cat answer"), token_of("first")
    answer(tmp_path, "revoked-token", "2999-01-01T00:00:00Z")
    api = connect(path)
    await api.server()
    answer(tmp_path, first, "2999-01-01T00:00:00Z")
    assert [await user_of(api) for _ in range(3)] == ["first"] * 3
    assert (tmp_path / "runs").read_text() == "\n\n"
    assert redact(first) == "***"

    answer(tmp_path, first, "2001-01-01T00:00:00Z")
    api = connect(path)
    assert await user_of(api) == "first"
    answer(tmp_path, token_of("second"), "2999-01-01T00:00:00Z")
    assert await user_of(api) == "second"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'session expired' >&2; exit 1", "failed: .*session expired"),
        ("echo nonsense", "failed: .*decode"),
    ],
)
async def test_a_failing_plugin_is_quoted(with_plugin, connect, script, cause):
    with pytest.raises(ClusterUnreachable, match=f"credential plugin of context .* {cause}"):
        await connect(with_plugin(script)).server()


async def test_a_silent_plugin_is_given_up(with_plugin, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "PLUGIN_SECONDS", 0.5)
    os.mkfifo(tmp_path / "answer")
    # Closing it ends `cat`. Opening it only to write would hang if the plugin was killed before `cat` began.
    with (
        (tmp_path / "answer").open("r+b", buffering=0),
        pytest.raises(ClusterUnreachable, match="gave no answer"),
    ):
        await connect(with_plugin("cat answer")).server()


async def test_a_pod_follows_its_rotated_token(cluster, connect, token_of, tmp_path, monkeypatch):
    shutil.copy(cluster.sandbox.ca_file, tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text("team\n")
    (tmp_path / "token").write_text(token_of("first"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(cluster.sandbox.server).port))
    monkeypatch.setenv("GITSYNC_SERVICE_ACCOUNT_DIR", str(tmp_path))
    api = connect()
    assert (await user_of(api), await api.default_namespace()) == ("first", "team")

    (tmp_path / "token").write_text("expired-token")
    api = connect()
    await api.server()
    (tmp_path / "token").write_text(token_of("second"))
    assert await user_of(api) == "second"


async def test_a_wrong_token_or_certificate_is_explained(kubeconfig, connect):
    with pytest.raises(ClusterUnreachable, match="refused our credentials"):
        await connect(kubeconfig({"token": "wrong-token"})).send("GET", "/api", attempts=2)
    with pytest.raises(ClusterUnreachable, match="certificate is not trusted"):
        await connect(kubeconfig(cluster={})).send("GET", "/api", attempts=1)


async def test_kubeconfigs_are_read_as_kubectl_reads_them(
    sandbox, kubeconfig, connect, tmp_path, monkeypatch
):
    shutil.copy(sandbox.ca_file, tmp_path / "ca.crt")
    (tmp_path / "token").write_text(sandbox.token + "\n")
    inline = base64.b64encode(sandbox.ca_file.read_bytes()).decode()
    for settings in (
        {"certificate-authority": "ca.crt"},
        {"certificate-authority-data": inline},
        {"insecure-skip-tls-verify": True},
        {"certificate-authority": "ca.crt", "server": sandbox.server + "/"},
    ):
        assert await connect(kubeconfig({"tokenFile": "token"}, settings)).get("/api"), settings

    context = {"cluster": "gitsync-sandbox", "user": "gitsync-sandbox", "namespace": "mine"}
    mine = {"current-context": "mine", "contexts": [{"name": "mine", "context": context}]}
    (tmp_path / "mine").write_text(yaml.safe_dump(mine))
    (tmp_path / "empty").touch()
    files = [tmp_path / "missing", tmp_path / "empty", tmp_path / "mine", sandbox.kubeconfig]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert await connect().default_namespace() == "mine"
    assert await connect().get("/api")
    assert await connect(context="gitsync-sandbox").default_namespace() == "default"
    with pytest.raises(UsageError, match=r"no context 'other'.* mine, gitsync-sandbox"):
        await connect(context="other").server()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "there is no kubeconfig at"),
        ("apiVersion: v1\nkind: Config\nclusters: null\ncontexts: null\nusers: null\n", "chooses no context"),
        ("", "there is no kubeconfig at"),
        ("users: [token: private-value\n", "cannot read the cluster's credentials"),
    ],
)
async def test_an_unusable_kubeconfig_is_explained(connect, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError, match=cause) as refusal:
        await connect(tmp_path / "config").server()
    assert "private-value" not in str(refusal.value)


async def test_an_apps_account_gives_no_more_than_the_impersonated_user_may_take(
    sandbox, cluster, namespace, kubeconfig, connect
):
    api = connect(kubeconfig({"token": sandbox.token, "as": "readonly", "as-groups": [namespace]}))
    assert await user_of(api) == "readonly"
    with pytest.raises(ApiError, match="forbidden"):
        await api.send("POST", f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": "a"}})

    grant = "create role act --verb=impersonate --resource=serviceaccounts --resource-name=deployer"
    cluster.kubectl(*grant.split(), "-n", namespace)
    cluster.kubectl("create", "rolebinding", "act", "--role=act", f"--group={namespace}", "-n", namespace)
    until_allowed(cluster, "readonly", "impersonate", "serviceaccounts", namespace, "deployer", [namespace])
    with pytest.raises(ApiError, match=r"readonly.* cannot impersonate .*:root"):
        await user_of(api.acting_as(f"system:serviceaccount:{namespace}:root"))
    deployer = api.acting_as(f"system:serviceaccount:{namespace}:deployer")
    review = await deployer.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review.body["status"]["userInfo"]["username"] == deployer.user
    assert namespace not in review.body["status"]["userInfo"]["groups"]
