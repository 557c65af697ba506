"""The one list of apps, fed by providers."""

import difflib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from gitsync.apps.fleets import Fleets, by_declaration, is_same
from gitsync.apps.patterns import Pattern, could_make
from gitsync.apps.tips import Tips
from gitsync.apps.tree.surroundings import Surroundings
from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.config.settings import Settings
from gitsync.model.errors import UsageError
from gitsync.model.events import Listener, Notice

if TYPE_CHECKING:
    from gitsync.apps.tree.trees import Doubt, Trees


class Provider(Protocol):
    def apps(self) -> Iterable[App]:
        """As far as the commits seen so far tell."""

    def may_provide(self, name: str) -> bool:
        """Whether a source that has not been read yet may hold that app."""


@dataclass(frozen=True)
class Configured:
    listed: Sequence[App]

    def apps(self) -> Iterable[App]:
        return self.listed

    def may_provide(self, name: str) -> bool:
        return False


class Registry:
    """Of two apps with one name, the earlier provider's wins."""

    def __init__(self, tips: Tips, listener: Listener, state_namespace: str = "") -> None:
        self._tips, self._listener, self._state_namespace = tips, listener, state_namespace
        self._providers: list[Provider] = []
        self.patterns: list[Pattern] = []
        self.apps: Mapping[str, App] = {}
        self.trees: Trees | None = None
        self.changed: Callable[[], None] = lambda: None  # called when trees or stages have moved on
        self.fleets = Fleets()
        self._configured: Mapping[str, App] = {}
        self._grown: Mapping[str, App] = {}  # with those that are declared in Git

    def grow_trees(self, surroundings: Surroundings) -> "Trees":
        """From now on, what the apps with `children` declare are apps too."""
        from gitsync.apps.tree.trees import Trees  # Most commands never need it.

        def refresh() -> None:
            self.refresh()
            self.changed()

        self.fleets.records = surroundings.records
        surroundings = replace(surroundings, records=lambda: by_declaration(self.fleets.records()))
        self.trees = self.trees or Trees(self._tips, surroundings, refresh)
        self.refresh()
        return self.trees

    def configure(self, settings: Settings, recorded_paths: Callable[[], Mapping[str, str]] = dict) -> None:
        apps, self.fleets.clusters = settings.apps, settings.clusters
        self.patterns = [
            next((each for each in self.patterns if each.app == app), None)
            or Pattern(app, self._tips, self._listener, self._state_namespace, recorded_paths)
            for app in apps
            if app.is_pattern
        ]
        self._providers = [Configured([app for app in apps if not app.is_pattern]), *self.patterns]
        self.refresh()

    def refresh(self) -> None:
        """An app whose settings are the same stays the identical App."""
        found: dict[str, App] = {}
        for app in (app for provider in self._providers for app in provider.apps()):
            if app.name in found:
                cause = f"directory {app.path} is skipped: another app is already named {app.name}"
                self._listener(Notice(app.name, f"{cause}. Rename one of them"))
            else:
                known = self._configured.get(app.name)
                found[app.name] = known if known and is_same(known, app) else app
        self._configured, found = found, self.fleets.with_roots(found)
        if self.trees and (self.trees.children or any(app.children for app in found.values())):
            found = found | self.trees.grow(found)
        self._grown = found
        self._expand()

    def replace_targets(self) -> None:
        """Takes in what the stages have placed."""
        self._expand()
        self.changed()

    def _expand(self) -> None:
        found = self.fleets.expanded(self._grown, self._configured)
        if found.keys() != self.apps.keys() or any(self.apps[name] is not app for name, app in found.items()):
            self.apps = found

    def may_have(self, name: str, root: str | None = None) -> bool:
        """`root` is that of an app which was declared in Git."""
        if fleet := self.fleets.by_name.get(fleet_of(name)):
            return name in fleet.targets
        if name in self.apps or fleet_of(name) in self.apps:
            return name in self.apps
        is_in_a_tree = root in self.apps and self.apps[root or ""].children
        return is_in_a_tree or any(each.may_provide(fleet_of(name)) for each in self._providers)

    def dependencies(self, app: App) -> Sequence[str]:
        is_declared = self.trees and self.trees.children and self.in_trees(app.name) in self._grown
        is_own = app.member and not app.declared
        named = (
            self.trees.dependencies(self.in_trees(app.name))
            if self.trees and is_declared and not is_own
            else app.depends_on
        )
        return self.fleets.targets_for(app, named) if self.fleets.by_name else named

    def doubt(self, name: str) -> "Doubt | None":
        return self.trees.doubt(self.in_trees(name)) if self.trees else None

    def in_trees(self, name: str) -> str:
        """The trees know a fleet by its own name, unless its targets are roots."""
        return name if name in self._grown else fleet_of(name)

    def targets(self, name: str) -> list[App]:
        """Those of a fleet that have a revision to run. For any other app, itself."""
        if name in self.apps:
            return [self.apps[name]]
        return [app for each, app in self.apps.items() if fleet_of(each) == name]

    def with_descendants(self, names: Iterable[str]) -> list[str]:
        """Also those that have left Git. A fleet is listed, and so are its targets."""
        wanted = dict.fromkeys(
            each for name in names for each in (name, *(app.name for app in self.targets(name)))
        )
        children = self.trees.children.items() if self.trees else ()
        below = (
            name
            for name, child in children
            if self.trees and not wanted.keys().isdisjoint((child.lineage.root, *self.trees.ancestors(name)))
        )
        found = [
            *wanted,
            *(each for name in below for each in (name, *(app.name for app in self.targets(name)))),
        ]
        return [name for name in dict.fromkeys(found) if name in self.apps or name in self.fleets.by_name]

    async def select(
        self, names: Sequence[str], surroundings: Callable[[], Awaitable[Surroundings]]
    ) -> list[App]:
        """The named apps and their descendants, or all. Fetches and renders what it takes to know them."""
        for pattern in self.patterns:
            if not names or any(
                name not in self.apps and could_make(pattern.app, fleet_of(name)) for name in names
            ):
                await self._tips.snapshot(pattern.app)
        self.refresh()
        if any(app.children for app in self.apps.values()):
            await self.grow_trees(await surroundings()).settled()
        for name in names:
            if not self.targets(name):
                near = difflib.get_close_matches(name, self.apps, n=1)
                listed = ", ".join(list(self.apps)[:20]) or "none"
                hint = f"Did you mean {near[0]}?" if near else f"It has: {listed}"
                raise UsageError(f"the configuration has no app named {name}. {hint}")
        return [self.apps[name] for name in self.with_descendants(names or self.apps) if name in self.apps]

    async def close(self) -> None:
        if self.trees:
            await self.trees.close()
