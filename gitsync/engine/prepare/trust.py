"""What a repository may touch."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from gitsync.config.app import App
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

    @classmethod
    def of(cls, app: App, namespace: str, state_namespace: str | None, pod_namespace: str | None) -> "Bounds":
        """Both of gitsync's namespaces are None on another cluster.

        State is safe by its names, so an app may be told to share its namespace. A pod's is not: its
        configuration, keys and account are there for any object to overwrite or mount.
        """
        confined = app.allowed_namespaces is not None
        shared = None if app.namespace == state_namespace else state_namespace
        return cls(
            namespace,
            app.allowed_namespaces,
            not confined if app.allow_cluster_scoped is None else app.allow_cluster_scoped,
            frozenset(filter(None, (shared, pod_namespace) if confined else ())),
        )

    def refusal(self, key: ObjectId) -> str | None:
        """Why the app may neither write nor read this object."""
        if (place := key.name if key.type == kinds.NAMESPACE else key.namespace) in self.reserved:
            return f"is in gitsync's own namespace {place}, which a confined app never gets"
        if not key.namespace:
            refusal = "is cluster-wide, which this app may not touch without allowClusterScoped"
            return None if self.cluster_scoped else refusal
        if self.others is None or any(fnmatchcase(place, each) for each in (self.namespace, *self.others)):
            return None
        return f"is outside namespace {self.namespace}, and {place} is not in this app's allowedNamespaces"

    def fix(self, key: ObjectId) -> str:
        if key.namespace == self.namespace:
            return "Set `namespace` for this app in gitsync's configuration"
        return "Remove it, or ask whoever runs gitsync to allow it"


def is_state(key: ObjectId, body: Json, state_namespace: str) -> bool:
    marked = marks.RECORD in labels(body) or marks.INVENTORY_OF in labels(body)
    return marked or (key.namespace == state_namespace and layout.is_reserved(key))
