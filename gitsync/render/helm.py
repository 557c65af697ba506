"""Renders a chart with the real Helm, 3 or 4."""

import asyncio
import re
import time
from bisect import bisect
from dataclasses import replace

from gitsync.model import marks
from gitsync.model.fields import with_field
from gitsync.model.objects import Manifest, dig
from gitsync.model.yamltext import decode, dump_yaml, load_documents
from gitsync.render.archive import SCHEMA, ChartFiles, survey, unpack_chart
from gitsync.render.capabilities import capabilities_for
from gitsync.render.charts import REQUIREMENTS, load_chart, real_path, settings_in
from gitsync.render.checkout import refusal
from gitsync.render.download import Pinned, download
from gitsync.render.hiding import conceal_derived, safe_complaint
from gitsync.render.job import Job, together
from gitsync.render.output import from_file, mark_unstable, read_output
from gitsync.render.plain import CHART
from gitsync.render.result import Part
from gitsync.render.sops import decrypt
from gitsync.render.workspace import Layout, Workspace, workspace
from gitsync.source.listing import join
from gitsync.tools.locations import find_program

# For the second render, so that a local time differs even if it leaves out the seconds.
ANOTHER_TIME_ZONE = {"TZ": "Pacific/Chatham"}

_RELEASE_NAME = re.compile(r"[a-z0-9](?:[a-z0-9.-]{,51}[a-z0-9])?")


async def build_chart(job: Job, directory: str, base: str) -> Part:
    """`base` is the app's path, which the values files start from."""
    files = await load_chart(job, directory)
    if directory != base and dig(settings_in(files, CHART, directory), "type") == "library":
        return Part(notices=(f"{join(directory, CHART)}: skipped, as a library chart has no objects",))
    return await _template(job, files, directory, base, in_repository=True)


async def build_published_chart(job: Job, base: str) -> Part:
    helm, where = job.app.helm, "the app's `helm`"
    chart = Pinned(helm.repo or "", helm.chart or "", helm.version or "")
    files = await asyncio.to_thread(unpack_chart, await download(job, chart, where), where)
    files.pop(".helmignore", None)  # Helm applies it to a folder, but not to an archive.
    job.readable.append(files)
    return await _template(job, files, f"{chart.name}-{chart.version}", base, in_repository=False)


async def _template(job: Job, files: ChartFiles, shown: str, base: str, in_repository: bool) -> Part:
    where = join(shown, CHART)
    values = await _values(job, base)
    layout = Layout({f"chart/{path}": data for path, data in files.items()} | values)
    argv = [str(find_program("helm")), "template", _release_name(job), "./chart"]
    argv += [] if job.app.helm.crds == "skip" else ["--include-crds"]
    argv += [f"--namespace={job.app.namespace or 'default'}", *(f"--values={name}" for name in values)]
    facts = await asyncio.to_thread(survey, files | values, shown)
    if facts.schema_reaches_outside:
        argv.append("--skip-schema-validation")
        job.notices.append(f"{where}: the values were not checked, as a {SCHEMA} loads other files")
    if facts.uses_cluster and (cluster := await capabilities_for(job, files | values, shown)):
        argv.append(f"--kube-version={cluster.version}")
        argv += [f"--api-versions={version}" for version in sorted(cluster.api_versions)]

    async def run(space: Workspace, env: dict[str, str]) -> Part:
        done = await space.run(argv, env=env)
        if done.returncode:
            said = _in_repository(job, await safe_complaint(job, space, done), files, shown)
            raise refusal(where, f"helm failed: {said}", "Correct the chart or its values.")
        return await asyncio.to_thread(_read, job, done.stdout, shown)

    async with job.turns, workspace(layout, in_memory=bool(job.decrypted)) as space:
        if in_repository and any(path.startswith("charts/") for path in files):
            await _check_dependencies(space, files, where)
        part = await run(space, {})
        if facts.reads_clock:
            await next_second()
        folder = shown if in_repository and shown != base else ""
        mark_unstable(part, await run(space, ANOTHER_TIME_ZONE), job.app.name, folder)
    if job.decrypted:  # A template can put a value anywhere, in any form.
        part.manifests = [replace(manifest, sensitive=True) for manifest in part.manifests]
        await asyncio.to_thread(conceal_derived, job, part.manifests)
    return part


async def next_second() -> None:
    """Helm's clock cannot be set, so two renders differ in a timestamp only if a second turns between."""
    turn = int(time.time()) + 1
    while 0 < (left := turn - time.time()) <= 1:
        await asyncio.sleep(left)


def _release_name(job: Job) -> str:
    name = job.app.helm.release_name or job.app.name
    if not _RELEASE_NAME.fullmatch(name):
        fix = "Set `helm.releaseName` to at most 53 lower-case letters, digits and dashes."
        raise refusal("", f"{name!r} cannot name a Helm release", fix)
    return name


async def _values(job: Job, base: str) -> dict[str, bytes]:
    """The files to give Helm, weakest first."""

    async def read(name: str) -> bytes:
        path, data = await job.checkout.in_thread(job.checkout.read_named, base, name, "`helm.valuesFiles`")
        job.readable.append({path: data})
        data = await decrypt(job, path, data)
        for document in await asyncio.to_thread(load_documents, data, path):
            job.notices += document.warnings
            if not isinstance(document.value, dict):
                raise refusal(f"{path}:{document.line}", "values must be a map", "Write `key: value` lines.")
        return decode(data).encode()

    contents = await together(map(read, job.app.helm.values_files))
    if job.app.helm.values:
        contents.append(dump_yaml(job.app.helm.values).encode())
    return {f"values-{number}.yaml": data for number, data in enumerate(contents, 1)}


async def _check_dependencies(space: Workspace, files: ChartFiles, where: str) -> None:
    """`helm template` takes any version that it finds, so a stale lock or copy would pass unnoticed."""
    stale = {n: row[0] for n, row in enumerate(await _listing(space)) if row[-2:] == ["wrong", "version"]}
    # Of several folders with one chart's name, Helm looks at just one. So show it each alone.
    top = {f"chart/{path}": files[path] for path in (CHART, REQUIREMENTS) if path in files}
    for path in files:
        if stale and re.fullmatch(r"charts/[^/]+/Chart\.yaml", path):
            async with workspace(Layout(top | {f"chart/{path}": files[path]})) as alone:
                found = {n for n, row in enumerate(await _listing(alone)) if row[-1:] == ["unpacked"]}
            stale = {n: name for n, name in stale.items() if n not in found}
    if stale:
        cause = (
            f"the locked or committed version of {', '.join(stale.values())} is not the one asked for here"
        )
        raise refusal(where, cause, "Run `helm dependency update` and commit the result.")


async def _listing(space: Workspace) -> list[list[str]]:
    done = await space.run([find_program("helm"), "dependency", "list", "./chart"])
    return [line.split() for line in done.stdout.decode(errors="replace").splitlines()]


def _in_repository(job: Job, message: str, files: ChartFiles, shown: str) -> str:
    """Helm starts a template's path with the chart's name, not with its folder."""
    name = re.escape(str(dig(settings_in(files, CHART, shown), "name")))
    paths = rf"(?<![\w/.-]){name}/((?:templates|charts)/[\w/.-]*)"
    return re.sub(paths, lambda match: real_path(job, shown, match[1]), message)


def _read(job: Job, stdout: bytes, shown: str) -> Part:
    lines, sources = [0], [CHART]
    for number, line in enumerate(stdout.split(b"\n"), 1):
        if line.startswith(b"# Source: "):
            lines.append(number)
            sources.append(line.decode(errors="replace").partition("/")[2].strip())

    def trace(manifest: Manifest) -> Manifest:
        source = sources[bisect(lines, manifest.origin.line or 0) - 1]
        if job.app.helm.crds == "create" and re.match(r"(?:charts/[^/]+/)*crds/", source):
            body = with_field(manifest.body, ("metadata", "annotations", marks.APPLY), "create-only")
            manifest = replace(manifest, body=body)
        return from_file(manifest, real_path(job, shown, source))

    return read_output(job, stdout, "helm", trace)
