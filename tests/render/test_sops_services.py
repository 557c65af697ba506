"""PGP and Vault for real, and AWS KMS against a stand-in, all through the real sops."""

import asyncio
import base64
import json
import os
import re
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from gitsync.render import sops, sops_access
from gitsync.tools.run import MAX_RUNNING
from tests.render.helpers import Project, encoded, run, secret
from tests.render.test_sops import Key
from tests.support.programs import need
from tests.support.silence import SilentHost
from tests.support.vault import Vault
from tests.support.waiting import async_eventually, pending

LOGIN = secret(pin="hunter2secret")
CONTENT = {
    "yaml": "pin: hunter2secret\n",
    "json": '{"pin": "hunter2secret"}',
    "dotenv": "PIN=hunter2secret\n",
    "ini": "[db]\npin = hunter2secret\n",
    "binary": "hunter2secret",
}
GENERATOR = {"kustomization.yaml": {"secretGenerator": [{"name": "a", "files": list(CONTENT)}]}}


def encrypt(content, *flags, form="yaml", env=None, config=os.devnull):
    argv = ["sops", f"--config={config}", "encrypt", f"--input-type={form}", f"--output-type={form}"]
    env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **(env or {})}
    done = subprocess.run(
        [*argv, *flags, "/dev/stdin"], input=encoded(content), env=env, capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def in_every_format(*flags, **options):
    return GENERATOR | {form: encrypt(text, *flags, form=form, **options) for form, text in CONTENT.items()}


async def assert_all_open(project, files, decryption):
    data = await project.data(files, decryption=decryption)
    assert data.keys() == CONTENT.keys()
    assert all(b"hunter2secret" in base64.b64decode(value) for value in data.values())


class GnuPG:
    def __init__(self, home):
        self.home, self.env = home, {"GNUPGHOME": str(home)}

    def run(self, *arguments, passphrase=""):
        options = ["--homedir", self.home, "--batch", "--pinentry-mode=loopback", "--passphrase", passphrase]
        return run(need("gpg"), *options, *arguments).decode()

    def new_key(self, name, algorithm="future-default", passphrase=""):
        """Its fingerprint, and the file that it is exported to."""
        self.run("--quick-generate-key", name, algorithm, "default", "never", passphrase=passphrase)
        fingerprint = re.search(r"fpr:+(\w+)", self.run("--list-keys", "--with-colons", f"={name}"))[1]
        file = self.home / f"{name}.asc"
        file.write_text(self.run("--export-secret-keys", "--armor", fingerprint, passphrase=passphrase))
        return fingerprint, file


@pytest.fixture(scope="module")
def gpg():
    with tempfile.TemporaryDirectory(prefix="gpg") as home:  # short, for the agent's socket
        Path(home, "gpg-agent.conf").write_text("s2k-count 65536\n")
        yield GnuPG(Path(home))
        run("gpgconf", "--homedir", home, "--kill", "all")


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as running:
        yield running


@pytest.fixture
def age(tmp_path):
    return Key(tmp_path / "age.txt")


@pytest.fixture
def allow(vault, tmp_path):
    """The settings for keys that match a pattern, with a token for any key."""

    def settings(pattern, **more):
        (tmp_path / "token").write_text(vault.token_for("*"))
        access = {"address": vault.address, "token": {"file": str(tmp_path / "token")}}
        return {"vault": access | {"keys": [f"transit/keys/{pattern}"], "caFile": str(vault.ca_file)} | more}

    return settings


@pytest.mark.parametrize("algorithm", ["future-default", "default"])
async def test_a_pgp_key_opens_every_format(project, gpg, algorithm):
    fingerprint, file = gpg.new_key(algorithm, algorithm)
    files = in_every_format(f"--pgp={fingerprint}", env=gpg.env)
    await assert_all_open(project, files, {"pgpKey": {"file": str(file)}})


async def test_a_bad_pgp_key_is_explained_and_the_users_own_are_not_used(project, gpg, tmp_path, monkeypatch):
    (fingerprint, right), (_, other) = gpg.new_key("right"), gpg.new_key("other")
    monkeypatch.setenv("GNUPGHOME", str(gpg.home))
    project.write({"s.yaml": encrypt(LOGIN, f"--pgp={fingerprint}", env=gpg.env)})
    file = tmp_path / "key.asc"
    app = {"decryption": {"pgpKey": {"file": str(file)}}}
    lines = right.read_text().splitlines()
    for content, cause in [
        (other.read_text(), "the app's PGP key is not one of its recipients"),
        (gpg.run("--export", "--armor", fingerprint), "pgpKey is not what `gpg --export-secret-keys"),
        ("\n".join([*lines[:3], lines[-1]]), "the app's PGP key is damaged"),
    ]:
        file.write_text(content)
        assert cause in await project.error(**app)
    subkeys = gpg.run("--export-secret-subkeys", "--armor", "--comment=ours", fingerprint)
    file.write_text(other.read_text() + subkeys, newline="\r\n")
    assert await project.bodies(**app) == [LOGIN]


async def test_a_pgp_key_with_a_passphrase_is_explained(project, gpg):
    fingerprint, file = gpg.new_key("locked", passphrase="sesame")
    files = {"s.yaml": encrypt(LOGIN, f"--pgp={fingerprint}", env=gpg.env)}
    assert "has a passphrase" in await project.error(files, decryption={"pgpKey": {"file": str(file)}})


async def test_vault_opens_every_format(project, vault, allow):
    files = in_every_format(f"--hc-vault-transit={vault.new_key('shop-1')}", env=vault.root_env)
    await assert_all_open(project, files, allow("shop-*"))


async def test_only_the_allowed_key_and_address_are_used(project, vault, allow, server):
    url = vault.new_key("bank")
    sealed = encrypt(LOGIN, f"--hc-vault-transit={url}", env=vault.root_env)
    message = await project.error({"s.yaml": sealed}, decryption=allow("shop"))
    assert message.startswith(f"s.yaml: the app may use none of its SOPS keys (not allowed: '{url}')")
    elsewhere = {"s.yaml": sealed.replace(vault.address, server.url)}
    assert server.url in await project.error(elsewhere, decryption=allow("bank"))
    assert await project.bodies({"s.yaml": sealed}, decryption=allow("bank")) == [LOGIN]
    assert server.requests == []


async def test_a_refusal_by_vault_is_tried_again(project, vault, allow, tmp_path, monkeypatch):
    project.write(
        {"s.yaml": encrypt(LOGIN, f"--hc-vault-transit={vault.new_key('pay')}", env=vault.root_env)}
    )
    for name, value in vault.root_env.items():  # The daemon's own are not the app's.
        monkeypatch.setenv(name, value)
    assert "certificate" in await project.error(decryption=allow("pay", caFile=None))
    settings = allow("pay")
    (tmp_path / "token").write_text(token := vault.token_for("another"))
    message = await project.error(decryption=settings)
    assert "permission denied" in message and vault.address in message and token not in message
    (tmp_path / "token").write_text(vault.token_for("pay"))
    assert await project.bodies(decryption=settings) == [LOGIN]


async def test_key_groups_need_their_threshold(project, vault, allow, gpg, age, tmp_path):
    fingerprint, file = gpg.new_key("share")
    groups = [{"age": [age.recipient]}, {"pgp": [fingerprint]}, {"hc_vault": [vault.new_key("share")]}]
    config = tmp_path / "sops.yaml"
    config.write_text(json.dumps({"creation_rules": [{"key_groups": groups, "shamir_threshold": 2}]}))
    files = in_every_format(env=vault.root_env | gpg.env, config=config)
    pgp = {"pgpKey": {"file": str(file)}}
    for settings in (age.settings | pgp, age.settings | allow("share"), pgp | allow("share")):
        await assert_all_open(project, files, settings)
    assert "it needs 2 key groups, and the app may use keys of 1" in await project.error(decryption=pgp)
    stranger = Key(tmp_path / "stranger.txt").settings
    assert "recipients in 2 key groups" in await project.error(decryption=stranger | pgp)
    await assert_all_open(project, {}, stranger | pgp | allow("share"))


@pytest.fixture
def silent(vault, allow, age):
    """A Vault that never answers, a file for it and for an age key, and the settings that allow it."""
    flags = f"--hc-vault-transit={vault.new_key('both')}", f"--age={age.recipient}"
    with SilentHost("127.0.0.1") as host:
        address = f"http://{host.address}"
        sealed = encrypt(LOGIN, *flags, env=vault.root_env).replace(vault.address, address)
        yield host, sealed, allow("both", address=address)


async def test_a_silent_vault_delays_only_the_files_that_need_it(project, silent, age, tmp_path):
    host, sealed, settings = silent
    stuck = Project(tmp_path / "stuck")
    stuck.write({f"{number}.yaml": sealed for number in range(MAX_RUNNING + 1)})
    async with pending([stuck.render(decryption=settings)]):
        await async_eventually(lambda: host.accepted == MAX_RUNNING)
        assert await project.bodies({"s.yaml": sealed}, decryption=settings | age.settings) == [LOGIN]
        assert host.accepted == MAX_RUNNING


@pytest.mark.parametrize(
    ("vault_seconds", "skipped"), [(2, 0), (600, sops.TIMEOUT)], ids=["sops gives up", "sops is stopped"]
)
async def test_a_silent_vault_is_named_and_asked_again(project, silent, monkeypatch, vault_seconds, skipped):
    host, sealed, settings = silent
    monkeypatch.setattr(sops_access, "VAULT_SECONDS", vault_seconds)
    loop = asyncio.get_running_loop()
    for tries in (1, 2):
        failing = asyncio.create_task(project.error({"s.yaml": sealed}, decryption=settings))
        await async_eventually(lambda tries=tries: host.accepted >= tries)
        # Time passes only now, as a short limit could stop sops before it has asked.
        monkeypatch.setattr(loop, "time", lambda earlier=loop.time: earlier() + skipped)
        message = await failing
        assert message.startswith("s.yaml: ") and f"Check that {host.address} answers" in message
        assert host.accepted == tries


class _Kms(BaseHTTPRequestHandler):
    """Its ciphertext is the plaintext."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        identity = re.search(r"Credential=(\w+)", self.headers["Authorization"])[1]
        self.server.calls.append((identity, body["KeyId"], body.get("EncryptionContext")))
        blob = body.get("Plaintext") or body["CiphertextBlob"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"Plaintext": blob, "CiphertextBlob": blob}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def kms(tmp_path, monkeypatch):
    """It is also the proxy, and refuses to be one, so nothing can leave loopback."""
    credentials = tmp_path / "credentials"
    profile = "[{0}]\naws_access_key_id = {0}\naws_secret_access_key = none\n"
    credentials.write_text("".join(map(profile.format, ["default", "admin", "shop"])))
    with ThreadingHTTPServer(("127.0.0.1", 0), _Kms) as server:
        server.calls, url = [], f"http://127.0.0.1:{server.server_port}"
        server.env = dict.fromkeys(["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"], url)
        server.env |= {"AWS_SHARED_CREDENTIALS_FILE": str(credentials), "AWS_EC2_METADATA_DISABLED": "true"}
        for name in list(os.environ):
            if name.startswith("AWS_") or name.upper().endswith("_PROXY"):
                monkeypatch.delenv(name)
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("profile", [None, "shop"])
async def test_aws_is_called_with_the_apps_rights_and_not_the_files(project, kms, profile):
    arn = "arn:aws:kms:eu-west-1:111122223333:key/shop"
    flags = f"--kms={arn}-not,{arn}", "--aws-profile=admin", "--encryption-context=team:shop"
    files = in_every_format(*flags, env=kms.env)
    files["yaml"] = files["yaml"].replace("aws_profile: admin", "role: arn:aws:iam::111122223333:role/admin")
    for form in ("dotenv", "ini"):  # sops 3.13.1 writes a memory address in place of the value there.
        files[form] = re.sub(r"(_team *= *)0x\w+", r"\1shop", files[form])
    assert "role/admin" in files["yaml"] and "admin" in files["ini"]
    kms.calls.clear()
    await assert_all_open(project, files, {"awsKms": {"keys": [arn], "profile": profile}})
    assert kms.calls == [(profile or "default", arn, {"team": "shop"})] * len(CONTENT)
