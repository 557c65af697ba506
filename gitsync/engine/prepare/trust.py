"""What a repository may touch."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from gitsync.config.app import App
from gitsync.config.applying import Selector
from gitsync.config.limits import Limits
from gitsync.engine import kinds
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, labels
from gitsync.state import layout


@dataclass(frozen=True)
class Bounds:
    namespace: str  # the app's own
    others: tuple[str, ...] | None  # patterns; None for an app that is not confined
    cluster_scoped: bool
    reserved: frozenset[str] = frozenset()  # gitsync's own namespaces
    allowed: tuple[Selector, ...] | None = None
    denied: tuple[Selector, ...] = ()
    above: tuple["Bounds", ...] = ()  # of the apps that declared it

    @classmethod
    def of(
        cls, app: App, default_namespace: str, state_namespace: str | None, pod_namespace: str | None
    ) -> "Bounds":
        """Both of gitsync's namespaces are None on another cluster.

        State is safe by its names, so an app may be told to share its namespace. A pod's is not: its
        configuration, keys and account are there for any object to overwrite or mount.
        """

        def bounds(limits: Limits) -> Bounds:
            shared = None if limits.namespace == state_namespace else state_namespace
            reserved = filter(None, (shared, pod_namespace) if limits.allowed_namespaces is not None else ())
            return cls(
                limits.namespace or default_namespace,
                limits.allowed_namespaces,
                limits.allow_cluster_scoped,
                frozenset(reserved),
                limits.allowed_objects,
                limits.denied_objects,
            )

        return replace(bounds(app.limits), above=tuple(map(bounds, app.limits_above)))

    @property
    def is_confined(self) -> bool:
        return any(each.others is not None for each in (self, *self.above))

    def refusal(self, key: ObjectId) -> str | None:
        """Why the app may neither write nor read this object."""
        if cause := next(filter(None, (each.refusal(key) for each in self.above)), None):
            return f"{cause} (a limit of its parent)"
        if (place := key.name if key.type == kinds.NAMESPACE else key.namespace) in self.reserved:
            return f"is in gitsync's own namespace {place}, which a confined app never gets"
        if not key.namespace and not self.cluster_scoped:
            return "is cluster-wide, which this app may not touch without allowClusterScoped"
        if key.namespace and not (
            self.others is None or any(fnmatchcase(place, each) for each in (self.namespace, *self.others))
        ):
            return (
                f"is outside namespace {self.namespace}, and {place} is not in this app's allowedNamespaces"
            )
        if self.allowed is not None and not any(each.matches(key) for each in self.allowed):
            return "is not among this app's allowedObjects"
        return "is among this app's deniedObjects" if any(each.matches(key) for each in self.denied) else None

    def fix(self, key: ObjectId) -> str:
        if key.namespace == self.namespace and key.namespace in self.reserved:
            return "Set `namespace` for this app in gitsync's configuration"
        return "Remove it, or ask whoever runs gitsync to allow it"


def is_state(key: ObjectId, body: Json, state_namespace: str) -> bool:
    marked = marks.RECORD in labels(body) or marks.INVENTORY_OF in labels(body)
    return marked or (key.namespace == state_namespace and layout.is_reserved(key))
