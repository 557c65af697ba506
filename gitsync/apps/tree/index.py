"""Finds what the apps of the trees declare and render, for the declarations that name it."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from gitsync.apps.declared.draft import Name, names_of
from gitsync.apps.declared.translate import TRANSLATIONS
from gitsync.apps.tree.children import Child
from gitsync.apps.tree.contents import Contents, Declaration
from gitsync.config.app import App
from gitsync.config.limits import Limits
from gitsync.model.declarations import Tool
from gitsync.model.objects import Manifest, ObjectId, annotations, labels

# With one of these marks, what is in the cluster may not be what Git has.
_POLICIES = ("gitsync.dev/apply", "kustomize.toolkit.fluxcd.io/ssa", "kustomize.toolkit.fluxcd.io/reconcile")


def limits_below(holder: App, own: Child | None, declaration: Declaration | None) -> tuple[Limits, ...]:
    """What holds for the apps that this one declares.

    A project limits an Application's objects. If it lets that write to Argo CD's own namespace, then the
    Applications there answer to their own projects.
    """
    limits = holder.limits
    if own and declaration and own.lineage.kind == "Application" and declaration.tool is Tool.ARGO_CD:
        namespace, allowed = own.lineage.namespace, limits.allowed_namespaces
        key = ObjectId("argoproj.io", declaration.name.kind, namespace, declaration.name.name)
        is_allowed = allowed is None or any(fnmatchcase(namespace, each) for each in allowed)
        is_allowed &= limits.allowed_objects is None or any(
            each.matches(key) for each in limits.allowed_objects
        )
        if (
            is_allowed
            and declaration.name.namespace == namespace
            and not any(each.matches(key) for each in limits.denied_objects)
        ):
            return holder.limits_above
    return (
        holder.limits_above
        if limits.are_none or limits in holder.limits_above
        else (*holder.limits_above, limits)
    )


class Index:
    def __init__(self) -> None:
        self._declared: dict[Name, list[tuple[Declaration, tuple[Limits, ...]]]] = {}
        self._apps: Mapping[str, App] = {}
        self._contents: Mapping[str, Contents] = {}
        self._data: dict[str, tuple[object, dict[Name, Manifest]]] = {}

    def rebuild(
        self, apps: Mapping[str, App], children: Mapping[str, Child], contents: Mapping[str, Contents]
    ) -> bool:
        """`apps` come parents first. Returns whether any name now means something else."""
        before, self._declared, self._apps, self._contents = self._declared, {}, apps, contents
        self._data = {name: each for name, each in self._data.items() if name in apps}
        for name, app in apps.items():
            for each in contents[name].declarations if name in contents and app.children else ():
                if each.name.kind not in TRANSLATIONS:
                    entry = each, limits_below(app, children.get(name), each)
                    for key in (
                        names_of(each.resource()) if each.name.kind == "ArtifactGenerator" else [each.name]
                    ):
                        key = key._replace(namespace="") if key.kind == "AppProject" else key
                        self._declared.setdefault(key, []).append(entry)
        return before != self._declared

    def declared(self, name: Name, above: tuple[Limits, ...]) -> Declaration | None:
        visible = (each for each, limits in self._declared.get(name, ()) if above[: len(limits)] == limits)
        return next(visible, None)

    def rendered(self, name: Name, holder: str, above: tuple[Limits, ...]) -> Manifest | None:
        app = self._apps.get(holder)
        while (
            app
            and app.name in self._contents
            and (app.name == holder or limits_below(app, None, None) == above)
        ):
            if found := self._data_of(app).get(name):
                return found
            app = self._apps.get(app.declared.parent) if app.declared else None
        return None

    def _data_of(self, app: App) -> dict[Name, Manifest]:
        render = self._contents[app.name].render
        if app.name not in self._data or self._data[app.name][0] is not render:
            found = {}
            for each in render.manifests if render else ():
                key, marks = ObjectId.of(each.body), labels(each.body) | annotations(each.body)
                has_data = any(
                    isinstance(each.body.get(part), dict) for part in ("data", "stringData", "binaryData")
                )
                is_as_rendered = has_data and not each.unstable and marks.keys().isdisjoint(_POLICIES)
                if key.type in (("", "ConfigMap"), ("", "Secret")) and is_as_rendered:
                    found[Name(key.kind, key.namespace or app.namespace or "", key.name)] = each
            self._data[app.name] = render, found
        return self._data[app.name][1]
