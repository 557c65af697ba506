"""A directory's files as they are now, or standard input, as a snapshot."""

import hashlib
import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gitsync.model.commit import Commit
from gitsync.model.errors import SourceError
from gitsync.source.listing import MAX_DEPTH, MAX_ENTRIES, Directories, ListedTree, check_size, join
from gitsync.source.tree import Entry, Snapshot

STDIN_FILE = "stdin.yaml"

_SKIPPED = frozenset({".git", ".venv", "node_modules", "__pycache__"})
# Larger files are known by their size and times, so that a disk image beside the manifests costs nothing.
_MAX_HASHED_BYTES = 256 * 2**10
_MAX_HASHED_YAML_BYTES = 32 * 2**20
_STAMP = "stat:"
_SUBMODULE_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?([^"\n]*[^"\s/])', re.MULTILINE)


def read_directory(path: Path) -> Snapshot:
    tree = _DirectoryTree(path.absolute())
    return Snapshot(Commit(f"sha256:{tree.root.id}"), tree)


def from_bytes(data: bytes) -> Snapshot:
    tree = _OneFileTree(data)
    return Snapshot(Commit(f"sha256:{tree.root.id}"), tree)


class _OneFileTree(ListedTree):
    def __init__(self, data: bytes) -> None:
        entries = {STDIN_FILE: Entry("file", _digest(data))}
        super().__init__(_directory_id(entries), {"": entries})
        self._data = data

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        for path in paths:
            self.file(path)
            check_size(path, len(self._data), max_bytes)
        return [self._data for _ in paths]


class _DirectoryTree(ListedTree):
    def __init__(self, base: Path) -> None:
        self._base = base
        self._count = 0
        self._unreadable: dict[str, str] = {}
        directories: Directories = {}
        super().__init__(self._scan("", directories), directories)
        self.children("")

    def children(self, directory: str) -> Mapping[str, Entry]:
        # Listing an unreadable directory as empty would prune what it declares.
        if cause := self._unreadable.get(directory):
            raise SourceError(
                f"cannot list {self._base / directory}: {cause}. Check its path and permissions."
            )
        return super().children(directory)

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        return [self._read(path, max_bytes) for path in paths]

    def _read(self, path: str, max_bytes: int) -> bytes:
        entry, place = self.file(path), self._base / path
        try:
            if entry.kind == "link":
                data = os.fsencode(os.readlink(place))  # noqa: PTH115 - Path would normalise the target
            else:
                check_size(path, place.lstat().st_size, max_bytes)
                data = _content(str(place), max_bytes)
            found = _stamp(place.lstat()) if entry.id.startswith(_STAMP) else _digest(data)
        except OSError as error:
            raise SourceError(f"cannot read {place}: {error.strerror}. Check it and try again.") from None
        if found != entry.id:
            raise SourceError(f"{place} changed while it was being read. Try again.")
        return data

    def _scan(self, directory: str, directories: Directories) -> str:
        if directory.count("/") >= MAX_DEPTH or self._count > MAX_ENTRIES:
            raise SourceError(
                f"{self._base} holds over {MAX_ENTRIES:,} files or {MAX_DEPTH} levels of directories. "
                "Give the directory that holds the manifests."
            )
        try:
            with os.scandir(self._base / directory) as listing:
                items = sorted(listing, key=lambda item: item.name)
        except OSError as error:
            self._unreadable[directory] = error.strerror or "unreadable"
            return "unreadable"
        if directory and any(item.name == "pyvenv.cfg" for item in items):
            items = []
        self._count += len(items)
        entries = directories[directory] = {}
        for item in items:
            if item.name in _SKIPPED:
                continue
            if item.is_dir(follow_symlinks=False):
                path = join(directory, item.name)
                entries[item.name] = Entry("directory", self._scan(path, directories))
                if directories.get(path) == {} and _is_unfetched_submodule(self._base / path):
                    entries[item.name] = Entry("submodule", "unfetched")
                    del directories[path]
            elif entry := _file_entry(item):
                entries[item.name] = entry
        return _directory_id(entries)


def _is_unfetched_submodule(empty: Path) -> bool:
    """A clone leaves an empty folder in its place, which would pass for one whose objects were deleted."""
    folder = empty.resolve()
    for parent in folder.parents:
        with suppress(OSError):
            if (parent / ".gitmodules").is_file():
                text = (parent / ".gitmodules").read_text(errors="replace")
                if folder.relative_to(parent).as_posix() in _SUBMODULE_PATH.findall(text):
                    return not any(folder.iterdir())
            if (parent / ".git").exists():
                break
    return False


def _file_entry(item: os.DirEntry[str]) -> Entry | None:
    """None for sockets, pipes and devices, which Git could not hold either."""
    try:
        if item.is_symlink():
            return Entry("link", _digest(os.fsencode(os.readlink(item.path))))  # noqa: PTH115
        status = item.stat(follow_symlinks=False)
        if not stat.S_ISREG(status.st_mode):
            return None
        limit = _MAX_HASHED_YAML_BYTES if item.name.endswith((".yaml", ".yml")) else _MAX_HASHED_BYTES
        content_id = _stamp(status) if status.st_size > limit else _digest(_content(item.path, limit))
    except OSError:
        # Still listed: whoever needs the file learns why it cannot be read.
        return Entry("file", "unreadable")
    return Entry("executable" if status.st_mode & stat.S_IXUSR else "file", content_id)


def _content(path: str, limit: int) -> bytes:
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, limit) + 1)


def _stamp(status: os.stat_result) -> str:
    return (
        f"{_STAMP}{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _directory_id(entries: Mapping[str, Entry]) -> str:
    return _digest(os.fsencode("".join(f"{kind} {id_} {name}\0" for name, (kind, id_) in entries.items())))
