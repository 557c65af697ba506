"""The folder that Flux's ArtifactGenerator makes of copies from a repository."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from gitsync.config.rendering import Copy
from gitsync.model import globs
from gitsync.model.fields import merged
from gitsync.model.objects import Manifest
from gitsync.model.yamltext import dump_yaml, load_documents
from gitsync.render.checkout import inside, refusal
from gitsync.render.edited_tree import beneath, directory_entry
from gitsync.render.result import Render
from gitsync.source.listing import Directories, ListedTree, join, walk
from gitsync.source.tree import Entry, Tree

_WHERE = "`flux.artifact`"


@dataclass(frozen=True)
class Artifact:
    """Holds no tree, so it can be kept and laid over an equal one."""

    sources: Mapping[str, Sequence[str]]  # for each file, those that are merged into it
    directories: Directories

    @classmethod
    def of(cls, tree: Tree, copies: Sequence[Copy]) -> "Artifact":
        sources: dict[str, list[str]] = {}
        for copy in copies:
            try:
                pairs = list(_copied(tree, copy, sources))
            except ValueError as error:
                raise refusal(_WHERE, str(error), "Simplify it.") from None
            if not pairs and (
                globs.has_wildcard(copy.source) or not tree.entry(inside("", copy.source, _WHERE))
            ):
                raise refusal(_WHERE, f"{copy.source} matches no file", "Check it, and that it is committed.")
            for target, source, is_merged in pairs:
                sources[target] = [*(sources.get(target, ()) if is_merged else ()), source]
        directories: Directories = defaultdict(dict)
        for path, files in sources.items():
            ids = hashlib.sha256(ascii([(each, tree.entry(each)) for each in files]).encode()).hexdigest()
            entry = Entry("file", ids)
            while path:
                path, name = posixpath.split(path)
                directories[path][name] = entry
                entry = Entry("directory", "")
        for path in sorted(directories, reverse=True):  # Children come before their parents.
            directories[path] = dict(sorted(directories[path].items()))
            if path:
                directories[posixpath.dirname(path)][posixpath.basename(path)] = directory_entry(
                    directories[path]
                )
        return cls(sources, dict(directories))

    def over(self, tree: Tree) -> Tree:
        return _ArtifactTree(tree, self)


def _copied(tree: Tree, copy: Copy, earlier: Iterable[str]) -> Iterator[tuple[str, str, bool]]:
    """Each file's new path, its old one, and whether it is merged: one within a copied folder never is."""
    pattern, target = inside("", copy.source, _WHERE), inside("", copy.to, _WHERE)

    def is_excluded(path: str) -> bool:
        return any(
            globs.matches(each, name) for each in copy.exclude for name in (path, posixpath.basename(path))
        )

    def copied(path: str, entry: Entry, new: str, within: str = "") -> Iterator[tuple[str, str, bool]]:
        if entry.kind in ("file", "executable"):
            yield new, path, copy.merge and not within
        for name, each in tree.children(path).items() if entry.kind == "directory" else ():
            if not is_excluded(join(within, name)):
                yield from copied(join(path, name), each, join(new, name), join(within, name))

    if globs.has_wildcard(pattern):
        # Only FOLDER/** leaves its folder behind, and ** is no more than *.
        above, one_level = pattern[:-2] if pattern.endswith("/**") else "", pattern.replace("**", "*")
        for path, each in walk(tree, globs.fixed_start(pattern)):
            if globs.matches(one_level, path) and not is_excluded(path):
                yield from copied(path, each, join(target, path.removeprefix(above)))
    elif (entry := tree.entry(pattern)) and (entry.kind == "directory" or not is_excluded(pattern)):
        is_into = entry.kind == "directory" or copy.to.endswith("/") or not target
        is_into = is_into or any(each.startswith(f"{target}/") for each in earlier)
        new = join(target, posixpath.basename(pattern)) if is_into else target
        yield from copied(pattern, entry, new.rstrip("/"))


class _ArtifactTree(ListedTree):
    def __init__(self, tree: Tree, artifact: Artifact) -> None:
        super().__init__(directory_entry(artifact.directories[""]).id, artifact.directories)
        self._tree, self.sources = tree, artifact.sources

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        wanted = [source for path in paths for source in self.sources[path]]
        contents = dict(zip(wanted, self._tree.read(wanted, max_bytes), strict=True))

        def content(files: Sequence[str]) -> bytes:
            if len(files) == 1:
                return contents[files[0]]
            values = (each.value for file in files for each in load_documents(contents[file], file))
            return dump_yaml(reduce(merged, values, {})).encode()

        return [content(self.sources[path]) for path in paths]


def copies_in(tree: Tree) -> Mapping[str, str]:
    """For each file of an artifact, the one that a person would edit."""
    tree = beneath(tree)
    return (
        {path: files[-1] for path, files in tree.sources.items()} if isinstance(tree, _ArtifactTree) else {}
    )


def in_repository(where: str, copies: Mapping[str, str]) -> str:
    file, colon, rest = where.partition(":")
    return copies.get(file, file) + colon + rest


def traced_to_repository(render: Render, copies: Mapping[str, str]) -> Render:
    def traced(manifests: tuple[Manifest, ...]) -> tuple[Manifest, ...]:
        origins = (replace(each.origin, file=in_repository(each.origin.file, copies)) for each in manifests)
        return tuple(replace(each, origin=origin) for each, origin in zip(manifests, origins, strict=True))

    if not copies:
        return render
    return replace(render, manifests=traced(render.manifests), declarations=traced(render.declarations))
