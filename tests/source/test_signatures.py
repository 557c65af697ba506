import subprocess
import tempfile

import pytest
from pydantic import ValidationError

from tests.source.helpers import app, refusal
from tests.support.programs import need
from tests.support.sshd import new_key


def sign(repo, key, form):
    repo.git("-c", f"gpg.format={form}", "commit", "--allow-empty", f"--gpg-sign={key}", "-m", "Signed")
    return repo.git("rev-parse", "HEAD")


async def test_only_commits_signed_by_a_listed_ssh_key_are_given(sources, repo, tmp_path):
    guarded = app(repo, signedBy={"sshKeys": [new_key(tmp_path / "listed")]})
    new_key(tmp_path / "stranger")
    unsigned = repo.commit({})
    await sources.fetch(app(repo))
    assert "is not signed" in await refusal(sources.fetch(guarded))
    sign(repo, tmp_path / "stranger", "ssh")
    assert "no valid signature" in await refusal(sources.fetch(guarded))
    signed = sign(repo, tmp_path / "listed", "ssh")
    assert (await sources.fetch(guarded)).commit.revision == signed
    assert "is not signed" in await refusal(sources.at(guarded, unsigned))

    (tmp_path / "edited").write_text(repo.git("cat-file", "commit", signed).replace("Signed", "Other") + "\n")
    repo.git("update-ref", "HEAD", repo.git("hash-object", "-w", "-t", "commit", tmp_path / "edited"))
    assert "no valid signature" in await refusal(sources.fetch(guarded))


@pytest.fixture
def keyring(monkeypatch):
    need("gpg")
    with tempfile.TemporaryDirectory() as home:  # short enough for the agent's socket
        monkeypatch.setenv("GNUPGHOME", home)
        yield
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


async def test_only_listed_openpgp_keys_count_not_the_users_own(sources, repo, tmp_path, keyring):
    for name in ("listed", "stranger"):
        make = ["gpg", "--batch", "--passphrase=", "--quick-generate-key", f"{name}@example.com", "ed25519"]
        subprocess.run(make, check=True, capture_output=True)
    exported = tmp_path / "listed.asc"
    exported.write_bytes(subprocess.check_output(["gpg", "--export", "--armor", "listed@example.com"]))
    guarded = app(repo, signedBy={"gpgKeyFiles": [str(exported)]})
    signed = sign(repo, "listed@example.com", "openpgp")
    assert (await sources.fetch(guarded)).commit.revision == signed
    sign(repo, "stranger@example.com", "openpgp")
    assert "no valid signature" in await refusal(sources.fetch(guarded))
    exported.write_text("not a key")
    assert "holds no OpenPGP key" in await refusal(sources.fetch(guarded))


async def test_a_directory_cannot_pass_for_signed(sources, repo, tmp_path):
    guarded = app(repo.path, signedBy={"sshKeys": [new_key(tmp_path / "listed")]})
    assert "signedBy cannot be checked" in await refusal(sources.fetch(guarded))


@pytest.mark.parametrize("signed_by", [{}, {"sshKeys": ["~/.ssh/id_ed25519.pub"]}])
def test_signed_by_needs_a_real_key(signed_by):
    with pytest.raises(ValidationError):
        app(".", signedBy=signed_by)
