"""Every field of a kubeconfig is honoured or refused. Where it can be, the real kubectl is the judge."""

import asyncio
import base64
import json
import os
from datetime import timedelta

import pytest
import yaml
from yarl import URL

from gitsync.cluster import credentials
from gitsync.cluster.transport import choose_proxy
from gitsync.model.errors import ClusterUnreachable, UsageError
from gitsync.tools.install import ensure_program
from tests.cluster.outside import SERVER_NAME, Issuer, certificate, echo_server, jwt, serving, tunnel

V1 = "client.authentication.k8s.io/v1"
AUTHORITY = certificate("authority")
ALICE = certificate("alice", AUTHORITY)
PLUGIN = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
async def port(tmp_path):
    async with echo_server(tmp_path, AUTHORITY) as listening:
        yield listening


@pytest.fixture
def kubeconfig(tmp_path, port):
    files = {"ca.crt": AUTHORITY[0], "alice.crt": ALICE[0], "alice.key": ALICE[1], "token": "from-file\n"}
    files["plugin"] = f"#!/bin/sh\ncd {tmp_path}\necho $KUBERNETES_EXEC_INFO >> asked\ncat answer\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "plugin").chmod(0o755)
    answer(tmp_path, token="from-plugin")

    def write(user=(), cluster=(), context=(), name="config", **top):
        usual = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.crt"}
        config = {
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "it", "user": "me", **dict(context)}}],
            "clusters": [{"name": "it", "cluster": usual | {"tls-server-name": SERVER_NAME} | dict(cluster)}],
            "users": [{"name": "me", "user": dict(user) or {"token": "inline"}}],
        }
        (tmp_path / name).write_text(yaml.safe_dump(config | top))
        return tmp_path / name

    return write


def answer(folder, **status):
    (folder / "answer").write_text(json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status}))


async def kubectl(*files):
    command = [ensure_program("kubectl"), "get", "--raw", "/who"]
    environment = os.environ | {"KUBECONFIG": os.pathsep.join(map(str, files))}
    process = await asyncio.create_subprocess_exec(*command, env=environment, stdin=-3, stdout=-1)
    output, _ = await process.communicate()
    return json.loads(output) if process.returncode == 0 else None


@pytest.mark.parametrize(
    ("user", "cluster"),
    [
        ({"token": "t", "as": "readonly"}, {}),
        ({"token": "t", "as": "a", "as-uid": "7", "as-groups": ["dev", "ops"]}, {}),
        ({"token": "t", "as": "a", "as-user-extra": {"acme.io/project": ["1", "2"]}}, {}),
        ({"token": "inline", "tokenFile": "token"}, {}),
        ({"username": "me", "password": "open sesame"}, {"disable-compression": True}),
        ({"client-certificate": "alice.crt", "client-key-data": encoded(ALICE[1])}, {}),
        ({"exec": PLUGIN, "as": "readonly"}, {}),
        ({"exec": PLUGIN, "token": "inline"}, {}),
        ({"exec": PLUGIN, "client-certificate": "alice.crt", "client-key": "alice.key"}, {}),
    ],
)
async def test_the_server_sees_whom_it_would_see_with_kubectl(kubeconfig, connect, user, cluster):
    path = kubeconfig(user, cluster)
    assert await connect(path).get("/who") == await kubectl(path)


async def test_the_first_file_with_a_name_gives_the_whole_entry(kubeconfig, connect, monkeypatch):
    files = kubeconfig({"token": "first"}, name="a"), kubeconfig({"token": "second", "as": "root"}, name="b")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert await connect().get("/who") == await kubectl(*files)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"user": {"token": "CANARY", "as-group": ["x"]}}, "user 'me': as-group: "),
        ({"user": {"token:CANARY": "x"}}, "user 'me': token: "),
        ({"user": {"exec": PLUGIN | {"sandbox": True}}}, "exec.sandbox"),
        ({"user": {"exec": PLUGIN | {"apiVersion": "v1alpha1"}}}, "exec.apiVersion"),
        ({"user": {"auth-provider": {"name": "gcp", "config": {"access-token": "CANARY"}}}}, "gcp"),
        ({"user": {"token": "CANARY", "as-groups": ["x"]}}, "need a user in `as`"),
        ({"user": {"token": ["CANARY"]}}, "token"),
        ({"user": {"token": "CANARY", "username": "me"}}, "token and username"),
        ({"user": {"client-certificate": "alice.crt"}}, "client-key"),
        ({"users": [{"name": "me", "user": {"token": "CANARY"}, "as": "readonly"}]}, "as stands beside"),
        ({"users": [{"name": "me"}, {"name": "me"}]}, "twice"),
        ({"cluster": {"pinned-key": "x"}}, "cluster 'it': pinned-key"),
        ({"cluster": {"insecure-skip-tls-verify": True}}, "insecure-skip-tls-verify"),
        ({"cluster": {"proxy-url": "ftp://me:CANARY@127.0.0.1"}}, "proxy-url"),
        ({"cluster": {"server": "http://127.0.0.1:1", "proxy-url": "http://127.0.0.1:1"}}, "without TLS"),
        ({"context": {"read-only": True}}, "context 'here': read-only"),
        ({"context": {"user": "nobody"}}, "user 'nobody'"),
        ({"policy": "x"}, "policy"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(kubeconfig, connect, fields, named):
    with pytest.raises(UsageError, match=named) as refusal:
        await connect(kubeconfig(**fields)).server()
    assert "CANARY" not in str(refusal.value)


async def test_extensions_and_unused_entries_stop_nothing(kubeconfig, connect):
    notes = {"extensions": [{"name": "minikube", "extension": {"version": "1"}}]}
    users = [{"name": "old", "user": {"auth-provider": {"name": "gcp"}}}, {"name": "me", "user": notes}]
    assert await connect(kubeconfig((), notes, notes, users=users, preferences={}, **notes)).get("/who")


async def test_a_refused_token_never_moves_the_work_to_another_cluster(kubeconfig, connect):
    api = connect(kubeconfig({"token": "revoked"}))
    await api.server()
    kubeconfig(**{"current-context": "production"})
    assert (await api.get("/who"))["authorization"] == ["Bearer inline"]

    api = connect(kubeconfig({"token": "revoked"}))
    await api.server()
    kubeconfig(cluster={"server": "https://127.0.0.1:1"})
    with pytest.raises(UsageError, match="now names another server"):
        await api.get("/who")


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("given_by", ["proxy-url", "HTTPS_PROXY"])
async def test_a_proxy_is_asked_for_the_server_by_name(
    kubeconfig, connect, port, scheme, given_by, monkeypatch
):
    async with tunnel(scheme, port) as (url, asked):
        cluster = {"server": "https://inner.localhost:6443"}
        if given_by == "proxy-url":
            cluster[given_by] = url
        else:
            monkeypatch.setenv(given_by, url)
        api = connect(kubeconfig(cluster=cluster))
        assert await api.send("GET", "/who", attempts=1)
        await api.close()
    assert asked == ["inner.localhost"]
    with pytest.raises(ClusterUnreachable, match=f"through the proxy {url}"):
        await connect(kubeconfig(cluster=cluster)).send("GET", "/who", attempts=1)


async def test_a_server_in_no_proxy_is_reached_directly(kubeconfig, connect, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    assert await connect(kubeconfig()).send("GET", "/who", attempts=1)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "a.test, 10.96.0.0/12", True),
        ("10.96.0.1", "10.0.0.0/16,0.1", False),
        ("10.96.0.1:6443", "10.96.0.1:6443", True),
        ("10.96.0.1:6443", "10.96.0.1:443", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("api.corp.test", "CORP.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("corp.test", ".corp.test", False),
        ("notcorp.test", "corp.test,", False),
        ("api.corp.test", "*", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, no_proxy, direct):
    server, variables = URL(f"https://{host}"), {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert choose_proxy(server, None, variables) == (None if direct else URL("http://proxy.test:3128"))
    assert choose_proxy(server, "socks5://own.test", variables) == URL("socks5://own.test")


@pytest.mark.parametrize(
    ("lifetime", "stated"), [(timedelta(hours=1), "2001-01-01T00:00:00Z"), (timedelta(hours=-1), None)]
)
async def test_a_plugins_certificate_is_renewed(kubeconfig, connect, tmp_path, lifetime, stated):
    old = certificate("old", AUTHORITY, lifetime)
    answer(tmp_path, clientCertificateData=old[0], clientKeyData=old[1], expirationTimestamp=stated)
    api = connect(kubeconfig({"exec": PLUGIN}))
    await (api.get("/who") if stated else api.server())
    answer(tmp_path, clientCertificateData=ALICE[0], clientKeyData=ALICE[1])
    assert [(await api.get("/who"))["certificate"] for _ in range(2)] == ["alice"] * 2
    assert len((tmp_path / "asked").read_text().splitlines()) == 2


async def test_rotated_certificate_files_are_followed(kubeconfig, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "REFRESH_SECONDS", 0)
    api = connect(kubeconfig({"client-certificate": "alice.crt", "client-key": "alice.key"}))
    assert (await api.get("/who"))["certificate"] == "alice"
    for name, text in zip(("alice.crt", "alice.key"), certificate("bob", AUTHORITY), strict=True):
        (tmp_path / name).write_text(text)
    assert (await api.get("/who"))["certificate"] == "bob"


async def test_a_plugin_is_told_what_kubectl_tells_it(kubeconfig, connect, tmp_path):
    settings = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    path = kubeconfig({"exec": PLUGIN | {"provideClusterInfo": True}}, {"extensions": settings})
    assert await connect(path).get("/who") == await kubectl(path)
    ours, theirs = map(json.loads, (tmp_path / "asked").read_text().splitlines())
    assert ours == theirs


async def test_a_plugins_prompt_is_shown_while_it_waits(kubeconfig, connect, tmp_path, capsys):
    os.mkfifo(tmp_path / "done")
    (tmp_path / "plugin").write_text(f"#!/bin/sh\ncd {tmp_path}\nprintf 'Enter AB12: ' >&2\ncat done answer")
    request = asyncio.create_task(connect(kubeconfig({"exec": PLUGIN})).get("/who"))
    try:
        async with asyncio.timeout(10):
            while "Enter AB12: " not in capsys.readouterr().err:
                await asyncio.sleep(0.01)
    finally:
        (tmp_path / "done").write_text("")
    assert (await request)["authorization"] == ["Bearer from-plugin"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"interactiveMode": "Always"}, "in a terminal"),
        ({"command": "./absent", "installHint": "Ask for acme-login"}, "Ask for acme-login"),
    ],
)
async def test_a_plugin_that_cannot_run_is_explained(kubeconfig, connect, fields, said):
    with pytest.raises(ClusterUnreachable, match=said):
        await connect(kubeconfig({"exec": PLUGIN | fields})).server()


@pytest.fixture
async def oidc(kubeconfig):
    issuer = Issuer()
    async with serving(issuer.answer) as port:
        settings = {"idp-issuer-url": f"http://127.0.0.1:{port}", "client-id": "cli"}
        settings |= {"id-token": jwt("old", -60), "refresh-token": "refresh-0"}
        yield issuer, kubeconfig({"auth-provider": {"name": "oidc", "config": settings}})


async def test_a_rotated_refresh_token_is_spent_once_and_saved_for_kubectl(oidc, connect):
    issuer, path = oidc
    path.chmod(0o600)
    answers = await asyncio.gather(*(connect(path).get("/who") for _ in range(3)))
    assert answers == [await kubectl(path)] * 3
    assert (issuer.uses, answers[0]["authorization"]) == (1, [f"Bearer {issuer.token}"])
    assert ("refresh-token: refresh-1" in path.read_text(), path.stat().st_mode & 0o777) == (True, 0o600)


async def test_an_id_token_is_renewed_each_time_it_expires(oidc, connect):
    issuer, path = oidc
    issuer.lifetime, api = 1, connect(path)
    for uses in (1, 2, 3):
        assert ((await api.get("/who"))["authorization"], issuer.uses) == ([f"Bearer {issuer.token}"], uses)
    issuer.uses = 9
    with pytest.raises(ClusterUnreachable, match=r"invalid_grant.*log in again"):
        await api.server()
