"""How an app's files become objects."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gitsync.config.base import Duration, SecretRef, Section


class ObjectRef(Section):
    """In the app's namespace. It is read with the app's rights."""

    kind: Literal["ConfigMap", "Secret"]
    name: Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$")]
    optional: bool = False
    """Go on without it if it does not exist."""


class ValuesFrom(ObjectRef):
    key: Annotated[str, Field(min_length=1)] = "values.yaml"
    target_path: (
        Annotated[str, Field(pattern=r"^([^\s,=.\[\]\\]|\\\.)+(\[\d+\]|\.([^\s,=.\[\]\\]|\\\.)+)*$")] | None
    ) = None
    """Such as auth.password or users[0].name. The key's content is then one value, as text."""


class Helm(Section):
    release_name: str | None = None
    """Defaults to the app's name."""
    values_files: tuple[str, ...] = ()
    """Relative to the app's path; later files win."""
    values_from: tuple[ValuesFrom, ...] = ()
    """They win over the files; later ones win."""
    values: dict[str, Any] = {}
    chart: str | None = None
    """A chart in `repo`, rendered in place of a chart at the app's path."""
    repo: str | None = None
    """An http(s):// or oci:// chart repository: where `chart` is, or a dependency that needs credentials."""
    version: str | None = None
    """The version of `chart`, or a range such as 16.x."""
    tag_filter: str | None = None
    """A regular expression. A range considers only the versions that hold a match."""
    crds: Literal["update", "create", "skip"] = "update"
    """For a chart's crds/ folder: apply it, create only what is missing, or leave it out."""
    username: str | None = None
    password: SecretRef | None = None
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file, for `repo`."""
    plain_http: bool = False
    """Reach an oci:// `repo` without TLS."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.repo and not self.repo.startswith(("https://", "http://", "oci://")):
            raise ValueError("repo must start with https://, http:// or oci://")
        if self.chart and not (self.repo and self.version):
            raise ValueError("a chart from a repository needs repo and a version")
        if self.version and not self.chart:
            raise ValueError(
                "a version needs the chart that it is for; give the chart's name apart from repo"
            )
        if self.password and not (self.repo and self.username):
            raise ValueError("a password needs the repo and the username that it is for")
        return self


class Kustomize(Section):
    remote_bases: bool = False
    """Let kustomizations name other Git repositories and URLs."""
    helm_charts: bool = False
    """Let kustomizations use `helmCharts`."""


class Flux(Section):
    target_namespace: str | None = None
    """Replaces the namespace of every object."""
    ignore: str = ""
    """Lines as in a .sourceignore at the repository's root; they win over those files."""


class ArgoCd(Section):
    application: str
    """The Application's name, as in .argocd-source-NAME.yaml."""
    parameters: tuple[str, ...] = ()
    """The `helm.values` that were its Helm parameters, which those of such a file replace."""


class Patch(Section):
    patch: str | dict[str, Any] | list[dict[str, Any]]
    """A strategic merge patch or a JSON patch, as in a kustomization."""
    target: dict[str, str] | None = None


class Command(Section):
    command: Annotated[tuple[str, ...], Field(min_length=1)]
    """The program and its arguments. It runs in the app's path and prints YAML or JSON."""
    trusted: bool = False
    """Must be true: the command runs the repository's code with the daemon's rights."""
    env: dict[str, str] = {}
    timeout: Duration = 60
    inputs: tuple[str, ...] | None = None
    """What it reads besides the app's path, from the repository's root. By default, everything."""
