"""The one list of apps, fed by providers."""

import difflib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from gitsync.apps.patterns import Pattern, could_make
from gitsync.apps.tips import Tips
from gitsync.apps.tree.surroundings import Surroundings
from gitsync.config.app import App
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
        self.changed: Callable[[], None] = lambda: None  # called when the trees have moved on by themselves
        self._configured: Mapping[str, App] = {}

    def grow_trees(self, surroundings: Surroundings) -> "Trees":
        """From now on, what the apps with `children` declare are apps too."""
        from gitsync.apps.tree.trees import Trees  # Most commands never need it.

        def refresh() -> None:
            self.refresh()
            self.changed()

        self.trees = self.trees or Trees(self._tips, surroundings, refresh)
        self.refresh()
        return self.trees

    def configure(self, apps: Sequence[App], recorded_paths: Callable[[], Mapping[str, str]] = dict) -> None:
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
                found[app.name] = known if known and (known is app or _is_same(known, app)) else app
        self._configured = found
        if self.trees and (self.trees.children or any(app.children for app in found.values())):
            found = found | self.trees.grow(found)
        if found.keys() != self.apps.keys() or any(self.apps[name] is not app for name, app in found.items()):
            self.apps = found

    def may_have(self, name: str, root: str | None = None) -> bool:
        """`root` is that of an app which was declared in Git."""
        is_in_a_tree = root in self.apps and self.apps[root or ""].children
        return name in self.apps or is_in_a_tree or any(each.may_provide(name) for each in self._providers)

    def dependencies(self, app: App) -> Sequence[str]:
        return self.trees.dependencies(app.name) if self.trees and self.trees.children else app.depends_on

    def doubt(self, name: str) -> "Doubt | None":
        return self.trees.doubt(name) if self.trees else None

    def with_descendants(self, names: Iterable[str]) -> list[str]:
        """Also those that have left Git."""
        wanted = dict.fromkeys(names)
        children = self.trees.children.items() if self.trees else ()
        below = (
            name
            for name, child in children
            if self.trees and not wanted.keys().isdisjoint((child.lineage.root, *self.trees.ancestors(name)))
        )
        return [name for name in dict.fromkeys((*wanted, *below)) if name in self.apps]

    async def select(
        self, names: Sequence[str], surroundings: Callable[[], Awaitable[Surroundings]]
    ) -> list[App]:
        """The named apps and their descendants, or all. Fetches and renders what it takes to know them."""
        for pattern in self.patterns:
            if not names or any(name not in self.apps and could_make(pattern.app, name) for name in names):
                await self._tips.snapshot(pattern.app)
        self.refresh()
        if any(app.children for app in self.apps.values()):
            await self.grow_trees(await surroundings()).settled()
        for name in names:
            if name not in self.apps:
                near = difflib.get_close_matches(name, self.apps, n=1)
                listed = ", ".join(list(self.apps)[:20]) or "none"
                hint = f"Did you mean {near[0]}?" if near else f"It has: {listed}"
                raise UsageError(f"the configuration has no app named {name}. {hint}")
        return [self.apps[name] for name in self.with_descendants(names or self.apps)]

    async def close(self) -> None:
        if self.trees:
            await self.trees.close()


def _is_same(one: App, other: App) -> bool:
    """As JSON, because in Python `true` equals `1`."""
    return one.model_dump_json() == other.model_dump_json()
