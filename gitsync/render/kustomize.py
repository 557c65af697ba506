"""Builds a kustomization with the real Kustomize, and traces each object back to its file."""

import asyncio
import json
import posixpath
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import orjson

from gitsync.model.errors import ManifestError, Problem
from gitsync.model.fields import FieldPath, Step, get_field, item_steps, with_field
from gitsync.model.objects import Json, Manifest, Origin, dig
from gitsync.model.redact import is_secret, protect_in_app, protect_object
from gitsync.model.yamltext import decode, dump_yaml, load_documents
from gitsync.render.checkout import refusal
from gitsync.render.checks import identity_problems
from gitsync.render.damage import refuse_damaged
from gitsync.render.documents import Place, is_empty_list, unpack, without_annotation
from gitsync.render.hiding import conceal_derived, finder, safe_complaint
from gitsync.render.inflation import Charts, add_helm_charts
from gitsync.render.job import Downloads, Job, together
from gitsync.render.merge_schema import EMPTY_SCHEMA, patches_only_custom_kinds
from gitsync.render.output import from_file, read_output
from gitsync.render.probes import with_probes
from gitsync.render.public import note_inputs
from gitsync.render.quotes import marked_fields, with_marks
from gitsync.render.reads import Kind, Subject
from gitsync.render.references import PARENT, References, source_of
from gitsync.render.result import NotRead, Part
from gitsync.render.sops import decrypt, may_hold_ciphertext, scalars
from gitsync.render.stand_ins import Seed
from gitsync.render.substitute import QuotedFields
from gitsync.render.workspace import Layout, network_settings, workspace
from gitsync.source.urls import LOCAL_FILES
from gitsync.tools.locations import find_program

_ORIGIN = "config.kubernetes.io/origin"
_ORIGINS = "originAnnotations"
_SCHEMA = "gitsync-no-schema.json"
_SMALL_BYTES = 2**20

# For each resource file and kind, the name and first line of each object.
_Index = dict[tuple[str, str], dict[str, int]]


async def build_kustomization(job: Job, directory: str, nested: bool) -> Part:
    references, layout = await job.checkout.in_thread(_gather, job, directory)
    top = references.kustomizations[directory]
    if nested and top.body.get("kind") == "Component":
        return Part(
            notices=(f"{top.file}: skipped, as a component is built by the kustomization that uses it",)
        )

    if references.remote_hosts and job.downloads is Downloads.NONE:
        raise NotRead(f"{top.file} has remote bases, which are not fetched")

    async def open_file(path: str) -> None:
        layout.files[path] = await decrypt(job, references.files[path][0], layout.files[path])

    job.readable.append(dict(layout.files))
    encrypted = [path for path, data in layout.files.items() if may_hold_ciphertext(data)]
    await together(map(open_file, encrypted))
    index = await asyncio.to_thread(_inspect, job, references, layout)
    bodies = {holder.file: holder.edited(holder.body) for holder in references.kustomizations.values()}
    folders = await add_helm_charts(job, references, bodies, layout)
    has_charts = bool(folders)
    keep_origins = _ORIGINS in [found.value for found in top.each("buildmetadata")]
    # An empty kustomization must stay the error that it is.
    if any(value is not None for key, value in top.body.items() if key not in ("apiVersion", "kind")):
        wanted = [found.value for found in top.texts("buildmetadata") if found.value != _ORIGINS]
        bodies[top.file] = bodies[top.file] | {"buildMetadata": [*wanted, _ORIGINS]}
    if await asyncio.to_thread(patches_only_custom_kinds, references, layout):
        bodies[top.file] = bodies[top.file] | {"openapi": {"path": _SCHEMA}}
        layout.files[posixpath.join(directory, _SCHEMA)] = EMPTY_SCHEMA
    job.readable.append(written := {file: dump_yaml(body).encode() for file, body in bodies.items()})
    layout.files |= written

    tracer = _Tracer(directory, top.file, references, layout.files, index, keep_origins)
    charts = await asyncio.to_thread(Charts, layout, folders) if folders else None

    async def build(seed: Seed | None) -> bytes:
        files = await asyncio.to_thread(charts.intercepted, seed) if charts else layout
        return await _run(job, top.file, files, hosts=references.remote_hosts, has_charts=has_charts)

    async def probe(seed: Seed) -> Part:
        return await asyncio.to_thread(read_output, job, await build(seed), "kustomize", tracer, quoted)

    with job.reads.reading(*(Subject(Kind.REMOTE_BASE, host) for host in references.remote_hosts)):
        output = await build(None)
        quoted = await _quoted_fields(job, top.file, references, bodies, layout, has_charts)
        part = await asyncio.to_thread(read_output, job, output, "kustomize", tracer, quoted)
        if charts and charts.usage.is_random:
            owner = f"{job.app_name}/{directory if nested else ''}"
            await with_probes(part, probe, charts.usage.functions, owner)
    if not part.manifests:
        part.has_empty_list = await asyncio.to_thread(_has_empty_list, references, layout)
    if job.decrypted:
        # Charts and replacements can cut a value up; everything else copies it whole.
        keys = ("replacements", "vars", "transformers")
        anywhere = has_charts or any(h.each(key) for h in references.kustomizations.values() for key in keys)
        files = {references.files[path][0] for path in encrypted}
        part.manifests = await asyncio.to_thread(
            _mark_sensitive, part.manifests, job.decrypted, files, anywhere
        )
        await asyncio.to_thread(conceal_derived, job, part.manifests)
    return part


def _gather(job: Job, directory: str) -> tuple[References, Layout]:
    references = References(job)
    references.walk(directory)
    if references.problems:
        raise ManifestError(references.problems)
    job.checkout.count(len(references.files), directory)
    contents = job.checkout.read([real for real, _ in references.files.values()])
    refuse_damaged({real: data for (real, _), data in zip(references.files.values(), contents, strict=True)})
    # A linked file is copied, since Kustomize would refuse a link out of the kustomization's folder.
    files = dict(zip(references.files, contents, strict=True))
    files |= {path: text.encode() for path, text in references.plugin_files.items() if text}
    return references, Layout(files, dict(job.checkout.links))


def _has_empty_list(references: References, layout: Layout) -> bool:
    if any(dig(holder.body, "resources") == [] for holder in references.kustomizations.values()):
        return True
    resources = (path for path, (_, role) in references.files.items() if role == "resource")
    return any(is_empty_list(each) for path in resources for each in load_documents(layout.files[path], path))


async def _quoted_fields(
    job: Job, file: str, references: References, bodies: dict[str, Json], layout: Layout, has_charts: bool
) -> QuotedFields:
    if (variables := job.app.substitute) is None or job.app.flux:  # Under Flux, dropped quotes stay dropped.
        return {}

    def marked_files() -> dict[str, bytes]:
        manifests = [path for path, (_, role) in references.files.items() if role in ("resource", "patch")]
        texts = {path: decode(layout.files[path]) for path in (*manifests, *references.plugin_files)}
        return {
            path: (new if path in texts else dump_yaml(new)).encode()
            for path, old in (bodies | texts).items()
            if (new := with_marks(old, variables)) != old
        }

    if not (marked := await asyncio.to_thread(marked_files)):
        return {}
    layout = replace(layout, files=layout.files | marked)
    try:
        output = await _run(job, file, layout, hosts=references.remote_hosts, has_charts=has_charts)
    except ManifestError:
        cause = (
            "a quoted variable cannot be followed through this build, as a patch or replacement matches on it"
        )
        raise refusal(file, cause, "Write it without quotes, as ${NAME:text}, in each place.") from None
    return await asyncio.to_thread(marked_fields, output)


def _inspect(job: Job, references: References, layout: Layout) -> _Index:
    """Reads the files first: our errors have lines and limits, and Kustomize's quote Secrets."""
    index: _Index = {}
    problems, committed = [], []
    for path, (real, role) in references.files.items():
        data = layout.files[path]
        if path in references.env_files:
            try:
                layout.files[path] = data.decode(json.detect_encoding(data)).encode()
            except UnicodeError:
                problems.append(Problem("it is not UTF-8 text", "Save the file as UTF-8 text.", real))
        if role == "secret":
            protect_in_app(text := decode(data))
            for value in re.findall(r"^[\w.-]+=(.*)", text, re.MULTILINE):
                protect_in_app(value)
        elif role != "data":
            try:
                documents = job.checkout.parse(data, real)
            except ManifestError as error:
                problems += error.problems
                continue
            layout.files[path] = decode(data).encode()  # Kustomize reads only UTF-8.
            for document in documents:
                job.notices += document.warnings
                for body, place in unpack(document):
                    if isinstance(body, dict):
                        protect_object(body)
                        committed += [] if may_hold_ciphertext(job.readable[0][path]) else [body]
                        names = index.setdefault((path, str(body.get("kind"))), {})
                        line = place(()) if place.prefix else document.line
                        names.setdefault(str(dig(body, "metadata", "name")), line)
                        if role == "resource" and _lacks_identity(body):
                            problems += identity_problems(Manifest(body, Origin(real, line), line_of=place))
    if problems:
        raise ManifestError(problems)
    note_inputs(committed)
    return index


def _lacks_identity(body: Json) -> bool:
    """Only what Kustomize refuses too: an overlay may still cure any other fault."""
    kind = str(body.get("kind") or "")
    return bool(body) and not (kind.endswith("List") or (kind and dig(body, "metadata", "name")))


async def _run(job: Job, file: str, layout: Layout, *, hosts: set[str], has_charts: bool) -> bytes:
    argv: list[str | Path] = [find_program("kustomize"), "build", "."]
    argv += ["--load-restrictor", "LoadRestrictionsRootOnly"]
    env = {"GIT_ALLOW_PROTOCOL": "https:http:ssh" if hosts else "none", "GIT_TERMINAL_PROMPT": "0"}
    if hosts:
        env |= network_settings() | job.charts.mirrors.git_settings()
        if LOCAL_FILES in hosts:  # Only a mirror leads there.
            env["GIT_ALLOW_PROTOCOL"] += ":file"
    else:
        env |= layout.go_settings(_SMALL_BYTES)
    if has_charts:
        argv += ["--enable-helm", "--helm-command", find_program("helm")]
    turn = nullcontext() if hosts else job.turns
    async with turn, workspace(layout, in_memory=bool(job.decrypted), hosts=hosts) as space:
        done = await space.run(argv, posixpath.dirname(file), env)
        if not done.returncode:
            return done.stdout
        fix = f"Run `kustomize build {posixpath.dirname(file) or '.'}` to see it yourself."
        repeats = [notice.partition(";")[0] for notice in job.notices if "is repeated;" in notice]
        if repeats and "already defined" in done.stderr:  # Kustomize does not say in which file.
            raise ManifestError([Problem(text, "Kustomize takes a key only once.") for text in repeats])
        said = await safe_complaint(job, space, replace(done, stderr=done.stderr.replace(PARENT, "..")))
        raise refusal(file, f"kustomize failed: {said}", fix)


@dataclass(frozen=True)
class _Tracer:
    directory: str
    top: str
    references: References
    files: Mapping[str, bytes]
    index: _Index
    keep_origins: bool

    def __call__(self, manifest: Manifest) -> Manifest:
        note = dig(manifest.body, "metadata", "annotations", _ORIGIN)
        if not isinstance(note, str):
            return from_file(manifest, self.top)
        if self.keep_origins:
            body = with_field(manifest.body, ("metadata", "annotations", _ORIGIN), note.replace(PARENT, ".."))
        else:
            body = without_annotation(manifest.body, _ORIGIN)
        path = source_of(self.directory, note) or self.top
        file = self.references.files[path][0] if path in self.references.files else path
        kind, name = str(body.get("kind")), str(dig(body, "metadata", "name"))
        lines = self.index.get((path, kind), {})
        # An overlay may have added a prefix or a suffix, or changed the name outright.
        near = [name] if name in lines else [own for own in lines if own in name or len(lines) == 1]
        if not near:
            return Manifest(body, Origin(file))
        own = max(near, key=len)
        return Manifest(
            body, Origin(file, lines[own]), line_of=_SourceLines(self.files[path], kind, own, body)
        )


@dataclass(frozen=True, slots=True)
class _SourceLines:
    """Finds a field of a built object in the resource that it was built from."""

    data: bytes
    kind: str
    name: str
    built: Json

    def __call__(self, path: FieldPath) -> int | None:
        place = _places(self.data).get((self.kind, self.name))
        steps: list[Step] = []
        for step in path:
            # Patches reorder lists, so items go by name where they have one.
            items = item_steps(get_field(self.built, tuple(steps)))
            steps.append(items[step] if isinstance(step, int) and step < len(items) else step)
        return place(tuple(steps)) if place else None


@lru_cache(maxsize=1)  # Errors come in runs: one parse serves all those of a file.
def _places(data: bytes) -> dict[tuple[str, str], Place]:
    found = (pair for document in load_documents(data, "") for pair in unpack(document))
    return {(str(dig(body, "kind")), str(dig(body, "metadata", "name"))): place for body, place in found}


def _mark_sensitive(
    manifests: list[Manifest], secrets: set[str], files: set[str], anywhere: bool
) -> list[Manifest]:
    holds_reworded = finder(secrets)

    def holds_secret(manifest: Manifest) -> bool:
        if anywhere or manifest.origin.file in files or is_secret(manifest.body):
            return True
        if "binaryData" in manifest.body:
            return True
        values = (v if isinstance(v, str) else orjson.dumps(v).decode() for _, v in scalars(manifest.body))
        text = "\0".join(values)
        return any(secret in text for secret in secrets) or holds_reworded(text)

    return [replace(manifest, sensitive=holds_secret(manifest)) for manifest in manifests]
