"""A chart's archive, and what a look through its files tells before Helm runs."""

import io
import json
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from gitsync.render.checkout import MAX_FILES, refusal
from gitsync.render.sops import scalars
from gitsync.source.listing import join

SCHEMA = "values.schema.json"
MAX_UNPACKED_BYTES = 100 * 2**20
MAX_NESTING = 10

ChartFiles = dict[str, bytes]  # by their paths inside the chart

_STANDARD_SCHEMA = re.compile(
    r"https?://json-schema\.org/(?:draft-0[467]/|draft/20(?:19-09|20-12)/)?schema#?"
)


def unpack_chart(archive: bytes, where: str) -> ChartFiles:
    """Unpacks in memory, and only regular files."""
    files = {}
    try:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
        tar = inflater.decompress(archive, MAX_UNPACKED_BYTES)
        if not inflater.eof or inflater.unused_data.strip(b"\0"):
            cause = f"the chart's archive is damaged, or unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB"
            raise refusal(where, cause, "Package it again with `helm package`.")
        with tarfile.open(fileobj=io.BytesIO(tar), mode="r:") as members:
            for count, member in enumerate(members):
                path = posixpath.normpath(member.name.replace("\\", "/").partition("/")[2])
                if count > MAX_FILES or member.issparse() or path.partition("/")[0] in ("", ".."):
                    raise tarfile.TarError
                if member.isfile() and (content := members.extractfile(member)):
                    files[path] = content.read()
    except (tarfile.TarError, zlib.error):
        raise refusal(where, "this is not a chart's archive", "Package it with `helm package`.") from None
    return files


def pack_chart(files: ChartFiles) -> bytes:
    with io.BytesIO() as archive:
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as members:
            for path, data in files.items():
                member = tarfile.TarInfo(f"chart/{path}")
                member.size = len(data)
                members.addfile(member, io.BytesIO(data))
        return archive.getvalue()


def is_packed(path: str) -> bool:
    return path.endswith(".tgz") and "/charts/" in f"/{path}"


@dataclass
class Facts:
    uses_cluster: bool = False
    schema_reaches_outside: bool = False
    uses_release: bool = False


def survey(files: ChartFiles, where: str) -> Facts:
    """Looks through a chart and its packed dependencies. Blocks."""
    facts = Facts()
    for path, data in every_file(files, where):
        facts.uses_cluster |= b"Capabilities" in data or b"kubeVersion" in data
        facts.schema_reaches_outside |= reaches_outside(path, data)
        facts.uses_release |= any(
            word in data for word in (b".IsInstall", b".IsUpgrade", b"Release.Revision")
        )
    return facts


def every_file(files: ChartFiles, where: str) -> Iterator[tuple[str, bytes]]:
    """With packed dependencies unpacked."""
    bytes_left = MAX_UNPACKED_BYTES
    pending = [(files, 0)]
    while pending:
        files, depth = pending.pop()
        for path, data in files.items():
            if is_packed(path):
                unpacked = unpack_chart(data, join(where, path))
                bytes_left -= sum(map(len, unpacked.values()))
                if bytes_left < 0 or depth >= MAX_NESTING:
                    cause = f"its dependencies pass {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_NESTING} levels"
                    raise refusal(where, cause, "Split the chart.")
                pending.append((unpacked, depth + 1))
            else:
                yield path, data


def reaches_outside(path: str, data: bytes) -> bool:
    """Whether this is a values schema that would have Helm load a URL or one of this machine's files."""
    if posixpath.basename(path) != SCHEMA:
        return False
    try:
        texts = [(at[-1], value) for at, value in scalars(json.loads(data)) if at and isinstance(value, str)]
    except (ValueError, RecursionError):
        return True
    return any(
        not _STANDARD_SCHEMA.fullmatch(value) if key == "$schema" else not value.startswith("#")
        for key, value in texts
        if key in ("$schema", "$ref", "$dynamicRef", "$recursiveRef")
    )
