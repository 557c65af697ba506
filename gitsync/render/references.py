"""Walks everything that a kustomization names, before Kustomize runs.

Kustomize has no switch against downloads or against a base outside the repository. So it is given only
the files found here, and each kustomization as it was read here. Its load restriction stays on, against
any path that this walk does not see: a file from outside a kustomization's folder is copied into it.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gitsync.model.errors import ManifestError, Problem
from gitsync.model.fields import FieldPath, format_path, get_field, with_field
from gitsync.model.objects import Json, dig
from gitsync.model.redact import protect_in_app
from gitsync.model.yamltext import MAX_DEPTH, Document, decode, dump_yaml, load_documents
from gitsync.render.checkout import Found, inside, refusal
from gitsync.render.documents import unpack
from gitsync.render.job import Job
from gitsync.render.patches import read_patch
from gitsync.render.plain import KUSTOMIZATIONS
from gitsync.source.listing import join
from gitsync.source.urls import display, host_of

Role = Literal["resource", "patch", "secret", "data"]

_URL = re.compile(r"[a-z][a-z0-9+.-]*:/|git::", re.IGNORECASE)
_GIT_ADDRESS = re.compile(r"[a-z][a-z0-9-]*@|github\.com[/:]", re.IGNORECASE)
_ALLOWED_REMOTE = re.compile(
    r"(?:git::)?(?:https?://|ssh://|[a-z][a-z0-9-]*@|github\.com[/:])", re.IGNORECASE
)
_RAW_FILE = re.compile(r"^https?://[^?]*\.(?:ya?ml|json)(?:\?|$)")
# As for Kustomize, a repository's address ends at `_git/NAME`, `//` or `.git`, or else after ORG/NAME.
_REPOSITORY = re.compile(
    r"(?:(.*?/_git/[^/]+|.*?[^:/](?=//)|.*?\.git(?=/|$))|((?:\w+://[^/]+/|[^/:]+:)[^/]+/[^/]+))(.*)"
)
_FILE_FIELDS: dict[tuple[str, ...], Role] = {
    ("crds",): "data",
    ("configurations",): "data",
    ("openapi", "path"): "data",
    ("patches", "path"): "patch",
    ("patchesjson6902", "path"): "patch",
    ("replacements", "path"): "data",
}
_PLUGIN_FILE_FIELDS = (("path",), ("targetfilepath",), ("replacements", "path"))
# A kustomization that gives plugins their settings must not be able to write a path into them.
_PLUGIN_FOLDER_FIELDS = {"apiversion", "kind", "metadata", "resources", "bases", "nameprefix", "namesuffix"}
# Stands for `..` in the path of such a copy.
PARENT = "gitsync-parent-folder"


def held_inside(name: str) -> str:
    """The path by which Kustomize is given what a kustomization calls `name`."""
    parts = posixpath.normpath(name).split("/")
    return "/".join(PARENT if part == ".." else part for part in parts) if ".." in parts else name


class Reference(NamedTuple):
    value: Any
    path: FieldPath


@dataclass(frozen=True)
class Holder:
    """A kustomization or a plugin's settings. Its paths start from `directory`."""

    file: str
    directory: str
    document: Document
    body: Json
    prefix: FieldPath = ()
    edits: dict[FieldPath, str] = field(default_factory=dict)  # what Kustomize is to read instead

    def place(self, reference: Reference) -> str:
        """Where the file or folder must lie for Kustomize. Points the reference there."""
        name = held_inside(reference.value)
        if name != reference.value:
            self.point(reference, name)
        return inside(self.directory, name, "")

    def point(self, reference: Reference, name: str) -> None:
        key = get_field(self.body, reference.path).removesuffix(reference.value)  # a generator's `key=`
        self.edits[reference.path] = key + name

    def edited(self, document: Any) -> Any:
        for path, text in self.edits.items():
            document = with_field(document, (*self.prefix, *path), text)
        return document

    def each(self, *keys: str) -> list[Reference]:
        """The values under nested keys, through lists. Like Kustomize, it ignores the case of keys."""
        return list(_under(self.body, keys, ()))

    def texts(self, *keys: str) -> list[Reference]:
        return [found for found in self.each(*keys) if found.value and isinstance(found.value, str)]

    def where(self, path: FieldPath) -> str:
        return f"{self.file}:{self.document.line_of((*self.prefix, *path))}"


def _under(value: Any, keys: tuple[str, ...], path: FieldPath) -> Iterator[Reference]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _under(item, keys, (*path, index))
    elif not keys:
        yield Reference(value, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.casefold() == keys[0]:
                yield from _under(item, keys[1:], (*path, key))


@dataclass
class References:
    job: Job
    kustomizations: dict[str, Holder] = field(default_factory=dict)  # by directory
    # The path that Kustomize will open, with the real path of the file and what it is used for.
    files: dict[str, tuple[str, Role]] = field(default_factory=dict)
    env_files: set[str] = field(default_factory=set)
    # The files of plugins' settings, with their new text where a path in them has changed.
    plugin_files: dict[str, str | None] = field(default_factory=dict)
    remote_hosts: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    _open: list[str] = field(default_factory=list)
    _walked: set[tuple[str, str | None]] = field(default_factory=set)

    def walk(self, directory: str, plugins_of: str | None = None) -> None:
        """`plugins_of` is the kustomization that uses this one's output as the settings of plugins."""
        if directory in self._open or len(self._open) > MAX_DEPTH:
            raise refusal("", f"{directory or '.'} includes itself", "Remove one of the references.")
        if (directory, plugins_of) in self._walked:
            return
        self._walked.add((directory, plugins_of))
        holder = self.kustomizations[directory] = self.kustomizations.get(directory) or self._read(directory)
        if plugins_of is not None and {key.casefold() for key in holder.body} - _PLUGIN_FOLDER_FIELDS:
            cause = "a folder of generators or transformers may only list them"
            raise refusal(holder.file, cause, "Keep `resources` here, and put the rest in their own files.")
        self._open.append(directory)
        for key in ("resources", "bases", "components"):
            for reference in holder.texts(key):
                with self._at(holder, reference):
                    self._resource(holder, reference, plugins_of)
        for key in ("generators", "transformers", "validators"):
            for reference in holder.texts(key):
                with self._at(holder, reference):
                    if _is_inline(reference.value):
                        where = f"{holder.file} ({key})"
                        if text := self._plugins(where, reference.value.encode(), directory):
                            holder.edits[reference.path] = text
                    else:
                        self._resource(holder, reference, directory)
        self._open.pop()
        for keys, role in _FILE_FIELDS.items():
            self._add_all(holder, holder.texts(*keys), role)
        self._add_all(holder, _not_inline(holder.texts("patchesstrategicmerge")), "patch")
        self._read_patches(holder)
        self._generator_inputs(holder, ("configmapgenerator",), "data")
        self._generator_inputs(holder, ("secretgenerator",), "secret")
        self._helm_inputs(holder)

    @contextmanager
    def _at(self, holder: Holder, reference: Reference) -> Iterator[None]:
        """Notes problems and goes on. Those with no place get the reference's."""
        try:
            yield
        except ManifestError as error:
            where = holder.where(reference.path)
            self.problems += (Problem(p.cause, p.fix, p.where or where) for p in error.problems)

    def _read(self, directory: str) -> Holder:
        checkout = self.job.checkout
        present = [name for name in KUSTOMIZATIONS if checkout.find(join(directory, name))]
        if len(present) > 1:
            raise refusal(directory or ".", f"it holds both {present[0]} and {present[1]}", "Delete one.")
        if not present:
            checkout.children(directory)
            fix = "Add one, or list the folder's files one by one."
            raise refusal("", f"the folder {directory or '.'} has no kustomization.yaml", fix)
        file = join(directory, present[0])
        documents = load_documents(checkout.read_named("", file, file)[1], file)
        if len(documents) != 1 or not isinstance(body := documents[0].value, dict):
            cause = "a kustomization must be one map of settings" if documents else "it is empty"
            raise refusal(file, cause, "List the files under `resources`; for none, write `resources: []`.")
        self.job.notices += documents[0].warnings
        return Holder(file, directory, documents[0], body)

    def _resource(self, holder: Holder, reference: Reference, plugins_of: str | None) -> None:
        checkout, directory, name = self.job.checkout, holder.directory, reference.value
        # Kustomize takes github.com/a/b for a repository even where a folder has that name.
        if _URL.match(name) or (_GIT_ADDRESS.match(name) and not self._is_file(directory, name)):
            self._allow_remote(holder, reference, is_base=not _RAW_FILE.search(name))
            return
        found = checkout.require(directory, name, "")
        if found.is_directory:
            self.walk(found.path, plugins_of)
        elif plugins_of is None:
            self._keep(holder.place(reference), found, "resource")
        else:
            self._keep(path := holder.place(reference), found, "data")
            self.plugin_files[path] = self._plugins(*checkout.read_named(directory, name, ""), plugins_of)

    def _is_file(self, directory: str, name: str) -> bool:
        found = self.job.checkout.find(inside(directory, name, ""))
        return found is not None and not found.is_directory

    def _allow_remote(self, holder: Holder, reference: Reference, is_base: bool) -> None:
        address = reference.value
        if not _ALLOWED_REMOTE.match(address):
            raise refusal("", f"{address} leaves the repository", "Use a relative path, HTTPS or SSH.")
        if not self.job.app.kustomize.remote_bases:
            fix = "Commit a copy, or set `kustomize: {remoteBases: true}` on the app."
            raise refusal("", f"{address} is outside the repository", fix)
        if mirrored := self._mirrored(address, is_base):
            holder.point(reference, mirrored)
        self.remote_hosts.add(host_of(mirrored or address))
        if not re.search(r"[?&](?:ref|version)=[^&]*\d|\.(?:ya?ml|json)$", address):
            notice = "is fetched only when the app's files change; give ?ref= a tag or a commit"
            self.job.notices.append(f"{address} {notice}")

    def _mirrored(self, address: str, is_base: bool) -> str | None:
        url, mark, query = re.sub(r"(?i)^git::", "", address).partition("?")
        url, folder = re.sub(r"(?i)^github\.com[/:]", "https://github.com/", url), ""
        if is_base and (parts := _REPOSITORY.fullmatch(url)):
            url, folder = parts[1] or parts[2], f"//{parts[3].lstrip('/')}"
        called = self.job.charts.mirrors.find(url)
        return called and f"{display(called)}{folder}{mark}{query}"

    def _add_all(self, holder: Holder, references: list[Reference], role: Role) -> None:
        for reference in references:
            with self._at(holder, reference):
                if _URL.match(reference.value):
                    self._allow_remote(holder, reference, is_base=False)
                    continue
                found = self.job.checkout.require(holder.directory, reference.value, "")
                if found.is_directory:
                    self.job.checkout.children(found.path)
                    raise refusal("", f"{reference.value} is a folder", "Name a file.")
                self._keep(holder.place(reference), found, role)

    def _keep(self, path: str, found: Found, role: Role) -> None:
        if self.files.get(path, ("", "data"))[1] == "data":
            self.files[path] = found.path, role

    def _read_patches(self, holder: Holder) -> None:
        """Inline ones, and files whose target alone tells that they hold a Secret's values."""
        for key in ("patches", "patchesjson6902", "patchesstrategicmerge"):
            for entry in holder.each(key):
                text, target = dig(entry.value, "patch") or entry.value, dig(entry.value, "target")
                where = f"{holder.file}: {format_path(entry.path)}"
                file = posixpath.normpath(join(holder.directory, held_inside(str(dig(entry.value, "path")))))
                with self._at(holder, entry):
                    if dig(target, "kind") == "Secret" and file in self.files:
                        where = self.files[file][0]
                        text = decode(self.job.checkout.read([where])[0])
                    if isinstance(text, str) and _is_inline(text):
                        read_patch(text, target, where)

    def _generator_inputs(self, holder: Holder, keys: tuple[str, ...], role: Role) -> None:
        files = [Reference(value.split("=", 1)[-1], path) for value, path in holder.texts(*keys, "files")]
        envs = holder.texts(*keys, "envs") + holder.texts(*keys, "env")
        self._add_all(holder, files + envs, role)
        self.env_files.update(
            posixpath.normpath(join(holder.directory, held_inside(env.value))) for env in envs
        )
        for literal in holder.texts(*keys, "literals") if role == "secret" else ():
            protect_in_app(literal.value.split("=", 1)[-1].strip("\"'"))

    def _plugins(self, file: str, data: bytes, directory: str) -> str | None:
        """Gives the settings anew if a path in them has changed."""
        documents = load_documents(data, file)
        values = [document.value for document in documents]
        for number, document in enumerate(documents):
            for body, place in unpack(document):
                holder = Holder(file, directory, document, body, place.prefix)
                kinds = [kind.value for kind in holder.texts("kind")]
                versions = [version.value for version in holder.texts("apiversion")]
                if versions != ["builtin"] or "HelmChartInflationGenerator" in kinds:
                    cause = "only Kustomize's built-in generators and transformers run here, Helm's aside"
                    raise refusal(holder.where(()), cause, "Use `helmCharts`, or a trusted `renderer`.")
                for keys in _PLUGIN_FILE_FIELDS:
                    self._add_all(holder, holder.texts(*keys), "patch")
                self._add_all(holder, _not_inline(holder.texts("paths")), "patch")
                self._generator_inputs(holder, (), "secret" if "SecretGenerator" in kinds else "data")
                values[number] = holder.edited(values[number])
        changed = values != [document.value for document in documents]
        return "---\n".join(map(dump_yaml, values)) if changed else None

    def _helm_inputs(self, holder: Holder) -> None:
        for keys in (("helmchartinflationgenerator",), ("helmglobals", "confighome")):
            for value, path in holder.each(*keys):
                if value:
                    fix = "Use `helmCharts`, with no configHome."
                    self.problems.append(
                        Problem("this Helm setting is not supported", fix, holder.where(path))
                    )
        charts = [chart for chart in holder.each("helmcharts") if chart.value]
        if charts and not self.job.app.kustomize.helm_charts:
            fix = "Set `kustomize: {helmCharts: true}` on the app."
            self.problems.append(Problem("helmCharts is not allowed", fix, holder.where(charts[0].path[:1])))
        elif charts:
            for home in holder.texts("helmglobals", "charthome"):
                with self._at(holder, home):
                    holder.place(home)
            for key in ("valuesfile", "additionalvaluesfiles"):
                self._add_all(holder, holder.texts("helmcharts", key), "data")


def _is_inline(text: str) -> bool:
    """Kustomize tries these as YAML first, and as a path or URL if that fails."""
    return not (_URL.match(text) or _GIT_ADDRESS.match(text)) and bool(
        re.search(r":\s|^\s*(?:\[\s*)?\{", text)
    )


def _not_inline(references: list[Reference]) -> list[Reference]:
    return [reference for reference in references if not _is_inline(reference.value)]


def source_of(directory: str, note: str) -> str | None:
    """The file that Kustomize's origin annotation names, unless that is in another repository."""
    fields = dict(line.split(": ", 1) for line in note.splitlines() if ": " in line)
    name = fields.get("path") or fields.get("configuredIn")
    if name is None or "repo" in fields or _URL.match(name):
        return None
    return posixpath.normpath(join(directory, name.strip("'\"")))
