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
    """An app is one directory of a repository, which gitsync deploys as a unit."""

    name: str
    """Required. At most 63 lower-case letters, digits and hyphens."""
    repo: str
    """Required. A Git URL, an oci:// repository, or a directory."""
    ref: str | None = None
    """A branch, tag or commit; by default the remote's HEAD. For an artifact, a tag or digest."""
    semver: str | None = None
    """In place of `ref`: the newest tag in this range, such as 1.x."""
    tag_filter: str | None = None
    """A regular expression. `semver` considers only the tags that hold a match."""
    path: str = "."
    """The app's directory in the repository. With `*`, each matching directory becomes an app, and `{dir}`
    stands for its name."""
    namespace: str | None = None
    """The namespace for objects that name none; by default the pod's or the context's."""
    create_namespace: bool = False
    """Create that namespace if it is missing. It is never pruned."""
    interval: Duration = 60
    """How often the daemon polls the source."""
    timeout: Duration = 300
    """How long a sync may take, including the wait for health."""
    prune: Literal["guarded", "always", "never"] = "guarded"
    """What happens to objects that Git drops. `guarded` deletes them, but holds large or risky deletions for
    approval."""
    drift: Literal["revert", "report", "ignore"] = "revert"
    """What happens to changes that are made in the cluster."""
    depends_on: tuple[str, ...] = ()
    """Apps that must be healthy first. A cycle is an error."""
    sync: Literal["automatic", "manual"] = "automatic"
    """With `manual`, a change waits for `gitsync trigger`."""
    suspend: bool = False
    """Nothing is written, and drift is only reported."""
    children: bool = False
    """Turn the Apps, Flux resources and Argo CD resources that this app renders into apps of their own."""
    clusters: dict[str, str] | None = None
    """Run the app on each cluster that has all these labels. `{cluster}` and `{label.KEY}` then stand for
    that cluster's name and labels."""
    stages: tuple[Stage, ...] = ()
    """Each revision passes through these in order, and moves on only once it has been healthy."""

    auth: Auth | None = None
    """The credentials for `repo`."""
    plain_http: bool = False
    """Reach an oci:// `repo` without TLS."""
    submodules: bool = False
    """Fetch Git submodules."""
    signed_by: SignedBy | None = None
    """Accept only commits or artifacts that one of these has signed."""

    include: tuple[str, ...] = ()
    """Read only the files that match these patterns, which are written as in .gitignore, from the app's
    path."""
    exclude: tuple[str, ...] = ()
    """Skip the files that match these patterns."""
    helm: Helm = Helm()
    """How a chart is found and rendered."""
    kustomize: Kustomize = Kustomize()
    """How a kustomization is built."""
    patches: tuple[Patch, ...] = ()
    """Kustomize patches to lay over the rendered objects."""
    renderer: Command | None = None
    """A command that prints the manifests."""
    substitute: dict[str, str] | None = None
    """Values for `${NAME}` in manifests. Without this key or `substituteFrom`, nothing is substituted."""
    substitute_from: tuple[ObjectRef, ...] = ()
    """Objects whose keys are variables too. Later ones win, and `substitute` wins over all."""
    decryption: Decryption | None = None
    """The keys that may decrypt SOPS files."""
    flux: Flux | None = None
    """Read the repository as Flux does."""
    argocd: ArgoCd | None = None
    """Read the repository as Argo CD does."""

    ignore: tuple[IgnoreRule, ...] = ()
    """Fields that keep their live value."""
    health_checks: tuple[HealthCheck, ...] = ()
    """Your own rules for when objects are ready."""
    wait: bool = True
    """Wait until the objects are ready."""
    adopt: bool = False
    """Take over objects that another tool claims."""
    recreate: bool = False
    """Delete and create an object again when an immutable field changes."""
    prune_after_ready: bool | None = None
    """Prune after the app is ready (true) or before (false). By default that depends on the objects."""
    reload: bool = False
    """Restart pods when a ConfigMap or Secret that they use changes."""
    rollback_on_failure: bool = False
    """Return to the last healthy revision when a new one fails."""
    windows: tuple[Window, ...] = ()
    """The times at which the app may sync."""

    service_account: str | None = None
    """Impersonated for everything this app does: NAME in the app's namespace, or NAMESPACE/NAME."""
    cluster: ClusterRef | None = None
    """Deploy to this cluster, in place of the daemon's own."""
    allowed_namespaces: tuple[str, ...] | None = None
    """Confines the app to its own namespace and these patterns. `[]` leaves only its own."""
    allow_cluster_scoped: bool | None = None
    """Whether it may write cluster-scoped objects; by default true, but false for a confined app."""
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
