"""From a render to its declarations: sets and patterns are expanded, and files that they name are read."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import orjson

from gitsync.apps.declared.argocd_sources import PLUGIN
from gitsync.apps.declared.resource import Part
from gitsync.apps.patterns import matching_directories
from gitsync.apps.sets.applications import applications_of
from gitsync.apps.sets.generators import MAX_APPLICATIONS, Generators, Unusable
from gitsync.apps.sets.templates import Dialect
from gitsync.apps.tips import Tips
from gitsync.apps.tree.contents import Contents, Declaration
from gitsync.apps.tree.plugins import plugin_command
from gitsync.apps.tree.surroundings import Surroundings
from gitsync.config.app import App
from gitsync.config.names import DIR
from gitsync.config.patterns import filled, matched_part
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.fields import format_path
from gitsync.model.objects import Json
from gitsync.model.redact import mask
from gitsync.model.yamltext import decode
from gitsync.render.checkout import Checkout, inside, refusal
from gitsync.render.result import NotRead, Render
from gitsync.source.sources import source_key
from gitsync.source.tree import Snapshot, Tree
from gitsync.source.urls import display

MAX_DECLARATIONS = 10_000


@dataclass
class Expansion:
    app: App
    root: App
    tips: Tips
    surroundings: Surroundings
    # The settings with which a declaration would fetch that URL and revision. None for its parent's own.
    source_for: Callable[[Declaration, str | None, str], Awaitable[App]]
    earlier: Contents | None
    sources: dict[Hashable, tuple[App, Snapshot | None]] = field(default_factory=dict)
    templates: dict[bytes, list[list[str]]] = field(default_factory=dict)

    async def declarations(self, render: Render) -> list[Declaration]:
        found: list[Declaration] = []
        for manifest in render.declarations:
            written = Declaration.of(self.app, manifest, manifest.body)
            try:
                made = [Declaration.of(self.app, manifest, body) for body in await self._bodies(written)]
                for each in made:
                    each.files = await self._files(each) if each.name.kind == "Application" else {}
                found += made
            except NotRead as error:
                written.unread = str(error)
                found.append(written)
            except GitsyncError as error:
                written.problems = _problems(written, error)
                found.append(written)
            if len(found) > MAX_DECLARATIONS:
                raise refusal(
                    str(manifest.origin), f"the app has over {MAX_DECLARATIONS:,} declarations", "Split it."
                )
        return await asyncio.to_thread(self._as_before, found) if found else []

    def _as_before(self, found: list[Declaration]) -> list[Declaration]:
        def content(each: Declaration) -> tuple[object, ...]:
            return (
                each.name,
                orjson.dumps([each.body, each.files]),
                tuple(each.problems),
                each.unread,
                each.manifest.sensitive,
            )

        known = {content(each): each for each in (self.earlier.declarations if self.earlier else ())}
        kept = [known.pop(content(each), each) for each in found]
        for old, new in zip(kept, found, strict=True):
            old.manifest = new.manifest
        return kept

    async def _bodies(self, written: Declaration) -> list[Json]:
        resource = written.resource()
        if written.name.kind == "App" and "*" in str(resource.spec.peek("path")):
            return await self._for_each_directory(written, resource.spec)
        if written.name.kind != "ApplicationSet":
            return [written.body]

        def tree_of(git: Part) -> Awaitable[Tree]:
            return self._tree(written, git.take("repoURL", ""), git.take("revision", ""))

        is_strict = "missingkey=error" in resource.spec.take_texts("goTemplateOptions")
        earlier = self.earlier.templates if self.earlier else {}
        dialect = Dialect(resource.spec.take("goTemplate", False), is_strict, earlier, self.templates)
        return await applications_of(resource, Generators(dialect, self.surroundings.clusters(), tree_of))

    async def _for_each_directory(self, written: Declaration, spec: Part) -> list[Json]:
        """Each is confined, as for a pattern in the configuration."""
        if DIR not in written.name.name:
            raise Unusable(spec.at("path"), f"a path with * makes many apps, so the name must hold {DIR}")
        pattern = inside("", spec.take("path", "").lstrip("/"), "")
        tree = await self._tree(
            written, spec.take("repo", "") or None, spec.take("semver", "") or spec.take("ref", "")
        )
        if len(directories := matching_directories(pattern, tree)) > MAX_APPLICATIONS:
            raise Unusable(
                spec.at("path"), f"it matches more than {MAX_APPLICATIONS:,} directories. Narrow it"
            )
        bodies = [(each, filled(written.body, matched_part(pattern, each))) for each in directories]
        return [
            body | {"spec": {"allowedNamespaces": []} | body["spec"] | {"path": each}}
            for each, body in bodies
        ]

    async def _files(self, application: Declaration) -> dict[str, str]:
        """The commands of its plugins, and values files in other repositories than that of their chart."""
        spec, files = application.resource().spec, {}
        sources = spec.each("sources") or [spec.at("source")]
        references = {f"${each.peek('ref')}": each for each in sources if each.peek("ref")}
        for source in sources:
            if name := source.take("plugin.name", ""):
                files[PLUGIN + name] = await plugin_command(await self._tree_of(self.root), name)
            named = [
                (file, references.get(file.partition("/")[0]))
                for file in source.take_texts("helm.valueFiles")
            ]
            places = [_place(each) for _, each in named if each]
            # A published chart has no repository of its own, and takes the first.
            own = places[0] if places and source.peek("chart") else _place(source)
            for file, reference in named:
                if reference and _place(reference) != own:
                    checkout = Checkout(await self._tree(application, *_place(reference)))
                    if await checkout.in_thread(
                        checkout.find, path := inside("", file.partition("/")[2], file)
                    ):
                        files[file] = decode(
                            (await checkout.in_thread(checkout.read_named, "", path, file))[1]
                        )
        return files

    async def _tree(self, declaration: Declaration, url: str | None, revision: str) -> Tree:
        return await self._tree_of(await self.source_for(declaration, url, revision))

    async def _tree_of(self, source: App) -> Tree:
        if self.surroundings.is_offline and source_key(source) != source_key(self.root):
            raise NotRead(not_fetched(source))
        self.sources[source_key(source)] = source, None
        self.sources[source_key(source)] = source, (snapshot := await self.tips.known(source))
        return snapshot.tree


def not_fetched(app: App) -> str:
    ref = f" at {app.followed}" if app.followed else ""
    return f"{display(app.repo)}{ref} is not the root's own source, and is not fetched"


def _place(source: Part) -> tuple[str, str]:
    return source.take("repoURL", ""), source.take("targetRevision", "")


def _problems(written: Declaration, error: GitsyncError) -> list[Problem]:
    causes: list[Any] = error.problems if isinstance(error, ManifestError) else [error]
    path = error.path if isinstance(error, Unusable) else ()
    subject = f"{written.name}: {format_path(path)}" if path else str(written.name)
    return [Problem(mask(f"{subject}: {each}"), where=written.where(path)) for each in causes]
