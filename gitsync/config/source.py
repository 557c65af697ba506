"""How to reach a private repository, and whose commits to accept."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from gitsync.config.base import SecretRef, Section

_PUBLIC_KEY = re.compile(r"(ssh|ecdsa|sk)-\S+ AAAA[A-Za-z0-9+/=]+( .*)?")


class GitHubApp(Section):
    app_id: int | str
    """The GitHub App's ID."""
    installation_id: int
    """The ID of its installation."""
    private_key: SecretRef
    """Its private key, as PEM."""
    api_url: str = "https://api.github.com"
    """Change this for GitHub Enterprise Server."""


class Auth(Section):
    token: SecretRef | None = None
    """A token or password for HTTPS."""
    username: str = "git"
    """The user for `token`."""
    ssh_key: SecretRef | None = None
    """An SSH private key with no passphrase."""
    known_hosts: str | None = None
    """The path of a known_hosts file. Host keys are always checked."""
    github_app: GitHubApp | None = None
    """Sign in as a GitHub App, in place of `token`."""
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file."""
    docker_config: SecretRef | None = None
    """A Docker config.json, for every registry that the app's source and charts are in."""

    @model_validator(mode="after")
    def _one_token(self) -> Self:
        if self.token and self.github_app:
            raise ValueError("give token or githubApp, not both")
        return self


class MirrorAuth(Auth):
    url: str
    """A mirror's address, or the start of it."""
    plain_http: bool = False
    """Reach an oci:// mirror without TLS."""


class Identity(Section):
    issuer: Annotated[str, Field(min_length=1)]
    """A regular expression for the OIDC issuer. It may match any part, unless it has ^ and $."""
    subject: Annotated[str, Field(min_length=1)]
    """A regular expression for the signer, such as an e-mail address or a workflow's URL."""


class CosignSigners(Section):
    cosign_keys: tuple[str, ...] = ()
    """Paths of cosign public keys, for an oci:// `repo`."""
    keyless: Annotated[tuple[Identity, ...], Field(max_length=20)] = ()
    """Identities whose keyless signatures count, for an oci:// `repo`. It needs the program cosign."""
    trusted_root: str | None = None
    """The path of a private Sigstore's trusted_root.json, for `keyless`."""

    @property
    def uses_cosign(self) -> bool:
        return bool(self.cosign_keys or self.keyless)

    @model_validator(mode="after")
    def _root_is_used(self) -> Self:
        if self.trusted_root and not self.keyless:
            raise ValueError("trustedRoot is for keyless signatures; list their identities in keyless")
        return self


class SignedBy(CosignSigners):
    ssh_keys: tuple[str, ...] = ()
    """Public keys, as in authorized_keys."""
    gpg_key_files: tuple[str, ...] = ()
    """Paths of exported OpenPGP public keys."""

    @field_validator("ssh_keys")
    @classmethod
    def _are_public_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if not all(_PUBLIC_KEY.fullmatch(key.strip()) for key in keys):
            raise ValueError("each must be the line in a .pub file, such as ssh-ed25519 AAAA...")
        return keys

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not (self.ssh_keys or self.gpg_key_files or self.uses_cosign):
            raise ValueError(
                "list at least one key in sshKeys, gpgKeyFiles or cosignKeys, or an identity in keyless"
            )
        return self
