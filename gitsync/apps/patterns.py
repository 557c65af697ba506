"""The provider of an app for each directory that a path with `*` matches."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from gitsync.apps.tips import Tips
from gitsync.config.app import App
from gitsync.config.names import DIR
from gitsync.config.patterns import expand_pattern
from gitsync.model.errors import SourceError, UsageError
from gitsync.model.events import Listener, Notice
from gitsync.source.tree import Tree

MAX_APPS = 20_000


class Pattern:
    def __init__(
        self,
        app: App,
        tips: Tips,
        listener: Listener,
        state_namespace: str,
        recorded_paths: Callable[[], Mapping[str, str]],
    ) -> None:
        self.app, self._tips, self._listener = app, tips, listener
        self._state_namespace, self._recorded_paths = state_namespace, recorded_paths
        self._tree: Tree | None = None
        self._by_directory: dict[str, App | None] = {}

    def apps(self) -> Iterable[App]:
        """A directory that stays keeps the identical App."""
        tip, known = self._tips.of(self.app), self._by_directory
        if tip.snapshot is None or tip.snapshot.tree is not self._tree:
            directories = (
                matching_directories(self.app.path, tip.snapshot.tree) if tip.snapshot else self._recorded()
            )
            self._by_directory = {
                each: known[each] if each in known else self._app_for(each) for each in directories
            }
            self._tree = tip.snapshot.tree if tip.snapshot else None
        return filter(None, self._by_directory.values())

    def may_provide(self, name: str) -> bool:
        return self._tree is None and could_make(self.app, name)

    def _recorded(self) -> Collection[str]:
        """Until its repository can be read, its apps are those that have records."""
        found = []
        for name, path in self._recorded_paths().items():
            with suppress(UsageError, ValueError):
                if could_make(self.app, name) and expand_pattern(self.app, path).name == name:
                    found.append(path)
        return found

    def _app_for(self, directory: str) -> App | None:
        try:
            app = expand_pattern(self.app, directory)
        except UsageError as error:
            self._listener(Notice(self.app.name, str(error)))
            return None
        namespace = app.namespace or ""
        # Anyone who can add a directory could otherwise name it after gitsync's own namespace.
        is_reserved = namespace == self._state_namespace or namespace.startswith("kube-")
        if DIR in (self.app.namespace or "") and is_reserved:
            cause = f"directory {directory} is skipped: namespace {namespace} is reserved"
            self._listener(Notice(app.name, f"{cause}. Rename the directory"))
            return None
        return app


def could_make(pattern: App, name: str) -> bool:
    return fnmatchcase(name, pattern.name.replace(DIR, "*"))


def matching_directories(pattern: str, tree: Tree) -> list[str]:
    directories = [""]
    for part in pattern.split("/"):
        directories = [
            f"{parent}/{name}".lstrip("/")
            for parent in directories
            for name, entry in tree.children(parent).items()
            if entry.kind == "directory" and fnmatchcase(name, part) and (name[0] != "." or part[0] == ".")
        ]
        if len(directories) > MAX_APPS:
            raise SourceError(f"{pattern} matches more than {MAX_APPS} directories. Narrow it")
    return directories
