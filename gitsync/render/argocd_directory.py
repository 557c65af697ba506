"""Which files Argo CD reads in a folder that is neither a kustomization nor a chart."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from gitsync.config.app import App
from gitsync.render.checkout import Checkout
from gitsync.render.edited_tree import Edits
from gitsync.render.plain import BUILD_FILES
from gitsync.source.listing import join, walk

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonnet")
_ALL_FOLDERS = "/*/"


def is_plain_folder(app: App, names: Iterable[str]) -> bool:
    """Also where the app's patterns leave out the file that would say otherwise."""
    return not any(name in BUILD_FILES and _is_wanted(app, name) for name in names)


def as_plain_folder(app: App, checkout: Checkout, directory: str) -> tuple[App, Edits]:
    """Argo CD builds nothing below it. What it passes over stays there, for Jsonnet to import."""
    names, is_flat = checkout.children(directory), _ALL_FOLDERS in app.exclude
    entries = walk(checkout.tree, directory)
    excluded, hidden = [_ALL_FOLDERS] if is_flat else [], list[str]()
    for path, entry in (
        ((join(directory, name), each) for name, each in names.items()) if is_flat else entries
    ):
        shown = path.removeprefix(join(directory, ""))
        if entry.kind == "directory":
            continue
        if posixpath.basename(path) in BUILD_FILES:
            hidden.append(path)
        elif (path.lower().endswith(_SUFFIXES) or entry.kind == "link") and not (
            path.endswith(_SUFFIXES) and _is_wanted(app, shown)
        ):
            excluded.append("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", shown))
    return app.model_copy(update={"include": (), "exclude": tuple(excluded)}), dict.fromkeys(hidden)


def _is_wanted(app: App, path: str) -> bool:
    """A pattern is for the whole path from the app's folder, and its * also crosses slashes."""

    def matches(pattern: str) -> bool:
        return fnmatchcase(path, pattern.removeprefix("/") + "*" * (pattern == _ALL_FOLDERS))

    return not any(map(matches, app.exclude)) and (not app.include or any(map(matches, app.include)))
