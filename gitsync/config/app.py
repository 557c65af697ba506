"""One app: a path in a repository, and how it reaches a cluster."""

from typing import Literal, Self

from pydantic import model_validator

from gitsync.config.applying import ClusterRef, HealthCheck, IgnoreRule, Selector, Window
from gitsync.config.base import Duration, Internal, Section
from gitsync.config.decryption import Decryption
from gitsync.config.limits import Declared, Limits
from gitsync.config.rendering import ArgoCd, Command, Flux, Helm, Kustomize, ObjectRef, Patch
from gitsync.config.source import Auth, SignedBy
from gitsync.config.stages import Member, Stage


class App(Section):
    name: str
    repo: str
    """A Git URL, an oci:// repository, or a directory."""
    ref: str | None = None
    """A branch, tag or commit; by default the remote's HEAD. For an artifact, a tag or digest."""
    semver: str | None = None
    """In place of `ref`: the newest tag in this range, such as 1.x."""
    tag_filter: str | None = None
    """A regular expression. `semver` considers only the tags that hold a match."""
    path: str = "."
    """With `*`, one app for each matching directory; `{dir}` then stands for the directory's name."""
    namespace: str | None = None
    """For objects that name none."""
    create_namespace: bool = False
    interval: Duration = 60
    timeout: Duration = 300
    prune: Literal["guarded", "always", "never"] = "guarded"
    drift: Literal["revert", "report", "ignore"] = "revert"
    depends_on: tuple[str, ...] = ()
    sync: Literal["automatic", "manual"] = "automatic"
    """With `manual`, a change waits for `gitsync trigger`."""
    suspend: bool = False
    """Nothing is written, and drift is only reported."""
    children: bool = False
    """The apps that it declares become apps: gitsync's own, Flux's and Argo CD's."""
    clusters: dict[str, str] | None = None
    """One target for each cluster with these labels; `{cluster}` and `{label.KEY}` then stand for its own."""
    stages: tuple[Stage, ...] = ()
    """A revision walks through these in order, and moves on only once it has been healthy."""

    auth: Auth | None = None
    plain_http: bool = False
    """Reach an oci:// `repo` without TLS."""
    submodules: bool = False
    signed_by: SignedBy | None = None

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    helm: Helm = Helm()
    kustomize: Kustomize = Kustomize()
    patches: tuple[Patch, ...] = ()
    renderer: Command | None = None
    substitute: dict[str, str] | None = None
    """Values for ${NAME} in manifests. Without this key nothing is substituted."""
    substitute_from: tuple[ObjectRef, ...] = ()
    """Their keys are variables too. Later ones win, and `substitute` wins over all."""
    decryption: Decryption | None = None
    flux: Flux | None = None
    """Read the repository as Flux does."""
    argocd: ArgoCd | None = None
    """Read the repository as Argo CD does."""

    ignore: tuple[IgnoreRule, ...] = ()
    health_checks: tuple[HealthCheck, ...] = ()
    wait: bool = True
    adopt: bool = False
    recreate: bool = False
    prune_after_ready: bool | None = None
    reload: bool = False
    rollback_on_failure: bool = False
    windows: tuple[Window, ...] = ()

    service_account: str | None = None
    """Impersonated for everything this app does: NAME in the app's namespace, or NAMESPACE/NAME."""
    cluster: ClusterRef | None = None
    allowed_namespaces: tuple[str, ...] | None = None
    """Patterns of further namespaces that the app may write to. Setting it confines the app."""
    allow_cluster_scoped: bool | None = None
    """By default true, but false for a confined app."""
    allowed_objects: tuple[Selector, ...] | None = None
    """If set, each object must match one of these."""
    denied_objects: tuple[Selector, ...] = ()
    """No object may match one of these."""

    declared: Internal[Declared | None] = None
    member: Internal[Member | None] = None
    # In a preview of another ref, the one that it is in place of.
    previews: Internal[str | None] = None
    # The secrets that its parent's render has put into its settings.
    secrets: Internal[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _one_way_to_read(self) -> Self:
        if self.flux and self.argocd:
            raise ValueError("give flux or argocd, not both")
        if self.cluster and self.clusters is not None:
            raise ValueError("give cluster or clusters, not both")
        return self

    @property
    def followed(self) -> str | None:
        """The ref or the range, as it is recorded. No ref holds a space."""
        return (
            f"{self.semver} (range){f' {self.tag_filter}' if self.tag_filter else ''}"
            if self.semver
            else self.ref
        )

    @property
    def recorded_ref(self) -> str | None:
        """A stage's target is at one commit of what its fleet follows."""
        return self.member.follows if self.member and self.is_placed else self.followed

    @property
    def stage(self) -> str | None:
        """None unless it is a target of a fleet, and empty if that has no stages."""
        return self.member.stage if self.member else None

    @property
    def is_placed(self) -> bool:
        return bool(self.member and self.member.placement)

    @property
    def is_fleet(self) -> bool:
        return bool(self.stages) or self.clusters is not None

    @property
    def limits(self) -> Limits:
        is_confined = self.allowed_namespaces is not None
        return Limits(
            namespace=self.namespace,
            service_account=self.service_account,
            allowed_namespaces=self.allowed_namespaces,
            allow_cluster_scoped=not is_confined
            if self.allow_cluster_scoped is None
            else self.allow_cluster_scoped,
            allowed_objects=self.allowed_objects,
            denied_objects=self.denied_objects,
        )

    @property
    def limits_above(self) -> tuple[Limits, ...]:
        return self.declared.above if self.declared else ()

    @property
    def is_pattern(self) -> bool:
        return "*" in self.path
