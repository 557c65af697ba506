"""Renders a chart with the real Helm, 3 or 4."""

import asyncio
import hashlib
import posixpath
import re
from bisect import bisect
from collections.abc import Iterable
from dataclasses import replace

from gitsync.model import marks
from gitsync.model.fields import with_field
from gitsync.model.objects import Manifest, ObjectId, dig
from gitsync.model.release import Release
from gitsync.render.archive import SCHEMA, ChartFiles, every_file, survey, unpack_chart
from gitsync.render.capabilities import capabilities_for
from gitsync.render.charts import REQUIREMENTS, load_chart, real_path, settings_in
from gitsync.render.checkout import refusal
from gitsync.render.download import Pinned, download
from gitsync.render.hiding import safe_complaint, with_derived_secrets
from gitsync.render.interception import Truth, intercepted, unanswered, usage_in
from gitsync.render.job import Downloads, Job
from gitsync.render.lookups import Lookups
from gitsync.render.output import from_file, read_output
from gitsync.render.plain import CHART
from gitsync.render.probes import with_probes
from gitsync.render.reads import Kind, Read, Subject
from gitsync.render.result import Part
from gitsync.render.stand_ins import Seed
from gitsync.render.values import Value, default_values, values_for
from gitsync.render.workspace import Layout, Workspace, workspace
from gitsync.source.listing import join
from gitsync.tools.locations import find_program

NO_CLUSTER = "there is no cluster, so the chart is rendered as a first install, and `lookup` finds nothing"

_SMALL_BYTES = 2**17
_IN_CRDS = re.compile(r"(?:charts/[^/]+/)*crds/")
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
    if job.downloads is not Downloads.ALL:
        await values_for(job, base)
        return Part(has_empty_list=True)
    files = await asyncio.to_thread(unpack_chart, await download(job, chart, where), where)
    files.pop(".helmignore", None)  # Helm applies it to a folder, but not to an archive.
    job.readable.append(files)
    return await _template(job, files, f"{chart.name}-{chart.version}", base, in_repository=False)


async def _template(job: Job, files: ChartFiles, shown: str, base: str, in_repository: bool) -> Part:
    where, folder = join(shown, CHART), shown if in_repository and shown != base else ""
    if job.app.helm.default_values_files:
        files = files | {"values.yaml": await default_values(job, base, None if in_repository else files)}
    values = await values_for(job, base)
    values_files = {f"values-{number}.yaml": each.content for number, each in enumerate(values, 1)}
    facts = await asyncio.to_thread(survey, files | values_files, shown)
    usage = await asyncio.to_thread(usage_in, files | values_files, shown)
    release = await _release(job, files, values, folder and posixpath.relpath(folder, base or "."))
    lookups = Lookups(
        job,
        release,
        where,
        crds=lambda: (data for path, data in every_file(files, shown) if _IN_CRDS.match(path)),
    )

    namespace = await job.namespace() or "default"
    argv = [str(find_program("helm")), "template", _release_name(job), "./chart", f"--namespace={namespace}"]
    argv += [each.option(file) for each, file in zip(values, values_files, strict=True)]
    argv += [] if job.app.helm.crds == "skip" else ["--include-crds"]
    argv += [] if release.number == 1 else ["--is-upgrade"]
    if facts.schema_reaches_outside:
        argv.append("--skip-schema-validation")
        job.notices.append(f"{where}: the values were not checked, as a {SCHEMA} loads other files")
    if cluster := await capabilities_for(job, files | values_files, shown) if facts.uses_cluster else None:
        argv.append(f"--kube-version={cluster.version}")
        argv += [f"--api-versions={version}" for version in sorted(cluster.api_versions)]
    if job.cluster is None and (facts.uses_release or "lookup" in usage.functions):
        job.notices.append(f"{where}: {NO_CLUSTER}")

    async def run(seed: Seed | None) -> Part:
        answers = lookups.answers(seed) if job.cluster else None
        truth = Truth(answers, release.number, len(cluster.api_versions) if cluster else 0, seed)
        chart = await asyncio.to_thread(intercepted, files, usage, truth)
        layout = Layout({f"chart/{path}": data for path, data in chart.items()} | values_files)
        async with job.turns, workspace(layout, in_memory=bool(job.decrypted or job.secrets)) as space:
            if not (answers or seed) and in_repository and any(path.startswith("charts/") for path in files):
                await _check_dependencies(space, files, where)
            done = await space.run(argv, env=layout.go_settings(_SMALL_BYTES))
            if not done.returncode:
                return await asyncio.to_thread(_read, job, done.stdout, shown)
            if not (job.cluster and (lookup := unanswered(done.stderr))):
                said = _in_repository(job, await safe_complaint(job, space, done), files, shown)
                when = " with stand-ins for the chart's random values" if seed else ""
                raise refusal(where, f"helm failed{when}: {said}", "Correct the chart or its values.")
        await lookups.answer(lookup)
        return await run(seed)

    try:
        part = await run(None)
        if usage.is_random or lookups.has_stand_ins:
            await with_probes(part, run, usage.functions, f"{job.app_name}/{folder}")
    finally:
        if job.cluster:
            job.reads.note(Subject(Kind.RELEASE, release.chart), Read.of(lookups.release))
    if job.decrypted or job.secrets:
        part.manifests = await asyncio.to_thread(with_derived_secrets, job, part.manifests)
    return part


async def _release(job: Job, files: ChartFiles, values: list[Value], folder: str) -> Release:
    def digest(contents: Iterable[bytes]) -> str:
        return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in contents)).hexdigest()[:20]

    name, app = _release_name(job), job.app
    committed = [each for path in sorted(files) for each in (path.encode(errors="replace"), files[path])]
    committed += [each.content for each in values if each.is_committed]
    others = [each.target.encode() + each.content for each in values if not each.is_committed]
    texts = b"".join((*committed, *others)) if app.substitute else b""
    used = sorted(each for each in (app.substitute or {}).items() if f"${{{each[0]}".encode() in texts)
    others.append(f"{used} {app.model_dump_json(include={'patches'})}".encode())
    # A chart's own values.yaml may have been decrypted.
    public, private = ([], committed + others) if job.decrypted else (committed, others)
    wanted = Release(f"{name}/{folder}", digest(public), digest(private))
    return await job.cluster.release(name, wanted) if job.cluster else wanted


def _release_name(job: Job) -> str:
    name = job.app.helm.release_name or job.app_name
    if not _RELEASE_NAME.fullmatch(name):
        fix = "Set `helm.releaseName` to at most 53 lower-case letters, digits and dashes."
        raise refusal("", f"{name!r} cannot name a Helm release", fix)
    return name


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
    lines, sources, crds = [0], [CHART], set()
    for number, line in enumerate(stdout.split(b"\n"), 1):
        if line.startswith(b"# Source: "):
            lines.append(number)
            sources.append(line.decode(errors="replace").partition("/")[2].strip())

    def trace(manifest: Manifest) -> Manifest:
        source = sources[bisect(lines, manifest.origin.line or 0) - 1]
        if _IN_CRDS.match(source):
            crds.add(ObjectId.of(manifest.body))
        if job.app.helm.crds == "create" and _IN_CRDS.match(source):
            body = with_field(manifest.body, ("metadata", "annotations", marks.APPLY), "create-only")
            manifest = replace(manifest, body=body)
        return from_file(manifest, real_path(job, shown, source))

    return _without_repeats(read_output(job, stdout, "helm", trace), crds)


def _without_repeats(part: Part, crds: set[ObjectId]) -> Part:
    """Helm takes the first of a CRD's copies in crds/. Equal copies of anything are one object."""
    firsts: dict[ObjectId, Manifest] = {}
    kept = []
    for key, manifest in zip(part.ids, part.manifests, strict=True):
        first = firsts.setdefault(key, manifest)
        is_copy = key in crds and "crds/" in manifest.origin.file
        if first is manifest or not (key.name and (is_copy or first.body == manifest.body)):
            kept.append((key, manifest))
    part.ids, part.manifests = [key for key, _ in kept], [manifest for _, manifest in kept]
    return part
