"""Reads commits, trees and files from a cache, many through one git process."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen
from typing import Literal, NamedTuple

from gitsync.model.commit import Commit
from gitsync.model.errors import SourceError
from gitsync.source.cache import HISTORY
from gitsync.source.listing import MAX_DEPTH, MAX_ENTRIES, Directories, ListedTree, join
from gitsync.source.process import GitFailed, Job, git_setup
from gitsync.source.tree import Entry

MAX_METADATA_BYTES = 64 * 2**20
MAX_SUBJECT = 200
CAT_FILE = ("cat-file", "--batch")

# Few enough that the requests, and any complaints about them, fit in a pipe while we are not reading.
_BATCH = 100
_TREE_ENTRY = re.compile(rb"0*([0-7]+) ([^\0]*)\0(.{20})", re.DOTALL)
_KINDS: dict[bytes, Literal["directory", "link", "submodule", "executable"]] = {
    b"40000": "directory",
    b"120000": "link",
    b"160000": "submodule",
    b"100755": "executable",
}


class Damaged(GitFailed):
    """The cache lacks an object that it should have, or holds a broken one."""


class TooLarge(SourceError):
    def __init__(self, object_id: str, size: int) -> None:
        super().__init__(f"the Git object {object_id} has {size:,} bytes, too many to read. Split it.")
        self.object_id, self.size = object_id, size


class Object(NamedTuple):
    id: str
    data: bytes


class Reader:
    def __init__(self, job: Job, process: Popen[bytes]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._job, self._requests, self._answers, self._errors = (
            job,
            process.stdin,
            process.stdout,
            process.stderr,
        )
        os.set_blocking(self._errors.fileno(), False)

    def read(self, names: Sequence[str], max_bytes: int = MAX_METADATA_BYTES) -> list[Object | None]:
        found = []
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            try:
                os.write(self._requests.fileno(), "".join(f"{name}\n" for name in batch).encode())
            except BrokenPipeError:
                raise self._damage() from None
            found += [self._next(max_bytes) for _ in batch]
            self._errors.read()
        return found

    def _next(self, max_bytes: int) -> Object | None:
        match self._answers.readline().split():
            case [_, b"missing" | b"ambiguous"]:
                return None
            case [name, kind, size] if size.isdigit():
                if int(size) > max_bytes:
                    raise TooLarge(name.decode(), int(size))
                data = self._answers.read(int(size))
                self._answers.read(1)
                digest = hashlib.sha1(b"%s %s\0" % (kind, size), usedforsecurity=False)
                digest.update(data)
                if digest.hexdigest() == name.decode():
                    return Object(name.decode(), data)
        raise self._damage()

    def _damage(self) -> Damaged:
        self._job.pause()
        return Damaged((self._errors.read() or b"a broken object").decode(errors="replace"))


@contextmanager
def reading(job: Job, directory: Path) -> Iterator[Reader]:
    with job.start("git", CAT_FILE, git_setup(directory)) as process:
        yield Reader(job, process)


def describe(commit: Object) -> Commit:
    header, _, message = commit.data.decode(errors="replace").partition("\n\n")
    author = re.search(r"^author ([^<\n]*)", header, re.MULTILINE)
    subject = message.strip().partition("\n")[0].strip()
    return Commit(commit.id, author[1].strip()[:MAX_SUBJECT] if author else "", subject[:MAX_SUBJECT])


def root_of(commit: Object) -> str:
    return commit.data[len("tree ") :][:40].decode(errors="replace")


def _parents_of(commit: Object) -> tuple[str, ...]:
    header = commit.data.partition(b"\nauthor ")[0].decode(errors="replace")
    return tuple(re.findall(r"^parent ([0-9a-f]{40})$", header, re.MULTILINE))


def read_history(
    reader: Reader, tip: Object, known: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """The parents of the nearest commits. Those already `known` are not read again."""
    history = {tip.id: _parents_of(tip)}
    waiting = deque(history[tip.id])
    while waiting and len(history) < HISTORY:
        if (revision := waiting.popleft()) in history:
            continue
        if revision in known:
            history[revision] = known[revision]
        elif commit := reader.read([revision])[0]:
            history[revision] = _parents_of(commit)
        waiting += history.get(revision, ())
    return history


def read_directories(reader: Reader, root_id: str, previous: ListedTree | None) -> Directories:
    """A commit's whole listing. Directories that `previous` has too are shared with it, not read."""
    known: dict[str, dict[str, Entry]] = {}
    if previous:
        for path, entries in previous.directories.items():
            if entry := previous.entry(path):
                known[entry.id] = entries
    directories: Directories = {}
    level, count = {"": root_id}, 0
    for _ in range(MAX_DEPTH):
        new = list(set(level.values()) - known.keys())
        for tree_id, tree in zip(new, reader.read(new), strict=True):
            if tree is None:
                raise Damaged(f"the tree {tree_id} is missing")
            known[tree_id] = _entries_of(tree)
        count += sum(len(known[tree_id]) for tree_id in level.values())
        if count > MAX_ENTRIES:
            break
        directories |= {path: known[tree_id] for path, tree_id in level.items()}
        level = {
            join(path, name): entry.id
            for path in level
            for name, entry in directories[path].items()
            if entry.kind == "directory"
        }
        if not level:
            return directories
    raise SourceError(
        f"the commit holds over {MAX_ENTRIES:,} files or {MAX_DEPTH} levels of directories. "
        "Keep the manifests in a smaller repository."
    )


def _entries_of(tree: Object) -> dict[str, Entry]:
    entries = {}
    for mode, raw_name, raw_id in _TREE_ENTRY.findall(tree.data):
        name = raw_name.decode(errors="backslashreplace")
        # Renderers write these names to disk.
        if name.lower() in ("", ".", "..", ".git") or "/" in name:
            raise SourceError(f"the commit holds a file named {name!r}, which Git forbids. Remove it.")
        entries[name] = Entry(_KINDS.get(mode, "file"), raw_id.hex())
    return dict(sorted(entries.items()))
