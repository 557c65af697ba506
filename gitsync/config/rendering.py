"""How an app's files become objects."""

from typing import Any

from gitsync.config.base import Duration, SecretRef, Section


class Helm(Section):
    release_name: str | None = None
    """Defaults to the app's name."""
    values_files: tuple[str, ...] = ()
    """Relative to the app's path; later files win."""
    values: dict[str, Any] = {}
    chart: str | None = None
    """A chart in `repo`, rendered in place of a chart at the app's path."""
    repo: str | None = None
    """An http(s):// or oci:// chart repository."""
    version: str | None = None
    """The exact version of `chart`."""
    username: str | None = None
    password: SecretRef | None = None


class Kustomize(Section):
    remote_bases: bool = False
    helm_charts: bool = False


class Patch(Section):
    patch: str | dict[str, Any] | list[dict[str, Any]]
    """A strategic merge patch or a JSON patch, as in a kustomization."""
    target: dict[str, str] | None = None


class Command(Section):
    command: tuple[str, ...]
    """The program and its arguments. It runs in the app's path and prints YAML or JSON."""
    trusted: bool = False
    """Must be true: the command runs the repository's code with the daemon's rights."""
    env: dict[str, str] = {}
    timeout: Duration = 60


class Decryption(Section):
    age_key: SecretRef
