"""Fetch and render: from the configuration to each app's manifests. Needs no cluster."""

import asyncio
import difflib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gitsync.config.app import App
from gitsync.config.names import DIR
from gitsync.config.patterns import expand_pattern
from gitsync.model.errors import SourceError, UsageError
from gitsync.model.events import Listener, Notice
from gitsync.render.renderer import Renderer
from gitsync.source.directory import from_bytes
from gitsync.source.sources import Sources, source_key
from gitsync.source.tree import Snapshot, Tree

MAX_APPS_FROM_PATTERN = 20_000


@dataclass(frozen=True)
class _Expansion:
    pattern: App
    by_directory: dict[str, App | None]


@dataclass(frozen=True)
class _Known:
    apps: Sequence[App]
    patterns: list[tuple[App, Snapshot | None]]
    by_name: dict[str, App]


class Loader:
    def __init__(self, listener: Listener, stdin: bytes | None = None) -> None:
        self._listener, self._stdin = listener, stdin
        self.sources = Sources(listener)
        self.renderer = Renderer(listener)
        # Anyone who can add a directory could otherwise name it after gitsync's own namespace.
        self.state_namespace = ""
        self._latest: dict[Hashable, Snapshot] = {}
        self._first_fetches: dict[Hashable, asyncio.Task[Snapshot]] = {}
        self._expansions: dict[tuple[str, str, str], _Expansion] = {}
        self._known = _Known((), [], {})

    async def close(self) -> None:
        for task in self._first_fetches.values():
            task.cancel()
        await asyncio.gather(*self._first_fetches.values(), return_exceptions=True)
        await self.sources.close()

    async def fetch(self, app: App) -> Snapshot:
        """The commit last seen. A command asks the remote once, so all its apps see the same one."""
        key = source_key(app)
        if key in self._latest:
            return self._latest[key]
        self.prefetch(app)
        return await asyncio.shield(self._first_fetches[key])

    def latest(self, app: App) -> Snapshot | None:
        return self._latest.get(source_key(app))

    def forget(self, app: App) -> None:
        """Its source is no longer polled, so what was last seen will soon be wrong."""
        self._latest.pop(source_key(app), None)

    def prefetch(self, app: App) -> None:
        """Lets Git work while the caller loads the cluster's credentials."""
        if (key := source_key(app)) not in self._first_fetches:
            self._first_fetches[key] = asyncio.create_task(self.refresh(app))

    async def refresh(self, app: App) -> Snapshot:
        snapshot = from_bytes(self._stdin or b"") if app.repo == "-" else await self.sources.fetch(app)
        self._latest[source_key(app)] = snapshot
        return snapshot

    async def select(self, apps: Sequence[App], names: Sequence[str]) -> list[App]:
        """The named apps, or all of them, with `*` paths expanded."""
        plain = {app.name for app in apps if not app.is_pattern}
        for pattern in (app for app in apps if app.is_pattern):
            if not names or any(name not in plain and could_make(pattern, name) for name in names):
                await self.fetch(pattern)
        found = self.known_apps(apps)
        for name in names:
            if name not in found:
                near = difflib.get_close_matches(name, found, n=1)
                hint = (
                    f"Did you mean {near[0]}?" if near else f"It has: {', '.join(list(found)[:20]) or 'none'}"
                )
                raise UsageError(f"the configuration has no app named {name}. {hint}")
        return [found[name] for name in dict.fromkeys(names)] if names else list(found.values())

    def known_apps(self, apps: Sequence[App]) -> dict[str, App]:
        """Every app, as far as the commits seen so far tell. The configuration's own names win."""
        known = self._known
        if known.apps is not apps or any(
            self.latest(pattern) is not seen for pattern, seen in known.patterns
        ):
            patterns = [(app, self.latest(app)) for app in apps if app.is_pattern]
            found = {app.name: app for app in apps if not app.is_pattern}
            for pattern, snapshot in patterns:
                for app in self.expand(pattern, snapshot.tree) if snapshot else ():
                    if found.setdefault(app.name, app) is not app:
                        self._listener(Notice(app.name, name_taken(app)))
            self._known = _Known(apps, patterns, found)
        return self._known.by_name

    def may_have(self, apps: Sequence[App], name: str) -> bool:
        """A repository that has not been read may hold any directory."""
        if name in self.known_apps(apps):
            return True
        return any(seen is None and could_make(pattern, name) for pattern, seen in self._known.patterns)

    def expand(self, pattern: App, tree: Tree) -> list[App]:
        """One app for each matching directory. A directory that stays keeps the identical App."""
        key = (pattern.name, pattern.repo, pattern.path)
        earlier = self._expansions.get(key)
        known = earlier.by_directory if earlier and earlier.pattern == pattern else {}
        by_directory = {
            directory: known[directory] if directory in known else self._app_for(pattern, directory)
            for directory in _matching_directories(pattern.path, tree)
        }
        self._expansions[key] = _Expansion(pattern, by_directory)
        return [app for app in by_directory.values() if app]

    def _app_for(self, pattern: App, directory: str) -> App | None:
        try:
            app = expand_pattern(pattern, directory)
        except UsageError as error:
            self._listener(Notice(pattern.name, str(error)))
            return None
        namespace = app.namespace or ""
        if DIR in (pattern.namespace or "") and (
            namespace == self.state_namespace or namespace.startswith("kube-")
        ):
            message = (
                f"directory {directory} is skipped: namespace {namespace} is reserved. Rename the directory"
            )
            self._listener(Notice(app.name, message))
            return None
        return app


def could_make(pattern: App, name: str) -> bool:
    return fnmatchcase(name, pattern.name.replace(DIR, "*"))


def name_taken(app: App) -> str:
    return f"directory {app.path} is skipped: another app is already named {app.name}. Rename one of them"


def _matching_directories(pattern: str, tree: Tree) -> list[str]:
    directories = [""]
    for part in pattern.split("/"):
        directories = [
            f"{parent}/{name}".lstrip("/")
            for parent in directories
            for name, entry in tree.children(parent).items()
            if entry.kind == "directory" and fnmatchcase(name, part) and (name[0] != "." or part[0] == ".")
        ]
        if len(directories) > MAX_APPS_FROM_PATTERN:
            raise SourceError(f"{pattern} matches more than {MAX_APPS_FROM_PATTERN} directories. Narrow it")
    return directories
