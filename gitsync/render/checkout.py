"""A tree as a render sees it: links stay inside it, sizes are limited, and every look is remembered."""

import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar, TypeVarTuple

from gitsync.model.errors import ManifestError, Problem, SourceError
from gitsync.model.yamltext import MAX_PARSED_BYTES, Document, load_documents
from gitsync.render.damage import refuse_damaged
from gitsync.render.reads import UNAVAILABLE, Recorder
from gitsync.source.listing import join
from gitsync.source.threads import HostNeeded, in_thread
from gitsync.source.tree import Entry, Tree

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

MAX_FILE_BYTES = 32 * 2**20
MAX_TOTAL_BYTES = 256 * 2**20
MAX_FILES = 100_000
MAX_LINKS = 40


class Found(NamedTuple):
    path: str  # with no link in it
    entry: Entry

    @property
    def is_directory(self) -> bool:
        return self.entry.kind == "directory"


def refusal(where: str, cause: str, fix: str = "") -> ManifestError:
    return ManifestError([Problem(cause, fix, where)])


def inside(directory: str, path: str, where: str) -> str:
    """`path` as seen from `directory`, normalised. Refuses one that leaves the repository."""
    joined = posixpath.normpath(posixpath.join(directory, path))
    if joined.partition("/")[0] in ("", ".."):
        raise refusal(
            where,
            f"the path {path} leaves the repository",
            "Use a path inside it, or give a directory that holds both as --from and the rest as --path.",
        )
    return "" if joined == "." else joined


class Checkout:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.reads = Recorder()
        # Each link that `find` passed, with the path it leads to.
        self.links: dict[str, str] = {}
        self._bytes_left = MAX_TOTAL_BYTES
        self._parsed_bytes_left = MAX_PARSED_BYTES
        self._files_left = MAX_FILES

    async def in_thread(self, step: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """For each step that may read a file or follow a link. It starts again if a file must be fetched."""

        def attempt() -> T:
            left = self._bytes_left, self._files_left
            try:
                return step(*arguments)
            except HostNeeded:
                self._bytes_left, self._files_left = left
                raise

        return await in_thread(attempt)

    def find(self, path: str) -> Found | None:
        """Follows links. Finding a directory does not depend on its content; `children` does."""
        return self._follow("", path, [])

    def _follow(self, current: str, path: str, passed: list[str]) -> Found | None:
        for name in path.split("/"):
            if name == "..":
                if not current:
                    raise _escaping(passed[-1])
                current = posixpath.dirname(current)
            elif name not in ("", "."):
                found = self._step(join(current, name), passed)
                if found is None:
                    return None
                current = found.path
        entry = self.tree.entry(current)
        return Found(current, entry) if entry else None

    def _step(self, path: str, passed: list[str]) -> Found | None:
        entry = self.tree.entry(path)
        if entry is None or entry.kind != "directory":
            self.reads.note_file(path, entry)
        if entry is None:
            return None
        if entry.kind == "submodule":
            raise unfetched_submodule(path)
        if entry.kind != "link":
            return Found(path, entry)
        passed.append(path)
        if len(passed) > MAX_LINKS:
            raise refusal(path, "this link leads round in a circle", "Point it at a file or folder.")
        target = os.fsdecode(self.read([path])[0])
        if target.startswith("/"):
            raise _escaping(path)
        if found := self._follow(posixpath.dirname(path), target, passed):
            self.links[path] = found.path
        return found

    def require(self, directory: str, path: str, where: str) -> Found:
        if found := self.find(inside(directory, path, where)):
            return found
        raise refusal(where, f"{path} does not exist", "Check its name, and that it is committed.")

    def read_named(self, directory: str, path: str, where: str) -> tuple[str, bytes]:
        """The real path and the content of a file that `where` names."""
        found = self.require(directory, path, where)
        if found.is_directory:
            self.children(found.path)
            raise refusal(where, f"{path} is a folder", "Name a file.")
        [data] = self.read([found.path])
        refuse_damaged({found.path: data})
        return found.path, data

    def children(self, directory: str) -> Mapping[str, Entry]:
        self.reads.note_file(directory, self.tree.entry(directory))
        return self.tree.children(directory)

    def count(self, files: int, where: str) -> None:
        self._files_left -= files
        if self._files_left < 0:
            raise SourceError(f"{where}: the app has over {MAX_FILES:,} files. Split it, or narrow its path.")

    def _spend(self, size: int, where: str) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            limit = f"{MAX_TOTAL_BYTES >> 20} MiB"
            raise SourceError(f"{where}: the app's files pass {limit}. Split it, or narrow its path.")

    def parse(self, data: bytes, path: str) -> list[Document]:
        """All files count together: a bomb spread over many files is a bomb too."""
        documents = load_documents(data, path)
        self._parsed_bytes_left -= sum(document.parsed_bytes for document in documents)
        if self._parsed_bytes_left < 0:
            limit = f"{MAX_PARSED_BYTES >> 20} MiB once parsed"
            raise SourceError(f"{path}: the app's files pass {limit}. Split it, or narrow its path.")
        return documents

    def read(self, paths: Sequence[str]) -> list[bytes]:
        if not paths:
            return []
        # Sizes are unknown until read, so a batch is taken only if each file fits its share of the limit.
        share = MAX_FILE_BYTES if len(paths) == 1 else min(MAX_FILE_BYTES, self._bytes_left // len(paths))
        try:
            contents = self.tree.read(paths, share)
        except SourceError:
            if share == MAX_FILE_BYTES:
                self.reads.files.update(dict.fromkeys(paths, UNAVAILABLE))
                raise
        else:
            self._spend(sum(map(len, contents)), paths[-1])
            return contents
        return self.read(paths[: len(paths) // 2]) + self.read(paths[len(paths) // 2 :])

    def read_folder(self, directory: str) -> dict[str, bytes]:
        """Every file below a directory by its relative path. A link gives a copy of what it leads to."""
        paths: dict[str, str] = {}
        self.children(directory)
        pending: list[tuple[str, str, tuple[str, ...]]] = [("", directory, (directory,))]
        while pending:
            shown, real, above = pending.pop()
            children = self.tree.children(real)
            self.count(len(children), real)
            for name, entry in children.items():
                found: Found | None = Found(path := join(real, name), entry)
                if entry.kind in ("link", "submodule"):
                    found = self.find(path)
                if found is None:
                    raise broken_link(path)
                if not found.is_directory:
                    paths[join(shown, name)] = found.path
                elif found.path in above:
                    raise circular_link(path)
                else:
                    if entry.kind == "link":
                        self.children(found.path)
                    pending.append((join(shown, name), found.path, (*above, found.path)))
        return dict(zip(paths, self.read(list(paths.values())), strict=True))


def _escaping(link: str) -> ManifestError:
    return refusal(link, "this link leaves the repository", "Commit the file itself, or link inside it.")


def broken_link(link: str) -> ManifestError:
    return refusal(link, "this link leads nowhere", "Commit what it points at, or delete it.")


def circular_link(link: str) -> ManifestError:
    return refusal(link, "this link leads to a folder that holds it", "Delete it, or point it elsewhere.")


def unfetched_submodule(path: str) -> ManifestError:
    fix = "Set `submodules: true` on the app (in a clone, run `git submodule update --init`), or exclude it."
    return refusal(path, "this is a Git submodule that was not fetched", fix)
