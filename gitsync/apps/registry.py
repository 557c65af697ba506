"""The one list of apps, fed by providers."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from gitsync.apps.patterns import Pattern, could_make
from gitsync.apps.tips import Tips
from gitsync.config.app import App
from gitsync.model.errors import UsageError
from gitsync.model.events import Listener, Notice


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
                known = self.apps.get(app.name)
                found[app.name] = known if known and (known is app or _is_same(known, app)) else app
        self.apps = found

    def may_have(self, name: str) -> bool:
        return name in self.apps or any(each.may_provide(name) for each in self._providers)

    async def select(self, names: Sequence[str]) -> list[App]:
        """The named apps, or all of them. Fetches the sources that it takes to know them."""
        for pattern in self.patterns:
            if not names or any(name not in self.apps and could_make(pattern.app, name) for name in names):
                await self._tips.snapshot(pattern.app)
        self.refresh()
        for name in names:
            if name not in self.apps:
                near = difflib.get_close_matches(name, self.apps, n=1)
                listed = ", ".join(list(self.apps)[:20]) or "none"
                hint = f"Did you mean {near[0]}?" if near else f"It has: {listed}"
                raise UsageError(f"the configuration has no app named {name}. {hint}")
        return [self.apps[name] for name in dict.fromkeys(names or self.apps)]


def _is_same(one: App, other: App) -> bool:
    """As JSON, because in Python `true` equals `1`."""
    return one.model_dump_json() == other.model_dump_json()
