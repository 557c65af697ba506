"""How to reach a private repository, and whose commits to accept."""

from gitsync.config.base import SecretRef, Section


class GitHubApp(Section):
    app_id: int | str
    installation_id: int
    private_key: SecretRef
    api_url: str = "https://api.github.com"


class Auth(Section):
    token: SecretRef | None = None
    """A token or password for HTTPS."""
    username: str = "git"
    ssh_key: SecretRef | None = None
    known_hosts: str | None = None
    """The path of a known_hosts file. Host keys are always checked."""
    github_app: GitHubApp | None = None
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file."""


class SignedBy(Section):
    ssh_keys: tuple[str, ...] = ()
    """Public keys, as in authorized_keys."""
    gpg_key_files: tuple[str, ...] = ()
    """Paths of exported OpenPGP public keys."""
