"""What a repository may touch."""

from fnmatch import fnmatchcase

from gitsync.config.app import App
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, labels
from gitsync.state import layout


def out_of_bounds(app: App, namespace: str, key: ObjectId) -> str | None:
    """Why the app, whose own namespace is `namespace`, may neither write nor read this object."""
    confined = app.allowed_namespaces is not None
    if not key.namespace:
        allowed = not confined if app.allow_cluster_scoped is None else app.allow_cluster_scoped
        return None if allowed else "is cluster-wide, which this app may not touch without allowClusterScoped"
    if confined and not any(
        fnmatchcase(key.namespace, each) for each in (namespace, *(app.allowed_namespaces or ()))
    ):
        return f"is outside namespace {namespace}, and {key.namespace} is not in this app's allowedNamespaces"
    return None


def is_state(key: ObjectId, body: Json, state_namespace: str) -> bool:
    marked = marks.RECORD in labels(body) or marks.INVENTORY_OF in labels(body)
    return marked or (key.namespace == state_namespace and layout.is_reserved(key))
