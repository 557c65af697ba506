"""A chart's files, with the dependencies that `helm dependency build` would add."""

import asyncio
import posixpath
import re
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote

from gitsync.model.errors import ManifestError
from gitsync.model.objects import dig
from gitsync.model.versions import is_exact
from gitsync.model.yamltext import load_documents
from gitsync.render.archive import MAX_NESTING, ChartFiles, unpack_chart
from gitsync.render.checkout import refusal
from gitsync.render.damage import damage_in
from gitsync.render.download import Pinned, download
from gitsync.render.job import Job, together
from gitsync.render.plain import CHART
from gitsync.render.sops import decrypt, may_hold_ciphertext
from gitsync.source.listing import join

REQUIREMENTS = "requirements.yaml"
# Other files may be encrypted for other environments, with keys that this app does not have.
_ALWAYS_READ = re.compile(r"(?:charts/[^/]+/)*(?:values\.yaml$|templates/)")
_SUBCHARTS = re.compile(r"\A(?:charts/[^/]+/)*")
_READ_BY_HELM = re.compile(
    r"templates/|crds/|(?:Chart|requirements)\.(?:yaml|lock)$|values\.(?:yaml|schema\.json)$|charts/.*\.tgz$"
)


async def load_chart(job: Job, directory: str, above: tuple[str, ...] = ()) -> ChartFiles:
    if directory in above or len(above) > MAX_NESTING:
        raise refusal(
            join(directory, CHART), "this chart depends on itself", "Remove the file:// dependency."
        )
    files = await job.checkout.in_thread(job.checkout.read_folder, directory)
    if CHART not in files:
        raise refusal(directory or ".", f"this folder has no {CHART}", "Check the path to the chart.")
    await asyncio.to_thread(_check_damage, job, files, directory)
    job.readable.append(dict(files))
    for path, data in files.items():
        if _ALWAYS_READ.match(path) and may_hold_ciphertext(data):
            files[path] = await decrypt(job, join(directory, path), data)
    await asyncio.to_thread(_note_committed, job, files, directory)
    missing = await asyncio.to_thread(_missing_dependencies, files, directory)
    for added in await together(_obtain(job, directory, each, (*above, directory)) for each in missing):
        files |= added
    return files


def _check_damage(job: Job, files: ChartFiles, directory: str) -> None:
    """A logo in LFS does no harm, so other files count only if a template names them or they get printed."""
    damaged = damage_in({join(directory, path): data for path, data in files.items()})
    templates = [data for path, data in files.items() if "templates/" in path]

    def is_used(path: str) -> bool:
        name = _SUBCHARTS.sub("", path.removeprefix(join(directory, "")))
        literal = f'"{name}"'.encode(errors="replace")
        return bool(_READ_BY_HELM.match(name)) or any(literal in template for template in templates)

    if problems := [damage.problem for path, damage in damaged.items() if is_used(path)]:
        raise ManifestError(problems)
    job.damaged += damaged.values()


@dataclass(frozen=True)
class _Dependency:
    chart: Pinned
    alias: str
    where: str


def settings_in(files: ChartFiles, name: str, directory: str) -> Any:
    documents = load_documents(files.get(name, b""), join(directory, name))
    return documents[0].value if documents else None


def _missing_dependencies(files: ChartFiles, directory: str) -> list[_Dependency]:
    old_style = REQUIREMENTS in files
    name, lock = (REQUIREMENTS, "requirements.lock") if old_style else (CHART, "Chart.lock")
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
        alias = dig(_listed(documents[0].value)[index], "alias")
        missing.append(_Dependency(wanted, str(alias or ""), where))
    return missing


def _listed(settings: Any) -> list[Any]:
    listed = dig(settings, "dependencies")
    return listed if isinstance(listed, list) else []


def _entries(settings: Any) -> list[Pinned]:
    return [
        Pinned(*(str(dig(entry, key) or "").rstrip("/") for key in ("repository", "name", "version")))
        for entry in _listed(settings)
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
        packed = {f"charts/{name}-{version}.tgz": await download(job, dependency.chart, dependency.where)}
        job.readable.append(packed)
        return packed
    path = repository.removeprefix("file://")
    found = await job.checkout.in_thread(job.checkout.require, directory, path, dependency.where)
    files = await load_chart(job, found.path, above)
    # One chart may come in several versions, under aliases. Helm tells them apart by version alone.
    version = str(dig(settings_in(files, CHART, found.path), "version"))
    folder = f"{quote(version, safe='')}-{name}"  # The name last: .helmignore goes by endings.
    if (other := job.subcharts.setdefault((directory, folder), found.path)) != found.path:
        cause = f"{' and '.join(sorted([other, found.path]))} are both {name} {version}"
        raise refusal(dependency.where, cause, "Give one of them another name or version.")
    job.subcharts[directory, dependency.alias or name] = found.path
    return {f"charts/{folder}/{path}": data for path, data in files.items()}


def _note_committed(job: Job, files: ChartFiles, directory: str) -> None:
    """Helm calls a dependency by its alias or its name, and its folder may have neither."""
    listings = cache(lambda path: _listed(settings_in(files, path, directory)))
    for path in files:
        if match := re.fullmatch(r"((?:charts/[^/]+/)*)charts/[^/]+/Chart\.yaml", path):
            parent, own = match[1], settings_in(files, path, directory)
            listing = REQUIREMENTS if parent + REQUIREMENTS in files else CHART
            for each in listings(parent + listing):
                key = join(directory, parent).rstrip("/"), str(dig(each, "alias") or dig(each, "name"))
                is_the_version = dig(each, "version") == dig(own, "version")
                if dig(each, "name") == dig(own, "name") and (is_the_version or key not in job.subcharts):
                    job.subcharts[key] = join(directory, posixpath.dirname(path))


def real_path(job: Job, directory: str, path: str) -> str:
    """Where the file lies that Helm knows by `path` in the chart at `directory`."""
    while match := re.fullmatch(r"charts/([^/]+)/(.*)", path):
        directory = job.subcharts.get((directory, match[1]), join(directory, f"charts/{match[1]}"))
        path = match[2]
    return join(directory, path)
