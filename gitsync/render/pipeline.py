"""One real render: choose by what the path holds, gather the parts, patch, and check the whole."""

import asyncio
import posixpath
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from gitsync.config.app import App
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.redact import mask, masks_in_force
from gitsync.render.checkout import Found, inside, refusal
from gitsync.render.checks import duplicates
from gitsync.render.command import run_command
from gitsync.render.declarations import NO_CONTROLLERS, managed_namespace, sort_out, with_common_metadata
from gitsync.render.from_cluster import hide, with_variables
from gitsync.render.helm import build_chart, build_published_chart
from gitsync.render.hiding import with_secret_variables
from gitsync.render.job import Job, together
from gitsync.render.jq import with_ignored_fields
from gitsync.render.jsonnet import evaluate
from gitsync.render.kustomize import build_kustomization
from gitsync.render.patches import apply_patches
from gitsync.render.plain import BUILD_FILES, CHART, KUSTOMIZATIONS, Listing, ParsedFiles, Parser, is_jsonnet
from gitsync.render.probes import unstable_notice
from gitsync.render.public import note_objects
from gitsync.render.reads import Reads
from gitsync.render.result import NotRead, Part, Render
from gitsync.source.listing import join

MAX_NOTICES = 50
MAX_NAMES = 10


@dataclass(frozen=True)
class Build:
    """What Kustomize or Helm made of one folder, and from what."""

    part: Part
    reads: Reads
    variables: Mapping[str, str] | None


@dataclass
class Pipeline:
    job: Job
    parsed_files: ParsedFiles
    earlier_builds: Mapping[str, Build]
    # Both outlive a failure, so that its fix costs only the file that it changes.
    builds: dict[str, Build] = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)
    _problems: list[Problem] = field(default_factory=list)
    _unread: list[str] = field(default_factory=list)

    async def run(self) -> Render:
        job = self.job
        for secret in job.app.secrets:
            hide(job, secret)
        if job.app.substitute_from:
            job.app = await with_variables(job)
        secrets = set(job.secrets)
        parts = await self._gather()
        if secrets:
            parts = await asyncio.to_thread(with_secret_variables, parts, secrets)
        problems = self._problems + [problem for part in parts for problem in part.problems]
        is_patched = bool(job.app.patches or job.app.kustomize.edits) and not self._unread
        await self._note(parts, complete=not problems and not is_patched)
        has_empty_list = any(part.has_empty_list for part in parts)
        if is_patched and any(part.manifests or part.problems for part in parts):
            if problems:
                raise _failure(problems)
            parts = await apply_patches(job, parts)
            await self._note(parts, complete=True)
        manifests = [manifest for part in parts for manifest in part.manifests]
        identities: list[ObjectId] = [identity for part in parts for identity in part.ids]
        problems += [fault for part in parts for fault in part.faults]
        problems += duplicates(zip(identities, manifests, strict=True), job.app.namespace)
        if problems:
            raise _failure(problems)
        is_empty = not (manifests or has_empty_list or self._unread)
        if not is_empty and (namespace := managed_namespace(job.app, identities)):
            manifests, identities = manifests + namespace.manifests, identities + namespace.ids
        manifests = with_common_metadata(job.app, manifests)
        manifests, declarations, controllers = sort_out(job.app, manifests, identities)
        manifests = await with_ignored_fields(job, manifests)
        job.notices += [NO_CONTROLLERS] if controllers else []
        notices = list(dict.fromkeys([*job.notices, *(text for part in parts for text in part.notices)]))
        notices[:0] = (unstable_notice(manifest) for manifest in manifests if manifest.unstable)
        if len(notices) > MAX_NOTICES:
            notices[MAX_NOTICES:] = [f"... and {len(notices) - MAX_NOTICES} more notices"]
        tests = tuple(test for part in parts for test in part.tests)
        instead = await job.checkout.in_thread(self._describe_path) if is_empty else None
        if instead and _may_be_empty(job.app):
            notices, instead = [*notices, f"it has no objects: {instead}"], None
        return Render(
            tuple(manifests),
            tuple(map(mask, notices)),
            job.reads.freeze(),
            tests,
            masks_in_force(),
            instead,
            declarations,
            controllers,
            tuple(self._unread),
        )

    def _describe_path(self) -> str:
        app, found = self.job.app, self._locate()
        if app.helm.chart:
            return f"the chart {app.helm.chart} gives none with these values"
        if not found.is_directory:
            return f"the file {found.path} gives none"
        children = self.job.checkout.children(found.path)
        names = [name + "/" * (entry.kind == "directory") for name, entry in children.items()]
        more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
        return f"{found.path or 'the top folder'} holds {', '.join(names[:MAX_NAMES]) or 'nothing'}{more}"

    async def _note(self, parts: list[Part], complete: bool) -> None:
        await asyncio.to_thread(note_objects, self.job, parts, complete=complete)

    async def _gather(self) -> list[Part]:
        job = self.job
        if job.app.renderer:
            return [await run_command(job, job.app.renderer, await job.checkout.in_thread(self._locate))]
        if job.app.helm.chart:
            return [await build_published_chart(job, self._base(await job.checkout.in_thread(self._locate)))]
        parser = Parser(job, self.parsed_files)
        self.parts = parser.parts
        base, listed = await job.checkout.in_thread(self._list_and_parse, parser)
        steps = [self._build(found.path, base) for found in listed if found.is_directory]
        steps += [self._evaluate(found.path, base) for found in listed if is_jsonnet(found)]
        steps += [parser.parse_encrypted(*file) for file in parser.encrypted]
        await together(map(self._noting_problems, steps))
        return [self.parts[found.path] for found in listed if found.path in self.parts]

    async def _noting_problems(self, step: Awaitable[None]) -> None:
        try:
            await step
        except ManifestError as error:
            self._problems += error.problems
        except NotRead as error:
            self._unread.append(str(error))

    async def _evaluate(self, file: str, base: str) -> None:
        self.parts[file] = await evaluate(self.job, file, base)

    def _locate(self) -> Found:
        checkout, path = self.job.checkout, self.job.app.path
        # Other tools write the path from the repository's root with a leading slash.
        wanted = inside("", path.lstrip("/"), "the app's `path`")
        if found := checkout.find(wanted):
            return found
        parent, name = posixpath.split(wanted)
        near = get_close_matches(name, checkout.children(parent), 1)
        fix = f"Did you mean {join(parent, near[0])}?" if near else "Check the app's `path` and `ref`."
        raise refusal("", f"the path {path} does not exist in this revision", fix)

    @staticmethod
    def _base(found: Found) -> str:
        return found.path if found.is_directory else posixpath.dirname(found.path)

    def _list_and_parse(self, parser: Parser) -> tuple[str, list[Found]]:
        checkout, app = self.job.checkout, self.job.app
        found = self._locate()
        base = self._base(found)
        if posixpath.basename(found.path) in BUILD_FILES:
            found = checkout.require("", base, found.path)
        if not found.is_directory:
            listed = [found]
        elif any(name in checkout.tree.children(base) for name in BUILD_FILES):
            listed = [found]
            if (app.include or app.exclude) and not app.argocd:
                self.job.notices.append("`include` and `exclude` do not apply to a kustomization or a chart")
        else:
            checkout.children(base)
            listing = Listing(self.job, base)
            listing.seen.update(posixpath.normpath(join(base, file)) for file in app.helm.values_files)
            listing.walk(base)
            listed = listing.found
            self._problems += listing.problems
            if app.include and not listed:
                self.job.notices.append("`include` matches no file")
        parser.parse([file for file in listed if not (file.is_directory or is_jsonnet(file))])
        has_chart = any(checkout.tree.entry(join(item.path, CHART)) for item in listed if item.is_directory)
        if (app.helm.values or app.helm.values_files or app.helm.values_from) and not has_chart:
            self.job.notices.append(
                f"the `helm` settings are unused: there is no {CHART} under {base or '.'}"
            )
        return base, listed

    async def _build(self, directory: str, base: str) -> None:
        job, branch = self.job, self.job.branch()
        build = self.earlier_builds.get(directory)
        try:
            if not (build and await self._still_holds(build, branch)):
                children = job.checkout.tree.children(directory)
                for name in KUSTOMIZATIONS:
                    branch.reads.note_file(join(directory, name), children.get(name))
                if any(name in children for name in KUSTOMIZATIONS):
                    part = await build_kustomization(branch, directory, nested=directory != base)
                else:
                    part = await build_chart(branch, directory, base)
                part.notices += tuple(branch.notices)
                build = Build(part, branch.reads.freeze(), job.app.substitute)
            job.reads.include(build.reads)
            self.builds[directory], self.parts[directory] = build, build.part
        except ManifestError:
            job.reads.include(branch.reads.freeze())
            raise
        finally:
            job.decrypted |= branch.decrypted

    @staticmethod
    async def _still_holds(build: Build, job: Job) -> bool:
        if build.variables != job.app.substitute or not build.reads.hold_in(job.checkout.tree):
            return False
        if job.cluster and not await job.cluster.still_hold(build.reads, has_failed=False):
            return False
        return not build.reads.depend_on_cluster or build.reads.capabilities == await job.ask_cluster()


def _may_be_empty(app: App) -> bool:
    """Flux runs no plugin, so a folder that is empty here is empty there."""
    return bool((app.flux and app.declared) or (app.argocd and app.argocd.allow_empty))


def _failure(problems: list[Problem]) -> ManifestError:
    return ManifestError(list(dict.fromkeys(problems)))
