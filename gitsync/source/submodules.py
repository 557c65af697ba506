"""Grafts the commits that a tree's submodules name into that tree."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from gitsync.model.errors import SourceError
from gitsync.source import urls
from gitsync.source.listing import MAX_ENTRIES, ListedTree, join
from gitsync.source.process import GitFailed, Job
from gitsync.source.remote import Remote
from gitsync.source.repository import GitTree, Repository
from gitsync.source.tree import Entry
from gitsync.source.urls import Address

MAX_SUBMODULES = 100
_MAX_GITMODULES_BYTES = 2**20


def with_submodules(
    job: Job, tree: GitTree, written: Remote, repository_of: Callable[[Remote, Address], Repository]
) -> ListedTree:
    """`repository_of` takes a submodule's parent and its address, both as they are written."""
    mounts, remotes = {"": tree}, {"": written}
    waiting = [""]
    for mount in waiting:
        parent = mounts[mount]
        for path, (url, revision) in _declared(job, parent).items():
            place = join(mount, path)
            if len(mounts) > MAX_SUBMODULES:
                raise SourceError(
                    f"{tree.repository.remote} has over {MAX_SUBMODULES} submodules. Use fewer."
                )
            try:
                address = _address(remotes[mount], url)
                remotes[place] = remotes[mount].neighbour(address)
                child = repository_of(remotes[mount], address).commit(job, revision).tree
            except SourceError as error:
                raise SourceError(f"submodule {place}: {error}") from None
            assert isinstance(child, GitTree)
            mounts[place] = child
            waiting.append(place)
    return _GraftedTree(mounts) if len(mounts) > 1 else tree


def _declared(job: Job, tree: GitTree) -> dict[str, tuple[str, str]]:
    """The URL and commit for each path. As in Git, a submodule that .gitmodules lacks is not fetched."""
    if tree.entry(".gitmodules") is None:
        return {}
    (text,) = tree.read_within(job, [".gitmodules"], _MAX_GITMODULES_BYTES)
    try:
        arguments = ("config", "--file=-", "--no-includes", "--null", "--list")
        listing = job.git(tree.repository.cache.path, *arguments, stdin=text).decode(errors="replace")
    except GitFailed:
        raise SourceError(f".gitmodules in {tree.repository.remote} does not parse. Correct it.") from None
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for item in listing.split("\0"):
        key, _, value = item.partition("\n")
        section, _, name = key.rpartition(".")
        sections[section][name] = value
    declared = {}
    for settings in sections.values():
        path = settings.get("path", "").rstrip("/")
        entry = tree.entry(path)
        if entry and entry.kind == "submodule" and "url" in settings and settings.get("update") != "none":
            declared[path] = settings["url"], entry.id
    return declared


def _address(parent: Remote, url: str) -> Address:
    if url.startswith(("./", "../")):
        url = _relative(parent.address.url, url)
    elif url.startswith("/"):
        url = f"file://{url}"
    address = urls.parse(url)
    if address.scheme == "file" and parent.address.scheme != "file":
        raise SourceError("a remote repository may not point at local files. Give an https or ssh URL.")
    return address


def _relative(base: str, url: str) -> str:
    """Only the path changes, so no number of `..` reaches another host."""
    if "://" in base:
        scheme, _, host, *path = base.split("/")
        return f"{scheme}//{host}{posixpath.normpath(posixpath.join('/', *path, url))}"
    old_path = urls.parse(base).path
    return base.removesuffix(old_path) + posixpath.normpath(posixpath.join(old_path, url))


class _GraftedTree(ListedTree):
    def __init__(self, mounts: Mapping[str, GitTree]) -> None:
        if sum(len(names) for tree in mounts.values() for names in tree.directories.values()) > MAX_ENTRIES:
            raise SourceError(f"with its submodules the commit holds over {MAX_ENTRIES:,} files. Use fewer.")
        self._mounts = mounts
        directories = {
            join(mount, path).rstrip("/"): entries
            for mount, tree in mounts.items()
            for path, entries in tree.directories.items()
        }
        # Directories above a submodule hold more than Git's ids for them cover, so they get new ones.
        above = {path for mount in mounts for path in _ancestors(mount)}
        ids = {mount: tree.root.id for mount, tree in mounts.items()}
        for path in sorted(above, key=len, reverse=True):
            directories[path] = {
                name: Entry("directory", ids[join(path, name)]) if join(path, name) in ids else entry
                for name, entry in directories[path].items()
            }
            ids[path] = hashlib.sha256(repr(directories[path]).encode()).hexdigest()
        super().__init__(ids[""], directories)

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        by_mount = defaultdict(list)
        for path in paths:
            self.file(path)
            by_mount[next(parent for parent in _ancestors(path) if parent in self._mounts)].append(path)
        found: dict[str, bytes] = {}
        for mount, group in by_mount.items():
            inner = [path.removeprefix(mount).removeprefix("/") for path in group]
            try:
                found.update(zip(group, self._mounts[mount].read(inner, max_bytes), strict=True))
            except SourceError as error:
                raise SourceError(f"submodule {mount}: {error}" if mount else str(error)) from None
        return [found[path] for path in paths]


def _ancestors(path: str) -> list[str]:
    """Nearest first, ending with the root."""
    parts = path.split("/") if path else []
    return ["/".join(parts[:count]) for count in reversed(range(len(parts)))]
