"""How an app's files become objects."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gitsync.config.base import Duration, Internal, SecretRef, Section
from gitsync.config.source import CosignSigners
from gitsync.model.versions import is_exact

# Where only a digest says which chart it is, this and the digest's HEX stand in for its version.
DIGEST_VERSION = "0.0.0+sha256."
# A tag is polled as this range. It allows only such versions, so to leave a real one is no downgrade.
_ANY_DIGEST = "<=0.0.0"


class ObjectRef(Section):
    """A ConfigMap or Secret in the cluster, which is read with the app's rights."""

    kind: Literal["ConfigMap", "Secret"]
    """The object's kind."""
    name: Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$")]
    """The object's name."""
    namespace: Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9]{0,62}$")] | None = None
    """Its namespace; by default the app's."""
    optional: bool = False
    """Go on without it if it does not exist. A read that is denied or fails is still an error."""
    # Its keys, in base64, where an ancestor has rendered it. Then the cluster is not asked.
    rendered: Internal[dict[str, str] | None] = None


class ValuesFrom(ObjectRef):
    key: Annotated[str, Field(min_length=1)] = "values.yaml"
    """The key that holds the values."""
    target_path: (
        Annotated[str, Field(pattern=r"^([^\s,=.\[\]\\]|\\\.)+(\[\d+\]|\.([^\s,=.\[\]\\]|\\\.)+)*$")] | None
    ) = None
    """Use the key's whole content as the text at this path, such as `auth.password` or `users[0].name`. A
    backslash escapes a dot."""
    typed: bool = False
    """Read that value as `helm --set` does, so that it may be a number or a list."""


class Parameter(Section):
    name: Annotated[str, Field(min_length=1)]
    """The value's path."""
    value: str
    """The value."""
    force_string: bool = False
    """Keep it as text, as `helm --set-string` does."""


class Helm(Section):
    release_name: str | None = None
    """The release's name; by default the app's."""
    values_files: tuple[str, ...] = ()
    """Values files, relative to the app's path. Later files win."""
    ignore_missing_values_files: bool = False
    """Pass over values files that do not exist."""
    default_values_files: tuple[str, ...] = ()
    """They take the place of the chart's values.yaml. Those of a published chart are inside it."""
    values_from: tuple[ValuesFrom, ...] = ()
    """Values from the cluster. They win over the files, and later ones win."""
    values: dict[str, Any] = {}
    """Values that win over `valuesFiles` and `valuesFrom`."""
    parameters: tuple[Parameter, ...] = ()
    """As for `helm --set`. They win over all other values."""
    chart: str | None = None
    """A chart in `repo`, rendered in place of a chart at the app's path."""
    repo: str | None = None
    """An http(s):// or oci:// chart repository: where `chart` is, or a dependency that needs credentials."""
    version: str | None = None
    """The version of `chart`, or a range such as 16.x."""
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    """Pins a chart in an oci:// `repo`. A `version` beside it is only what is shown."""
    tag: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}$")] | None = None
    """In place of `version`: a tag in an oci:// `repo` that is followed as it moves, such as latest."""
    signed_by: CosignSigners | None = None
    """Accept `chart`, in an oci:// `repo`, only with a signature from one of these."""
    tag_filter: str | None = None
    """A regular expression. A range considers only the versions that hold a match."""
    crds: Literal["update", "create", "skip"] = "update"
    """For a chart's crds/ folder: apply it, create only what is missing, or leave it out."""
    username: str | None = None
    """The user for `repo`."""
    password: SecretRef | None = None
    """That user's password."""
    docker_config: SecretRef | None = None
    """A Docker config.json for the charts, in place of `auth.dockerConfig`."""
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file, for `repo`."""
    plain_http: bool = False
    """Reach an oci:// `repo` without TLS."""

    @model_validator(mode="before")
    @classmethod
    def _with_version(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("chart") and not given.get("version"):
            if given.get("digest"):
                return given | {"version": DIGEST_VERSION + str(given["digest"]).removeprefix("sha256:")}
            if given.get("tag"):
                return given | {"version": _ANY_DIGEST}
        return given

    @model_validator(mode="after")
    def _in_registry(self) -> Self:
        is_in_registry = self.chart and (self.repo or "").startswith("oci://")
        if (self.digest or self.tag or self.signed_by) and not is_in_registry:
            raise ValueError("digest, tag and signedBy need a chart in an oci:// repo")
        if self.tag and (self.digest or self.tag_filter or self.version != _ANY_DIGEST):
            raise ValueError("a tag is followed as it moves; give no version, digest or tagFilter with it")
        if self.digest and not is_exact(self.version or ""):
            raise ValueError("a digest pins the chart; give an exact version with it, or none")
        if self.signed_by and not self.signed_by.uses_cosign:
            raise ValueError("signedBy needs a key in cosignKeys, or an identity in keyless")
        return self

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
    edits: dict[
        Literal[
            "images",
            "components",
            "namePrefix",
            "nameSuffix",
            "namespace",
            "labels",
            "commonAnnotations",
            "replicas",
        ],
        Any,
    ] = {}
    """Added to the kustomization at the app's path, as by `kustomize edit`. `images` works for any app."""
    ignore_missing_components: bool = False
    """Pass over the `components` of `edits` that do not exist."""


class Copy(Section):
    source: str
    """A file or a pattern, from the repository's root."""
    to: str
    """Where the copy goes."""
    exclude: tuple[str, ...] = ()
    """Patterns of files to leave out."""
    merge: bool = False
    """Lay YAML files over those that are there already."""


class Flux(Section):
    artifact: tuple[Copy, ...] = ()
    """The app's path is in a folder made of these copies, as by an ArtifactGenerator."""
    target_namespace: str | None = None
    """Replaces the namespace of every object, where the app's `namespace` is only a default."""
    ignore: str = ""
    """Lines as in a .sourceignore at the repository's root; they win over those files."""
    labels: dict[str, str] = {}
    """Set last on each object, but not on its pod template, as by `commonMetadata`."""
    annotations: dict[str, str] = {}
    """Set in the same way as `labels`."""


class JsonnetVariable(Section):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    """The variable's name."""
    value: str
    """Its value."""
    code: bool = False
    """Read the value as Jsonnet code."""


class Jsonnet(Section):
    ext_vars: tuple[JsonnetVariable, ...] = ()
    """External variables."""
    tlas: tuple[JsonnetVariable, ...] = ()
    """Top-level arguments."""
    libs: tuple[str, ...] = ()
    """Folders to import from, given from the repository's root."""


class ArgoCd(Section):
    application: str
    """The Application's name, as in .argocd-source-NAME.yaml, and the default name of its Helm release. It is
    NAMESPACE_NAME for an Application outside Argo CD's namespace."""
    parameters: tuple[str, ...] = ()
    """The `helm.values` that were its Helm parameters. The list in such a file replaces them, so one that the
    file lacks is an error."""
    jsonnet: Jsonnet = Jsonnet()
    """How .jsonnet files are evaluated."""
    allow_empty: bool = False
    """A path with no objects is no error."""
    namespace_labels: dict[str, str] = {}
    """With these or `namespaceAnnotations`, the app's Namespace is applied, and never pruned."""
    namespace_annotations: dict[str, str] = {}
    """Annotations for that Namespace."""


class Patch(Section):
    patch: str | dict[str, Any] | list[dict[str, Any]]
    """A strategic merge patch or a JSON patch, as in a kustomization."""
    target: dict[str, str] | None = None
    """Selects the objects to patch, as in a kustomization."""


class Command(Section):
    command: Annotated[tuple[str, ...], Field(min_length=1)]
    """The program and its arguments. It runs in the app's path and prints YAML or JSON."""
    trusted: bool = False
    """Must be true: the command runs the repository's code with the daemon's rights."""
    env: dict[str, str] = {}
    """More environment variables for it."""
    timeout: Duration = 60
    """How long it may run."""
    inputs: tuple[str, ...] | None = None
    """What it reads besides the app's path, from the repository's root. By default, everything."""
