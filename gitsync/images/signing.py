"""Signs a commit with an SSH or OpenPGP key, which lies in a private folder for only that long."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from gitsync.config.images import SigningKey
from gitsync.model.errors import GitsyncError, SourceError
from gitsync.render.workspace import MEMORY_FOLDER
from gitsync.source.process import GitFailed, Job, Setup


def signature(job: Job, key: SigningKey, commit: bytes) -> str:
    passphrase = f"{key.passphrase.read() if key.passphrase else ''}\n".encode()
    memory = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="gitsync-", dir=memory, ignore_cleanup_errors=True) as home:
        (signed := Path(home, "commit")).write_bytes(commit)
        try:
            if key.ssh_key:
                return _with_ssh(job, key.ssh_key.read(), passphrase, signed)
            assert key.gpg_key
            return _with_gpg(job, key.gpg_key.read(), passphrase, signed)
        except GitFailed:  # What they say may quote the key.
            raise SourceError(
                "the signing key cannot sign. Check that it is a private key, and its passphrase."
            ) from None


def _with_ssh(job: Job, key: str, passphrase: bytes, signed: Path) -> str:
    (file := signed.with_name("key")).touch(0o600)
    file.write_text("".join(f"{line}\n" for line in key.splitlines()))
    arguments = ("-Y", "sign", "-n", "git", "-f", str(file), str(signed))
    job.run("ssh-keygen", arguments, Setup(unset=["SSH_AUTH_SOCK"]), passphrase)
    return signed.with_suffix(".sig").read_text()


def _with_gpg(job: Job, key: str, passphrase: bytes, signed: Path) -> str:
    setup = Setup(env={"GNUPGHOME": str(signed.parent)})
    sign = ("--pinentry-mode=loopback", "--passphrase-fd=0", "--armor", "--output=-", "--detach-sign")
    try:
        job.run("gpg", ("--batch", "--import"), setup, key.encode())
        return job.run("gpg", ("--batch", *sign, str(signed)), setup, passphrase).decode()
    finally:
        with suppress(GitFailed, GitsyncError):  # The agent also ends when its folder goes.
            job.run("gpgconf", ("--kill", "gpg-agent"), setup)
