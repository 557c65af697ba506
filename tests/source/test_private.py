import base64
import re
import secrets
import socket

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.source.git_http import GitServer
from tests.source.helpers import add_commits, add_submodule, app, git_processes, needs_proc, refusal, text
from tests.support.repo import Repo
from tests.support.sshd import Sshd, new_key


@pytest.fixture
def server(tmp_path, repo, monkeypatch):
    repo.commit({"a.yaml": "private"})
    with GitServer(tmp_path, f"canary-{secrets.token_hex()}") as server:
        monkeypatch.setenv("TOKEN", server.token)
        yield server


def private(server, url=None, **fields):
    auth = {"token": {"env": "TOKEN"}, "caFile": str(server.ca_file)}
    return app(url or f"{server.url}/repo", **{"auth": auth} | fields)


@pytest.fixture
def own_config(tmp_path, monkeypatch):
    path = tmp_path / "gitconfig"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(path))
    return path


@needs_proc
@pytest.mark.parametrize("login", ["", "robot:{}@", "{}@"])
async def test_a_token_is_in_no_argument_file_or_event(sources, server, cache, events, own_config, login):
    own_config.write_text(f"[credential]\nhelper = store --file {cache}/stored\n")
    arguments = []
    server.on_request = lambda: arguments.extend(git_processes(cache))
    url = f"{server.url}/repo".replace("://", "://" + login.format(server.token))
    fields = {"auth": {"caFile": str(server.ca_file)}} if login else {}
    assert text(await sources.fetch(private(server, url, **fields))) == "private"
    message = await refusal(sources.fetch(private(server, url + "-typo", **fields)))
    assert "no such repository" in message
    assert any("remote-http" in line for line in arguments)
    files = [(file, file.read_bytes()) for file in cache.rglob("*") if file.is_file()]
    everything = repr([arguments, files, events, message])
    assert server.token not in everything
    assert base64.b64encode(server.logins[0].encode()).decode() not in everything


async def test_a_token_is_read_again_on_each_use(sources, server, monkeypatch):
    await sources.fetch(private(server))
    server.token = "rotated-token"
    assert "refused the credentials" in await refusal(sources.fetch(private(server)))
    monkeypatch.setenv("TOKEN", "rotated-token\r\n")
    assert text(await sources.fetch(private(server))) == "private"


async def test_an_app_without_the_credentials_cannot_read_the_cache(sources, server, monkeypatch):
    monkeypatch.setenv("GIT_SSL_CAINFO", str(server.ca_file))
    url = f"{server.url}/repo"
    for owner in (private(server), app(url.replace("://", f"://robot:{server.token}@"))):
        revision = (await sources.fetch(owner)).commit.revision
    for other in (url, url.replace("://", "://robot:wrong-guess@")):
        assert "credentials" in await refusal(sources.at(app(other), revision))
        assert "credentials" in await refusal(sources.fetch(app(other, ref=revision)))


async def test_an_unknown_authority_is_refused(sources, server):
    assert "auth.caFile" in await refusal(sources.fetch(private(server, auth={"token": {"env": "TOKEN"}})))
    assert "auth.caFile: cannot read" in await refusal(sources.fetch(private(server, auth={"caFile": "/no"})))
    assert not server.logins


async def test_a_host_that_is_down_gives_the_same_words_each_time(sources):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/repo"
        message = await refusal(sources.fetch(app(url)))
    assert (
        message
        == f"cannot fetch {url}: the host does not answer. Check that it is up, and the URL and the network."
    )


async def test_without_auth_the_users_own_setup_applies(sources, server, own_config, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_SSL_CAINFO", str(server.ca_file))
    (tmp_path / "stored").write_text(server.url.replace("://", f"://me:{server.token}@") + "\n")
    own_config.write_text(f"[credential]\nhelper = store --file {tmp_path}/stored\n")
    assert text(await sources.fetch(app(f"{server.url}/repo"))) == "private"


async def test_an_old_server_without_filters_gives_any_commit(sources, server, repo):
    server.protocol_v2 = False
    first = repo.git("rev-parse", "HEAD")
    add_commits(repo, [b"%d" % number for number in range(210)])
    assert text(await sources.fetch(private(server))) == "209"
    assert text(await sources.at(private(server), first)) == "private"


@pytest.mark.parametrize("status", [200, 400, 500])
async def test_a_server_that_offers_filters_and_refuses_ours_is_asked_once(sources, server, repo, status):
    repo.git("config", "uploadpack.allowFilter", "true")
    refused = []

    def refuse(body):
        if b"filter blob:limit" in body:
            refused.append(body)
            return status, "this filter is not supported"
        return None

    server.refuse = refuse
    assert text(await sources.fetch(private(server))) == "private"
    repo.commit({"a.yaml": "x" * 2**20})
    assert text(await sources.fetch(private(server))) == "x" * 2**20
    assert len(refused) == 1


async def test_gits_own_ban_on_a_filter_is_no_failure(sources, server, repo):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("config", "uploadpackfilter.blob:limit.allow", "false")
    assert text(await sources.fetch(private(server))) == "private"


@pytest.mark.parametrize("words", ["want {} not valid", "the object {} may not be asked for"])
async def test_a_server_that_gives_only_tips_gives_any_commit_and_file(sources, server, repo, words):
    repo.git("config", "uploadpack.allowFilter", "true")
    first = repo.git("rev-parse", "HEAD")
    tip = repo.commit({"a.yaml": "x" * 2**20})

    def refuse(body):
        others = set(re.findall(r"want (\w{40})", body.decode("latin-1"))) - {tip}
        return (200, words.format(others.pop())) if others else None

    server.refuse = refuse
    assert text(await sources.fetch(private(server, ref=first))) == "private"
    assert text(await sources.fetch(private(server))) == "x" * 2**20
    assert "has no commit" in await refusal(sources.fetch(private(server, ref="1" * 40)))


async def test_a_token_does_not_follow_a_redirect_to_another_server(sources, server, tmp_path):
    with GitServer(tmp_path, server.token) as other:
        server.redirect = other.url
        assert "asks for credentials" in await refusal(sources.fetch(private(server)))
        assert other.requests
        assert not other.logins


async def test_a_token_goes_only_to_submodules_on_its_own_server(sources, server, repo, tmp_path):
    revision = Repo(tmp_path / "lib").commit({"a.yaml": "library"})
    add_submodule(repo, "near", "../lib", revision)
    assert text(await sources.fetch(private(server, submodules=True)), "near/a.yaml") == "library"
    with GitServer(tmp_path, server.token) as other:
        add_submodule(repo, "far", f"{other.url}/lib", revision)
        assert "submodule far:" in await refusal(sources.fetch(private(server, submodules=True)))
        assert other.requests
        assert not other.logins


@pytest.mark.parametrize("scheme", ["file://", ""])
async def test_a_remote_submodule_may_not_be_local(sources, server, repo, tmp_path, scheme):
    add_submodule(repo, "lib", f"{scheme}{tmp_path}/lib", Repo(tmp_path / "lib").commit({}))
    assert "may not point at local files" in await refusal(sources.fetch(private(server, submodules=True)))


async def test_a_github_app_gets_a_token_and_renews_a_revoked_one(sources, server, monkeypatch):
    key = rsa.generate_private_key(65537, 2048)
    server.app_key = key.public_key()
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    monkeypatch.setenv("KEY", key.private_bytes(*form, serialization.NoEncryption()).decode())

    def fetch(**changes):
        settings = {"appId": 7, "installationId": 42, "privateKey": {"env": "KEY"}, "apiUrl": server.url}
        auth = {"githubApp": settings | changes, "caFile": str(server.ca_file)}
        return sources.fetch(private(server, auth=auth))

    assert await fetch() is await fetch()
    assert (server.tokens_made, server.logins[0]) == (1, f"x-access-token:{server.token}")
    server.token = "the-next-token"
    await refusal(fetch())
    assert text(await fetch()) == "private"
    assert "installationId" in await refusal(fetch(installationId=1))
    assert "appId" in await refusal(fetch(appId=1))
    assert "not an RSA key" in await refusal(fetch(privateKey={"env": "TOKEN"}))


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


def over_ssh(sshd, repo, key=None, known_hosts=None):
    auth = {"sshKey": {"file": str(key or sshd.key)}, "knownHosts": str(known_hosts or sshd.known_hosts)}
    return app(sshd.url(repo.path), auth=auth)


async def test_an_ssh_key_works_however_it_was_saved(sources, sshd, repo, tmp_path):
    repo.commit({"a.yaml": "private"})
    key = tmp_path / "mounted"
    key.write_bytes(b"\xef\xbb\xbf" + sshd.key.read_bytes().strip().replace(b"\n", b"\r\n"))
    key.chmod(0o644)
    assert text(await sources.fetch(over_ssh(sshd, repo, key))) == "private"


async def test_ssh_failures_name_their_cause(sources, sshd, repo, tmp_path):
    stranger, hosts = tmp_path / "stranger", tmp_path / "hosts"
    public = new_key(stranger)
    assert "refused the SSH key" in await refusal(sources.fetch(over_ssh(sshd, repo, stranger)))
    assert "not a private key" in await refusal(sources.fetch(over_ssh(sshd, repo, f"{stranger}.pub")))
    stranger.write_text(stranger.read_text()[:100])
    assert "cannot be loaded" in await refusal(sources.fetch(over_ssh(sshd, repo, stranger)))
    hosts.touch()
    assert "host key is unknown" in await refusal(sources.fetch(over_ssh(sshd, repo, known_hosts=hosts)))
    hosts.write_text(f"[127.0.0.1]:{sshd.port} {public}\n")
    assert "not the one on record" in await refusal(sources.fetch(over_ssh(sshd, repo, known_hosts=hosts)))


async def test_without_auth_the_users_own_ssh_applies(sources, sshd, repo, monkeypatch):
    repo.commit({"a.yaml": "private"})
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -i {sshd.key} -o 'UserKnownHostsFile=\"{sshd.known_hosts}\"'")
    assert text(await sources.fetch(app(sshd.url(repo.path)))) == "private"
