"""What `tree` finds out about each app without a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gitsync.apps.declared.draft import Name
from gitsync.apps.tree.children import Child
from gitsync.cli.each_app import for_each_app
from gitsync.cli.no_cluster import without_cluster
from gitsync.config.app import App
from gitsync.engine.prepare.emptiness import why_empty
from gitsync.engine.prepare.trust import Bounds
from gitsync.engine.setup import Setup
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.objects import Json, ObjectId
from gitsync.render.job import Downloads
from gitsync.render.result import Render
from gitsync.source.sources import source_key

# Only a cluster knows the scope of other kinds.
_CLUSTER_WIDE = (
    "Namespace",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "PersistentVolume",
    "StorageClass",
)
_NAMESPACED = (
    *(
        "ConfigMap",
        "Secret",
        "Service",
        "ServiceAccount",
        "PersistentVolumeClaim",
        "Pod",
        "Role",
        "RoleBinding",
    ),
    *("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Ingress", "NetworkPolicy"),
)


@dataclass
class Entry:
    name: str
    parent: str | None = None
    declared_by: Name | None = None
    where: str = ""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "parent": self.parent,
            "declaredBy": self.declared_by and self.declared_by._asdict(),
            "where": self.where,
            "problems": self.problems,
            "notes": self.notes,
        }


async def survey(setup: Setup, names: Sequence[str], offline: bool) -> list[Entry]:
    async def entry_of(app: App) -> Entry:
        trees = found.registry.trees
        child, contents = (
            (trees.children.get(found.registry.in_trees(app.name)), trees.contents.get(app.name))
            if trees
            else (None, None)
        )
        entry = _as_declared(child) if child else Entry(app.name, where=str(setup.config_path or app.path))
        entry.name = app.name
        entry.notes += trees.listeners.notes.get(app.name, ()) if trees else ()
        root = found.registry.apps[app.declared.root] if app.declared else app
        if child and (child.problems or child.translated.is_unread):
            return entry
        if offline and source_key(app) != source_key(root):
            entry.notes += contents.unread if contents else ["its source is not fetched"]
            return entry
        try:
            if contents and contents.error:
                raise contents.error
            render = contents.render if contents and contents.render else await found.render(app)
        except GitsyncError as error:
            needs_login = child and child.translated.lacks_login and contents and contents.snapshot is None
            causes = map(str, error.problems) if isinstance(error, ManifestError) else [str(error)]
            (entry.notes if needs_login else entry.problems).extend(causes)
        else:
            entry.problems += map(str, _problems_in(app, render))
            entry.notes += (*render.unread, *render.notices)
        return entry

    async with without_cluster(setup, Downloads.NONE if offline else Downloads.NO_CHARTS) as found:
        return (await for_each_app(await found.select(names), entry_of))[0]


def _as_declared(child: Child) -> Entry:
    app, where = child.app, child.declaration.where() if child.declaration else ""
    entry = Entry(
        app.name, child.lineage.parent, child.declared_by, where, notes=list(child.translated.notes)
    )
    if child.waits:
        entry.notes.append(child.waits)
    else:
        entry.problems += map(str, child.problems)
    entry.notes += (
        ["it is suspended"] if app.suspend else ["it syncs only when asked"] if app.sync == "manual" else []
    )
    return entry


def _problems_in(app: App, render: Render) -> Iterator[Problem]:
    if emptiness := why_empty(render, app.repo):
        yield emptiness
    if not all(each.namespace for each in (app.limits, *app.limits_above)):
        return
    bounds = Bounds.of(app, "", None, None)
    for manifest in render.manifests:
        key = ObjectId.of(manifest.body)
        key = key._replace(namespace="" if key.kind in _CLUSTER_WIDE else key.namespace or bounds.namespace)
        is_built_in = "." not in key.group or key.group.endswith(".k8s.io")
        if is_built_in and key.kind in (*_CLUSTER_WIDE, *_NAMESPACED) and (cause := bounds.refusal(key)):
            yield Problem(cause, bounds.fix(key), str(manifest.origin), key)
