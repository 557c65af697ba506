"""A chart's files, with the dependencies that `helm dependency build` would add."""

import asyncio
import io
import json
import posixpath
import re
import tarfile
import zlib
from dataclasses import dataclass
from typing import Any

from gitsync.model.objects import dig
from gitsync.model.yamltext import load_documents
from gitsync.render.checkout import MAX_FILES, refusal
from gitsync.render.download import Pinned, download, is_exact
from gitsync.render.job import Job, together
from gitsync.render.plain import CHART
from gitsync.render.sops import decrypt, may_hold_ciphertext, scalars
from gitsync.source.listing import join

SCHEMA = "values.schema.json"
MAX_UNPACKED_BYTES = 100 * 2**20
MAX_NESTING = 10

ChartFiles = dict[str, bytes]  # by their paths inside the chart

_STANDARD_SCHEMA = re.compile(
    r"https?://json-schema\.org/(?:draft-0[467]/|draft/20(?:19-09|20-12)/)?schema#?"
)
# Other files may be encrypted for other environments, with keys that this app does not have.
_ALWAYS_READ = re.compile(r"(?:charts/[^/]+/)*(?:values\.yaml$|templates/)")


async def load_chart(job: Job, directory: str, above: tuple[str, ...] = ()) -> ChartFiles:
    if directory in above or len(above) > MAX_NESTING:
        raise refusal(
            join(directory, CHART), "this chart depends on itself", "Remove the file:// dependency."
        )
    files = await asyncio.to_thread(job.checkout.read_folder, directory)
    if CHART not in files:
        raise refusal(directory or ".", f"this folder has no {CHART}", "Check the path to the chart.")
    for path, data in files.items():
        if _ALWAYS_READ.match(path) and may_hold_ciphertext(data):
            files[path] = await decrypt(job, join(directory, path), data)
    missing = await asyncio.to_thread(_missing_dependencies, files, directory)
    for added in await together(_obtain(job, directory, each, (*above, directory)) for each in missing):
        files |= added
    return files


@dataclass(frozen=True)
class _Dependency:
    chart: Pinned
    where: str


def settings_in(files: ChartFiles, name: str, directory: str) -> Any:
    documents = load_documents(files.get(name, b""), join(directory, name))
    return documents[0].value if documents else None


def _missing_dependencies(files: ChartFiles, directory: str) -> list[_Dependency]:
    old_style = "requirements.yaml" in files
    name, lock = ("requirements.yaml", "requirements.lock") if old_style else (CHART, "Chart.lock")
    file = join(directory, name)
    documents = load_documents(files[name], file)
    declared = _entries(documents[0].value if documents else None)
    if not declared:
        return []
    locked, present = _entries(settings_in(files, lock, directory)), _vendored(files, directory)
    missing = []
    for index, wanted in enumerate(declared):
        where = f"{file}:{documents[0].line_of(('dependencies', index))}"
        if wanted.name in present:
            continue
        if not re.fullmatch(r"\w[\w.-]*", wanted.name) or not wanted.repository:
            fix = "Give it a name and a repository, or commit it under charts/."
            raise refusal(where, f"the dependency {wanted.name} is not in charts/", fix)
        if not (wanted.repository.startswith("file://") or is_exact(wanted.version)):
            # One chart may be listed twice under aliases; the lock keeps their order.
            pins = [pin for pin in locked if pin[:2] == wanted[:2]]
            turn = sum(earlier[:2] == wanted[:2] for earlier in declared[:index])
            if turn >= len(pins):
                fix = f"Run `helm dependency update` and commit {lock}, or give an exact version."
                raise refusal(where, f"the version of the dependency {wanted.name} is not locked", fix)
            wanted = pins[turn]
        missing.append(_Dependency(wanted, where))
    return missing


def _entries(settings: Any) -> list[Pinned]:
    listed = dig(settings, "dependencies")
    return [
        Pinned(*(str(dig(entry, key) or "").rstrip("/") for key in ("repository", "name", "version")))
        for entry in (listed if isinstance(listed, list) else ())
    ]


def _vendored(files: ChartFiles, directory: str) -> set[str]:
    names = set()
    for path, data in files.items():
        if re.fullmatch(r"charts/[^/]+/Chart\.yaml", path):
            names.add(str(dig(settings_in(files, path, directory), "name")))
        elif re.fullmatch(r"charts/[^/]+\.tgz", path):
            where = join(directory, path)
            names.add(str(dig(settings_in(unpack_chart(data, where), CHART, where), "name")))
    return names


async def _obtain(job: Job, directory: str, dependency: _Dependency, above: tuple[str, ...]) -> ChartFiles:
    repository, name, version = dependency.chart
    if not repository.startswith("file://"):
        return {f"charts/{name}-{version}.tgz": await download(job, dependency.chart, dependency.where)}
    path = repository.removeprefix("file://")
    found = await asyncio.to_thread(job.checkout.require, directory, path, dependency.where)
    files = await load_chart(job, found.path, above)
    return {f"charts/{name}/{path}": data for path, data in files.items()}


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


@dataclass
class Facts:
    uses_cluster: bool = False
    schema_reaches_outside: bool = False


def survey(files: ChartFiles, where: str) -> Facts:
    """Looks through a chart and its packed dependencies. Blocks."""
    facts, bytes_left = Facts(), MAX_UNPACKED_BYTES
    pending = [(files, 0)]
    while pending:
        files, depth = pending.pop()
        for path, data in files.items():
            if path.endswith(".tgz") and "/charts/" in f"/{path}":
                unpacked = unpack_chart(data, join(where, path))
                bytes_left -= sum(map(len, unpacked.values()))
                if bytes_left < 0 or depth >= MAX_NESTING:
                    cause = f"its dependencies pass {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_NESTING} levels"
                    raise refusal(where, cause, "Split the chart.")
                pending.append((unpacked, depth + 1))
            else:
                facts.uses_cluster |= b"Capabilities" in data or b"kubeVersion" in data
                facts.schema_reaches_outside |= reaches_outside(path, data)
    return facts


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
