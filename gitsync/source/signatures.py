"""Accepts only commits that one of an app's listed keys has signed."""

import tempfile
from contextlib import suppress
from pathlib import Path

from gitsync.config.source import SignedBy
from gitsync.model.commit import short
from gitsync.model.errors import SourceError
from gitsync.source import objects
from gitsync.source.process import GitFailed, Job, Setup
from gitsync.source.remote import existing_file
from gitsync.source.repository import Repository
from gitsync.tools.locations import find_program


def verify(job: Job, repository: Repository, revision: str, signed_by: SignedBy) -> None:
    commit = repository.blobs(job, revision, [revision], objects.MAX_METADATA_BYTES)[revision]
    subject = f"commit {short(revision)} of {repository.remote}"
    if b"\ngpgsig " not in commit.partition(b"\n\n")[0]:
        raise SourceError(f"{subject} is not signed. Push a commit signed with a key listed in signedBy.")
    # A home of its own: the keys that the user happens to trust must not count.
    with tempfile.TemporaryDirectory(prefix="gitsync-") as home:
        signers = Path(home, "allowed_signers")
        signers.write_text("".join(f"* {key.strip()}\n" for key in signed_by.ssh_keys))
        Path(home, "gpg.conf").write_text("no-autostart\nno-auto-key-retrieve\ntrust-model always\n")
        setup = Setup(
            env={"GNUPGHOME": home},
            config=[
                ("gpg.ssh.allowedSignersFile", str(signers)),
                ("gpg.ssh.program", str(find_program("ssh-keygen")) if signed_by.ssh_keys else "false"),
                ("gpg.openpgp.program", str(find_program("gpg")) if signed_by.gpg_key_files else "false"),
                ("gpg.x509.program", "false"),
                ("gpg.minTrustLevel", "undefined"),
            ],
        )
        for name in signed_by.gpg_key_files:
            file = existing_file(name, "signedBy.gpgKeyFiles")
            try:
                job.run("gpg", ("--batch", "--import", str(file)), Setup(env=setup.env))
            except GitFailed:
                raise SourceError(
                    f"{file} holds no OpenPGP key. Make it with gpg --export --armor."
                ) from None
        for place in repository.cache.readable():
            with suppress(GitFailed):
                job.git(place, "verify-commit", revision, setup=setup)
                return
    raise SourceError(
        f"{subject} has no valid signature from a key listed in signedBy. "
        "Push a commit signed with one, or list the signer's current key."
    )
