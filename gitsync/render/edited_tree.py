"""A tree with some files taken out and others written over, as another tool would have prepared it."""

import hashlib
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gitsync.source.tree import Entry, Tree

# By path: the new content, or None for a file that is taken out.
Edits = Mapping[str, bytes | None]


@dataclass(frozen=True)
class Overlay:
    """Holds no tree, so it can be kept and laid over an equal one."""

    directories: dict[str, dict[str, Entry]] = field(default_factory=dict)
    edits: Edits = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree, edits: Edits) -> "Overlay":
        directories: dict[str, dict[str, Entry]] = {}
        for path in edits:
            while path:
                path = posixpath.dirname(path)
                if path not in directories:
                    directories[path] = dict(tree.children(path))

        def put(path: str, entry: Entry | None) -> None:
            parent, name = posixpath.split(path)
            if entry:
                directories[parent][name] = entry
            else:
                del directories[parent][name]

        for path, data in edits.items():
            put(path, None if data is None else Entry("file", hashlib.sha256(data).hexdigest()))
        for path in sorted(directories, reverse=True):  # Children come before their parents.
            children = directories[path] = dict(sorted(directories[path].items()))
            if path:
                put(path, directory_entry(children) if children else None)
        return cls(directories, edits)

    def over(self, tree: Tree) -> Tree:
        return _EditedTree(tree, self) if self.edits else tree


def directory_entry(children: Mapping[str, Entry]) -> Entry:
    return Entry("directory", hashlib.sha256(ascii(children).encode()).hexdigest())


def beneath(tree: Tree) -> Tree:
    """Without its last edits."""
    return tree.original if isinstance(tree, _EditedTree) else tree


class _EditedTree(Tree):
    def __init__(self, tree: Tree, overlay: Overlay) -> None:
        self.original, self._directories, self._edits = tree, overlay.directories, overlay.edits

    def entry(self, path: str) -> Entry | None:
        if not path:
            return directory_entry(self._directories[""])
        parent, name = posixpath.split(path)
        return (
            self._directories[parent].get(name) if parent in self._directories else self.original.entry(path)
        )

    def children(self, directory: str) -> Mapping[str, Entry]:
        edited = self._directories.get(directory)
        return self.original.children(directory) if edited is None else edited

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        others = iter(self.original.read([path for path in paths if path not in self._edits], max_bytes))
        return [(self._edits[path] or b"") if path in self._edits else next(others) for path in paths]
