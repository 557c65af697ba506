"""The layers of an artifact as one tree of files. Nothing is unpacked to disk."""

import gzip
import hashlib
import io
import posixpath
import stat
import tarfile
import threading
import zlib
from collections.abc import Sequence
from typing import Literal

from gitsync.model.errors import SourceError
from gitsync.source.listing import MAX_DEPTH, Directories, ListedTree, check_size, join
from gitsync.source.registry import Descriptor, Manifest
from gitsync.source.tree import Entry

MAX_PACKED_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 100 * 2**20
MAX_FILES = 100_000
MAX_LAYERS = 1000

_TITLE = "org.opencontainers.image.title"
_UNPACK = "io.deis.oras.content.unpack"
_PROVENANCE = "application/vnd.cncf.helm.chart.provenance.v1.prov"
_DAMAGED = "a layer is damaged, or is no tar archive. Push the artifact again."
# An archive lies whole in memory while it is read.
_one_at_a_time = threading.Lock()


def content_layers(manifest: Manifest) -> list[Descriptor]:
    layers = [layer for layer in manifest.layers or () if layer.media_type != _PROVENANCE]
    if not layers or not all(layer.note(_TITLE) or "tar" in layer.media_type for layer in layers):
        raise SourceError(
            f"it holds {manifest.found}, which is not files. "
            "Push with `flux push artifact` or `oras push`, or leave such tags out with tagFilter."
        )
    if len(layers) > MAX_LAYERS or sum(layer.size for layer in layers) > MAX_PACKED_BYTES:
        raise SourceError(f"it is over {MAX_PACKED_BYTES >> 20} MiB or {MAX_LAYERS} layers. Split it.")
    return layers


def unpack(layers: Sequence[tuple[Descriptor, bytes]]) -> "ArtifactTree":
    """Blocks."""
    files = _Files()
    with _one_at_a_time:
        for layer, data in layers:
            if _is_archive(layer, is_alone=len(layers) == 1):
                files.add_archive(data)
            else:
                files.add(layer.note(_TITLE), "file", data)
    return ArtifactTree(files.directories, files.contents)


def _is_archive(layer: Descriptor, is_alone: bool) -> bool:
    """oras calls a bare file a tar, too."""
    title = layer.note(_TITLE)
    is_named_so = is_alone and title.endswith((".tar", ".tgz", ".tar.gz"))
    return not title or is_named_so or layer.note(_UNPACK) == "true" or layer.media_type.endswith("gzip")


class ArtifactTree(ListedTree):
    """Keeps its files compressed, as a few revisions of each source stay in memory."""

    def __init__(self, directories: Directories, contents: dict[str, bytes]) -> None:
        ids: dict[str, str] = {}
        for path in sorted(directories, key=len, reverse=True):
            directories[path] = {
                name: Entry("directory", ids[join(path, name)]) if entry.kind == "directory" else entry
                for name, entry in sorted(directories[path].items())
            }
            ids[path] = hashlib.sha256(ascii(directories[path]).encode()).hexdigest()
        super().__init__(ids[""], directories)
        self._contents = contents

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        found = []
        for path in paths:
            found.append(zlib.decompress(self._contents[self.file(path).id]))
            check_size(path, len(found[-1]), max_bytes)
        return found


class _Files:
    def __init__(self) -> None:
        self.directories: Directories = {"": {}}
        self.contents: dict[str, bytes] = {}
        self._bytes_left, self._entries_left = MAX_UNPACKED_BYTES, MAX_FILES

    def add_archive(self, data: bytes) -> None:
        try:
            if data.startswith(b"\x1f\x8b"):
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(self._bytes_left + 1)
            self._spend(len(data), 0)
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
                for member in archive:
                    self._add_member(archive, member)
                # tarfile takes a broken header for the end, and the files after it would be pruned.
                rest = len(data) - archive.offset
                if rest < tarfile.BLOCKSIZE or data.count(0, archive.offset) != rest:
                    raise SourceError(_DAMAGED)
        except (tarfile.TarError, zlib.error, OSError, EOFError, ValueError, RecursionError):
            raise SourceError(_DAMAGED) from None

    def _add_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        self._spend(0, 1)
        if member.isdir():
            self._directory(_within(member.name))
        elif member.issym():
            _within(posixpath.join(posixpath.dirname(member.name), member.linkname), member.name, dots=True)
            self.add(member.name, "link", member.linkname.encode(errors="surrogateescape"))
        elif member.islnk():
            directory, _, name = _within(member.linkname, member.name).rpartition("/")
            entry = self.directories.get(directory, {}).get(name)
            if entry is None or entry.kind not in ("file", "executable"):
                raise SourceError(_DAMAGED)
            self._place(_within(member.name), entry)
        elif member.isfile() and not member.issparse() and (content := archive.extractfile(member)):
            self.add(member.name, "executable" if member.mode & stat.S_IXUSR else "file", content.read())
        else:
            raise SourceError(f"{member.name[:200]!r} is not a file, folder or link. Push it without that.")

    def add(self, name: str, kind: Literal["file", "executable", "link"], data: bytes) -> None:
        entry = Entry(kind, hashlib.sha256(data).hexdigest())
        self._place(_within(name), entry)
        self.contents[entry.id] = zlib.compress(data, 1)

    def _place(self, path: str, entry: Entry) -> None:
        directory, _, name = path.rpartition("/")
        if not name or name in (entries := self._directory(directory)):
            raise SourceError(f"it holds {path[:200]!r} twice. Push each path once.")
        entries[name] = entry

    def _directory(self, path: str) -> dict[str, Entry]:
        if path not in self.directories:
            self._spend(0, 1)
            self._place(path, Entry("directory", ""))
            self.directories[path] = {}
        return self.directories[path]

    def _spend(self, size: int, entries: int) -> None:
        self._bytes_left -= size
        self._entries_left -= entries
        if min(self._bytes_left, self._entries_left) < 0:
            limits = f"{MAX_UNPACKED_BYTES >> 20} MiB or {MAX_FILES:,} files"
            raise SourceError(f"it unpacks to over {limits}. Split it.")


def _within(name: str, shown: str = "", dots: bool = False) -> str:
    """The path from the artifact's root. Only the target of a link may hold `..`."""
    path = posixpath.normpath(name)
    if name.startswith("/") or ".." in (path if dots else name).split("/"):
        raise SourceError(f"{(shown or name)[:200]!r} leads out of the artifact. Push it without that path.")
    if path.count("/") >= MAX_DEPTH or len(path) > 4096 or not path.isprintable():
        raise SourceError(f"the path {name[:200]!r} is too long, or is not plain text. Rename it.")
    return "" if path == "." else path
