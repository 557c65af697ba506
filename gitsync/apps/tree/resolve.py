"""One pass from the roots down, over what their renders have declared so far. It starts nothing but reads."""

import posixpath
import re
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from gitsync.apps.declared.flux_sources import OWN_SOURCE
from gitsync.apps.declared.translate import TRANSLATIONS
from gitsync.apps.tree.children import Child, Translated, stand_in, translate
from gitsync.apps.tree.contents import Contents, Declaration
from gitsync.apps.tree.home import NOWHERE, Home
from gitsync.apps.tree.index import Index, limits_below
from gitsync.apps.tree.names import Names, identity_of
from gitsync.apps.tree.scope import Place, TreeScope
from gitsync.apps.tree.surroundings import ClusterReads, Surroundings, Unread
from gitsync.config.app import App
from gitsync.config.names import LABEL_RULE, is_dns_label
from gitsync.model.declarations import Tool
from gitsync.model.errors import Problem
from gitsync.model.masks import Masks
from gitsync.state.record import Lineage, Record

MAX_DEPTH = 16
MAX_APPS = 10_000

# What a root takes from a resource that declares the root itself, as `flux bootstrap` writes one.
_OF_A_RENDER = ("patches", "substitute", "substitute_from", "flux", "kustomize", "helm", "secrets")

Translations = dict[Declaration, tuple[TreeScope, list[Translated]]]


@dataclass
class Known:
    """What a pass starts from."""

    surroundings: Surroundings
    reads: ClusterReads | None
    index: Index = field(default_factory=Index)
    contents: dict[str, Contents] = field(default_factory=dict)
    homes: dict[str, Home] = field(default_factory=dict)
    translations: Translations = field(default_factory=dict)
    children: Mapping[str, Child] = field(default_factory=dict)

    def place(self, root: App, parent: App, own: Child | None, declaration: Declaration | None) -> Place:
        render = self.contents[root.name].render if root.name in self.contents else None
        arguments = (
            "".join(
                str(each.body.get("spec")) for each in render.controllers if each.body["kind"] == "Deployment"
            )
            if render
            else ""
        )
        account = re.search(r"--default-service-account=([\w.-]+)", arguments)
        return Place(
            root,
            self.homes.get(root.name, NOWHERE),
            parent,
            limits_below(parent, own, declaration),
            account[1] if account else "",
        )

    def scope(self, place: Place) -> TreeScope:
        return TreeScope(place, self.index, self.reads, self.surroundings)


class Pass:
    def __init__(self, known: Known, configured: Mapping[str, App], records: Mapping[str, Record]) -> None:
        self._known, self._configured, self._records = known, configured, records
        self._names = Names(
            configured, records, {name: each.lineage for name, each in known.children.items()}
        )
        self.apps = {name: app for name, app in configured.items() if app.children}  # parents first
        self.children: dict[str, Child] = {}
        self.own_settings: dict[str, dict[str, object]] = {}  # for the roots that declare themselves
        # The resources that are a root itself. `flux bootstrap` and the Flux Operator make one unasked.
        self.of_roots = {(name, OWN_SOURCE._replace(kind="Kustomization")) for name in self.apps}
        self.translations: Translations = {}
        self._first: dict[object, Child] = {}  # by identity
        self._places: dict[object, Place] = {}

    def run(self) -> None:
        parents = deque((app, app, 1) for app in self.apps.values())
        while parents:
            root, parent, depth = parents.popleft()
            contents = self._known.contents.get(parent.name)
            for declaration in contents.declarations if contents and parent.children else ():
                if declaration.name.kind in TRANSLATIONS or declaration.name.kind == "ApplicationSet":
                    for child in self._children_of(root, parent, declaration, depth):
                        self.children[child.app.name], self.apps[child.app.name] = child, child.app
                        parents.append((root, child.app, depth + 1))
                if len(self.children) > MAX_APPS:
                    return

    def place(self, root: App, parent: App, declaration: Declaration | None) -> Place:
        key = parent.name, declaration and declaration.name[:2]
        if key not in self._places:
            self._places[key] = self._known.place(root, parent, self.children.get(parent.name), declaration)
        return self._places[key]

    def stop(self, child: Child, *problems: Problem) -> None:
        root = self._configured[child.lineage.root]
        place = self.place(root, self.apps[child.lineage.parent], child.declaration)
        self.apps[child.app.name] = child.app = self._stopped(
            child.app.name, place, (*child.problems, *problems)
        )

    def _children_of(self, root: App, parent: App, declaration: Declaration, depth: int) -> list[Child]:
        place, name = self.place(root, parent, declaration), declaration.name
        lineage = Lineage(
            parent=parent.name,
            root=root.name,
            kind=name.kind,
            namespace=name.namespace,
            name=name.name,
            made_by=declaration.made_by,
        )
        try:
            scope, translated = self._translated(declaration, place)
        except Unread:
            earlier = (
                each
                for each in self._known.children.values()
                if identity_of(each.lineage)[:2] == (root.name, name)
            )
            return [replace(each, is_pending=True) for each in earlier if each.app.name not in self.apps]
        children = []
        for each in translated:
            if (
                each.app
                and (parent is root or not place.above)
                and declaration.tool is not Tool.GITSYNC
                and _is_same_place(each.app, root)
            ):
                self.own_settings[root.name] = _own_settings(root, each.app)
                self.of_roots.add((root.name, name))
                continue
            if self._manages_itself(lineage.but(part=each.part), declaration):
                continue
            is_automatic = not each.app or not (each.app.suspend or each.app.sync == "manual")
            child = Child(parent, lineage.but(part=each.part, is_automatic=is_automatic), declaration, each)
            child.uses, child.is_unsure = (declaration, *scope.found.values()), scope.has_missed
            given = self._names.give(identity_of(child.lineage), each.app)
            causes = (
                Problem(f"{name}: {cause}", where=declaration.where())
                for cause in self._against(child, given, depth)
            )
            problems = (*each.problems, *causes)
            child.app = (
                each.under(given) if each.app and not problems else self._stopped(given, place, problems)
            )
            children.append(child)
        return children

    def _manages_itself(self, lineage: Lineage, declaration: Declaration) -> bool:
        """As an app of apps does whose folder holds the very resource that it was started with."""
        first, ancestor = self._first.get(identity_of(lineage)), self.children.get(lineage.parent)
        while first and ancestor and ancestor is not first:
            ancestor = self.children.get(ancestor.lineage.parent)
        earlier = first.declaration if first and ancestor and declaration.tool is not Tool.GITSYNC else None
        return bool(earlier and earlier.body.get("spec") == declaration.body.get("spec"))

    def _translated(self, declaration: Declaration, place: Place) -> tuple[TreeScope, list[Translated]]:
        known = self._known.translations.get(declaration)
        # A problem names a line, which may have moved.
        if not (
            known
            and _is_same(known[0].place, place)
            and known[0].still_holds()
            and not any(each.problems for each in known[1])
        ):
            render, scope = self._known.contents[place.parent.name].render, self._known.scope(place)
            known = scope, translate(declaration, scope, render.masks if render else Masks())
        self.translations[declaration] = known
        return known

    def _against(self, child: Child, name: str, depth: int) -> Collection[str]:
        app, lineage = child.translated.app, child.lineage
        first, ancestor = self._first.setdefault(identity_of(lineage), child), self.apps.get(lineage.parent)
        while app and ancestor and not _is_same_place(app, ancestor):
            ancestor = self.apps.get(ancestor.declared.parent) if ancestor.declared else None
        if app and ancestor and not app.helm.release_name:
            return [f"it has the files of app {ancestor.name}, which makes a cycle. Give it another path"]
        if first is not child and first.declaration:
            return [f"app {first.lineage.parent} declares it too, at {first.declaration.where()}. Remove one"]
        if depth > MAX_DEPTH or len(self.children) >= MAX_APPS:
            return [f"a tree may be {MAX_DEPTH} deep and have {MAX_APPS:,} apps, and this is more"]
        if (
            lineage.kind == "App"
            and name != lineage.name
            and not (child.declaration and child.declaration.problems)
        ):
            return [
                "another app has this name. Rename it"
                if is_dns_label(lineage.name)
                else f"this is not a valid app name; {LABEL_RULE}"
            ]
        return []

    def _stopped(self, name: str, place: Place, problems: tuple[Problem, ...]) -> App:
        last = self._known.children.get(name)
        return stand_in(name, place, last.app if last else None, self._records.get(name), problems=problems)

    def add_undeclared(self, is_busy: bool) -> None:
        """The children with a record and no declaration. One has left Git only if its parent is known."""
        for name, record in self._records.items():
            lineage, last = record.status.lineage, self._known.children.get(name)
            if (
                name in self.apps
                or name in self._configured
                or not lineage
                or record.is_spent
                or record.status.left_behind
            ):
                continue
            if (root := self._configured.get(lineage.root)) is None or not root.children:
                continue
            parent, made_by = self._living_ancestor(lineage)
            contents = self._known.contents.get(parent.name)
            if is_busy:
                if last:
                    self.children[name] = replace(
                        last, declaration=None, uses=(), translated=Translated(), is_pending=True
                    )
                continue
            place = self.place(root, parent, None)
            has_failed = bool(parent.declared and parent.declared.problems) or bool(
                contents and contents.error
            )
            has_failed |= bool(contents) and any(
                each.problems and each.name.name in made_by
                for each in (contents.declarations if contents else ())
            )
            if has_failed and not lineage.is_gone:
                waits = f"what app {parent.name} declares is not known, as that does not render"
                self.children[name] = Child(
                    self._stopped(name, place, (Problem(waits),)), lineage, waits=waits
                )
            else:
                # What it has made was within the limits of its own time.
                app = stand_in(name, replace(place, above=parent.limits_above), None, record, is_gone=True)
                self.children[name] = Child(app, lineage.but(is_gone=True))

    def _living_ancestor(self, lineage: Lineage) -> tuple[App, tuple[str, str]]:
        """And the names of what it held for this line: a set, or else the resource itself."""
        for _ in range(MAX_DEPTH + 1):
            record = self._records.get(lineage.parent)
            if lineage.parent in self.apps or not (record and record.status.lineage):
                break
            lineage = record.status.lineage
        return self.apps.get(lineage.parent) or self.apps[lineage.root], (lineage.made_by, lineage.name)


def _is_same(one: Place, other: Place) -> bool:
    return one.root is other.root and one.parent is other.parent and one == other


def _is_same_place(one: App, other: App) -> bool:
    def place(app: App) -> tuple[object, ...]:
        return (
            app.repo,
            app.followed,
            posixpath.normpath(f"/{app.path.lstrip('/')}"),
            (app.flux and app.flux.artifact) or (),
        )

    return not (one.helm.chart or other.helm.chart) and place(one) == place(other)


def _own_settings(root: App, declared: App) -> dict[str, object]:
    """None unless it would change the render, which then costs a second one."""
    helm = declared.helm
    changes: list[object] = [
        declared.patches,
        declared.substitute,
        declared.substitute_from,
        declared.kustomize.edits,
    ]
    changes += [
        declared.flux
        and (declared.flux.target_namespace or declared.flux.labels or declared.flux.annotations),
        helm.values,
        helm.values_files,
        helm.parameters,
    ]
    settings: dict[str, object] = {name: getattr(declared, name) for name in _OF_A_RENDER if any(changes)}
    return settings | ({"prune": "never"} if declared.prune == "never" != root.prune else {})
