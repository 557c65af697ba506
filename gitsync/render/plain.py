"""Folders of YAML and JSON files."""

import asyncio
import posixpath
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from gitsync.model.errors import ManifestError, Problem
from gitsync.render.checkout import Found, broken_link, circular_link, refusal, unfetched_submodule
from gitsync.render.damage import refuse_damaged
from gitsync.render.documents import collect
from gitsync.render.hiding import conceal_derived
from gitsync.render.job import Job
from gitsync.render.result import Part
from gitsync.render.sops import ciphertext_problems, decrypt, encrypted_format
from gitsync.render.substitute import variables_of
from gitsync.source.listing import MAX_DEPTH, join

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"
BUILD_FILES = (*KUSTOMIZATIONS, CHART)

_SUFFIXES = (".yaml", ".yml", ".json")
# macOS's resource forks, Emacs's locks, and the settings of sops itself.
_LITTER = ("._", ".#", ".sops.yaml")

# By the settings that bear on parsing, the path and the content's id.
ParsedFiles = MutableMapping[tuple[str, str, str], Part]


@dataclass
class Listing:
    """The files to parse and the folders that a program builds, in order."""

    job: Job
    root: str
    found: list[Found] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # A file that a link also leads to counts once.
    seen: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._included = matcher(self.job.app.include)
        self._excluded = matcher(self.job.app.exclude)

    def walk(self, directory: str, shown: str = "") -> None:
        if shown.count("/") > MAX_DEPTH:
            raise refusal(directory, f"links lead more than {MAX_DEPTH} folders deep", "Use fewer links.")
        self.seen.add(directory)
        children = self.job.checkout.tree.children(directory)
        self.job.checkout.count(len(children), directory)
        for name, entry in children.items():
            found = Found(join(directory, name), entry)
            if entry.kind in ("file", "executable"):
                self._file(found, name, shown + name)
            elif not (self._excluded and self._excluded(f"{shown}{name}/")):
                try:
                    self._other(found, name, shown + name)
                except ManifestError as error:
                    self.problems += error.problems

    def _file(self, found: Found, name: str, shown: str) -> None:
        is_read = name.lower().endswith(_SUFFIXES) or (self.job.app.argocd and is_jsonnet(found))
        if is_read and not name.startswith(_LITTER):
            self._add(found, shown)

    def _is_wanted(self, shown: str) -> bool:
        return not (self._excluded and self._excluded(shown)) and (
            not self._included or self._included(shown)
        )

    def _add(self, found: Found, shown: str) -> None:
        if found.path not in self.seen and self._is_wanted(shown):
            self.seen.add(found.path)
            self.found.append(found)

    def _other(self, found: Found, name: str, shown: str) -> None:
        manifest_like = name.lower().endswith(_SUFFIXES)
        hidden = name.startswith(".") and not self.job.app.argocd  # Argo CD goes into hidden folders.
        if name.startswith(_LITTER) or (hidden and (found.is_directory or not manifest_like)):
            return
        if found.entry.kind == "submodule":
            raise unfetched_submodule(found.path)
        if found.entry.kind == "link":
            target = self.job.checkout.find(found.path)
            if target is None:
                if manifest_like or not posixpath.splitext(name)[1]:
                    raise broken_link(found.path)
                return
            if not target.is_directory:
                self._file(target, name, shown)
                return
            if f"{self.root}/".startswith(join(target.path, "")) and target.path != self.root:
                raise circular_link(found.path)
            self.job.checkout.children(target.path)
            found = target
        children = self.job.checkout.tree.children(found.path)
        if build_file := next((file for file in BUILD_FILES if file in children), None):
            self._add(found, f"{shown}/{build_file}")
        elif found.path not in self.seen:
            self.walk(found.path, shown + "/")


def is_jsonnet(found: Found) -> bool:
    return not found.is_directory and found.path.endswith(".jsonnet")


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool] | None:
    if not patterns:
        return None
    from pathspec import GitIgnoreSpec

    lines = [
        "/" + pattern.removeprefix("./") if pattern.startswith("./") else pattern for pattern in patterns
    ]
    try:
        return GitIgnoreSpec.from_lines(lines).match_file
    except ValueError as error:
        fix = "Write `include` and `exclude` as in a .gitignore file."
        raise ManifestError([Problem(str(error), fix)]) from None


class Parser:
    """Parses only the files that no current render has parsed."""

    def __init__(self, job: Job, cache: ParsedFiles) -> None:
        self._job, self._cache = job, cache
        app = job.app
        # Plaintext is not shared: an app's masks learn its secrets as it decrypts them.
        self._scope = repr(
            (variables_of(app), app.argocd is None, app.decryption, app.decryption and job.app_name)
        )
        self.parts: dict[str, Part] = {}
        self.encrypted: list[tuple[Found, bytes]] = []

    def parse(self, files: list[Found]) -> None:
        """Blocks. Leaves the SOPS files in `encrypted`."""
        new = []
        for file in files:
            if part := self._cache.get((self._scope, file.path, file.entry.id)):
                self.parts[file.path] = part
            else:
                new.append(file)
        for file, data in zip(new, self._job.checkout.read([file.path for file in new]), strict=True):
            if encrypted_format(data, file.path):
                self.encrypted.append((file, data))
            else:
                self._parse(file, data)

    async def parse_encrypted(self, file: Found, data: bytes) -> None:
        plaintext = await decrypt(self._job, file.path, data)
        await asyncio.to_thread(self._parse, file, plaintext, encrypted=data)

    def _parse(self, file: Found, data: bytes, encrypted: bytes = b"") -> None:
        try:
            refuse_damaged({file.path: data})
            skipped = self._job.app.argocd and b"+argocd:skip-file-rendering" in data
            documents = [] if skipped else self._job.checkout.parse(data, file.path)
            part = collect(documents, file.path, variables_of(self._job.app))
            part.problems += tuple(ciphertext_problems(part.manifests, data))
        except ManifestError as error:
            part = Part(problems=tuple(error.problems))
        if encrypted:
            part.manifests = [replace(manifest, sensitive=True) for manifest in part.manifests]
            alone = replace(self._job, readable=[{file.path: encrypted}], decrypted=set())
            conceal_derived(alone, part.manifests)
        self.parts[file.path] = self._cache[self._scope, file.path, file.entry.id] = part
