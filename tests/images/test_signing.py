import subprocess

import pytest

from tests.source.test_signatures import keyring  # noqa: F401
from tests.support.programs import need
from tests.support.sshd import new_key

PASSPHRASE = "what-opens-the-key"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True).stdout


def guarded(shop, **signed_by):
    return [{"name": "shop", "repo": shop.repo.url, "signedBy": signed_by}]


@pytest.fixture(autouse=True)
def _passphrase(monkeypatch):
    monkeypatch.setenv("PASSPHRASE", PASSPHRASE)


def test_only_a_commit_that_the_apps_accept_is_pushed(shop, tmp_path):
    shop.start("1.0.0", "1.1.0")
    apps = guarded(shop, sshKeys=[public := new_key(tmp_path / "listed")])
    new_key(tmp_path / "stranger")
    for key in (None, {"sshKey": {"file": "stranger"}}):
        shop.configure(apps=apps, signingKey=key)
        assert "app shop would refuse the commit" in shop.changes_nothing(code=1)

    run(need("ssh-keygen"), "-p", "-P", "", "-N", PASSPHRASE, "-f", tmp_path / "listed")
    shop.configure(apps=apps, signingKey={"sshKey": {"file": "listed"}})
    assert "the signing key cannot sign" in shop.changes_nothing(code=1)
    shop.configure(apps=apps, signingKey={"sshKey": {"file": "listed"}, "passphrase": {"env": "PASSPHRASE"}})
    shop.update()
    (tmp_path / "signers").write_text(f"* {public}\n")
    shop.repo.git("-c", f"gpg.ssh.allowedSignersFile={tmp_path}/signers", "verify-commit", "main")
    assert shop.read() == shop.text("1.1.0")


def test_a_commit_is_signed_with_an_openpgp_key(shop, tmp_path, keyring):  # noqa: F811
    gpg = ("gpg", "--batch", "--pinentry-mode=loopback", f"--passphrase={PASSPHRASE}")
    run(*gpg, "--quick-generate-key", "robot@example.com", "ed25519")
    (tmp_path / "private.asc").write_bytes(run(*gpg, "--armor", "--export-secret-keys"))
    (tmp_path / "public.asc").write_bytes(run(*gpg, "--armor", "--export"))
    shop.start("1.0.0", "1.1.0")
    shop.configure(
        apps=guarded(shop, gpgKeyFiles=["public.asc"]),
        author={"name": "Röbot", "email": "robot@example.com"},
        signingKey={"gpgKey": {"file": "private.asc"}, "passphrase": {"env": "PASSPHRASE"}},
    )
    shop.update()
    assert shop.repo.git("log", "-1", "--format=%G? %an %ce") == "G Röbot robot@example.com"
