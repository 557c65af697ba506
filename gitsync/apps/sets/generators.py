"""The parameters that each generator gives."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import orjson

from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.sets.templates import Dialect, flattened
from gitsync.apps.tree.clusters import KnownCluster
from gitsync.model import globs
from gitsync.model.errors import GitsyncError
from gitsync.model.fields import FieldPath, merged
from gitsync.model.objects import Json
from gitsync.model.yamltext import load_documents
from gitsync.render.checkout import Checkout
from gitsync.source.listing import join, walk
from gitsync.source.tree import Tree

MAX_APPLICATIONS = 5000
MAX_NESTING = 3
# Each run of a generator is a step, and so is each set of parameters, also one that a later step drops.
MAX_STEPS = 50_000
KINDS = ("list", "git", "clusters", "matrix", "merge")


class Unusable(GitsyncError):
    def __init__(self, part: Part, cause: str) -> None:
        super().__init__(cause)
        self.path: FieldPath = part.path


@dataclass
class Generators:
    dialect: Dialect
    clusters: Sequence[KnownCluster]
    tree_of: Callable[[Part], Awaitable[Tree]]  # for a git generator's repoURL and revision
    _steps: int = 0

    async def parameters(self, generator: Part, depth: int = 0) -> list[Json]:
        """Raises Unusable."""
        given = generator.peek("")
        kinds = [key for key in given if key != "selector"] if isinstance(given, dict) else []
        if len(kinds) != 1 or kinds[0] not in KINDS:
            raise Unusable(
                generator, f"gitsync has the generators {', '.join(KINDS)}; give exactly one of them"
            )
        if depth > MAX_NESTING:
            raise Unusable(generator, f"generators are nested more than {MAX_NESTING} deep")
        part = generator.at(kinds[0])
        part.take_if("", {}, None)
        part.take_if("values", {})
        match kinds[0]:
            case "list":
                found = self._list(part)
            case "git":
                found = await self._with_values(part, await self._git(part))
            case "clusters":
                found = await self._with_values(part, self._clusters(part))
                found = [{"clusters": found}] if part.take("flatList", False) and found else found
            case "matrix":
                found = await self._matrix(part, depth)
            case _:
                found = await self._merge(part, depth)
        _check_count(generator, len(found))
        self._steps += 1 + len(found)
        if self._steps > MAX_STEPS:
            raise Unusable(generator, f"the set's generators take more than {MAX_STEPS:,} steps. Narrow them")
        selects = label_selector(generator.at("selector"))
        return [each for each in found if selects(flattened(each))] if generator.at("selector") else found

    def _shaped(self, values: Json) -> Json:
        return values if self.dialect.is_go else {**flattened(values)}

    def _list(self, part: Part) -> list[Json]:
        elements = part.take("elements", list[Any]())
        for document in load_documents(part.take("elementsYaml", "").encode(), "elementsYaml"):
            elements = [*elements, *(document.value if isinstance(document.value, list) else [None])]
        if not all(isinstance(each, dict) for each in elements):
            raise Unusable(part, "its elements must be a list of mappings")
        return list(map(self._shaped, elements))

    def _clusters(self, part: Part) -> list[Json]:
        """As in Argo CD, a selector never picks the own cluster, unless that is listed."""
        selects, is_any = label_selector(part.at("selector")), not any((part.peek("selector") or {}).values())
        return [
            self._shaped(
                {
                    "name": each.name,
                    "nameNormalized": _normalized(each.name),
                    "server": each.server,
                    "project": "",
                }
                | ({"metadata": {"labels": each.labels}} if each.labels is not None else {})
            )
            for each in self.clusters
            if is_any or (each.labels is not None and selects(each.labels))
        ]

    async def _git(self, part: Part) -> list[Json]:
        part.take("requeueAfterSeconds", 0)
        key, prefix = "directories" if part.at("directories") else "files", part.take("pathParamPrefix", "")
        patterns = [(each.take("path", ""), each.take("exclude", False)) for each in part.each(key)]
        if not patterns:
            raise Unusable(part, "give it directories or files")
        checkout = Checkout(await self.tree_of(part))
        try:
            paths = await checkout.in_thread(_matching, checkout.tree, patterns, key == "directories")
        except ValueError as error:
            raise Unusable(part, str(error)) from None
        _check_count(part, len(paths))
        if key == "directories":
            return [self._path_parameters(path, "", prefix) for path in paths]
        found = []
        for path, data in zip(paths, await checkout.in_thread(checkout.read, paths), strict=True):
            content: Any = next((each.value for each in checkout.parse(data, path)), {})
            items = content if isinstance(content, list) else [content]
            if not all(isinstance(each, dict) for each in items):
                raise Unusable(part, f"{path} must hold a mapping, or a list of them")
            found += [
                self._shaped(each) | self._path_parameters(*posixpath.split(path), prefix) for each in items
            ]
        return found

    def _path_parameters(self, directory: str, file: str, prefix: str) -> Json:
        directory = directory or "."
        names = {"basename": posixpath.basename(directory)} | ({"filename": file} if file else {})
        names |= {f"{key}Normalized": _normalized(name) for key, name in names.items()}
        if self.dialect.is_go:
            path = {"path": {"path": directory, "segments": directory.split("/"), **names}}
            return {prefix: path} if prefix else path
        start = f"{prefix}.path" if prefix else "path"
        segments = {f"{start}[{number}]": name for number, name in enumerate(directory.split("/"))}
        return {start: directory} | segments | {f"{start}.{key}": name for key, name in names.items()}

    async def _with_values(self, part: Part, found: list[Json]) -> list[Json]:
        if not (values := part.take_mapping("values")):
            return found
        filled = await self.dialect.fill({"values": values}, found)
        return [each | self._shaped(own) for each, own in zip(found, filled, strict=True)]

    async def _matrix(self, part: Part, depth: int) -> list[Json]:
        if len(inner := part.each("generators")) != 2:
            raise Unusable(part, "a matrix takes exactly two generators")
        firsts, second = await self.parameters(inner[0], depth + 1), inner[1].take_mapping("")
        # The second may use the parameters of the first. Its `values` use its own, so they wait.
        kind = next((key for key in ("git", "clusters") if isinstance(second.get(key), dict)), "")
        values = second[kind].get("values") if kind else None
        outer = second | {kind: second[kind] | {"values": {}}} if values else second
        needs_values = bool(values and (second.get("selector") or second[kind].get("flatList")))
        known: dict[bytes, list[Json]] = {}
        pairs: list[tuple[Json, Json]] = []
        for first, body in zip(firsts, await self.dialect.fill(outer, firsts), strict=True):
            body = merged(body, {kind: {"values": values}}) if needs_values else body
            if (text := orjson.dumps(body)) not in known:
                known[text] = await self._parameters_of(body, inner[1], depth + 1)
            _check_count(part, len(pairs) + len(known[text]))
            pairs += ((first, each) for each in known[text])
        if values and not needs_values:
            # Older versions of Argo CD let them use those of the first as well.
            filled = await self.dialect.fill({"values": values}, [merged(*each) for each in pairs])
            pairs = [
                (first, each | self._shaped(own)) for (first, each), own in zip(pairs, filled, strict=True)
            ]
        return [self._combined(part, *each) for each in pairs]

    async def _parameters_of(self, body: Json, written: Part, depth: int) -> list[Json]:
        resource = Resource(
            written.resource.body | {"spec": body, "metadata": {"name": "any"}}, written.resource.id.namespace
        )
        try:
            found = await self.parameters(resource.spec, depth)
        except Unusable as error:
            raise Unusable(Part(written.resource, (*written.path, *error.path[1:])), str(error)) from None
        if unread := resource.unread():
            raise Unusable(
                Part(written.resource, (*written.path, *unread[0][1:])), "gitsync does not know this setting"
            )
        return found

    def _combined(self, part: Part, first: Json, second: Json) -> Json:
        if not self.dialect.is_go and (
            clash := next((key for key in first if second.get(key, first[key]) != first[key]), None)
        ):
            raise Unusable(part, f"both of its generators give {clash}, and differ")
        combined: Json = merged(second, first)
        return combined

    async def _merge(self, part: Part, depth: int) -> list[Json]:
        keys, inner = part.take_texts("mergeKeys"), part.each("generators")
        if not keys or len(inner) < 2:
            raise Unusable(part, "a merge takes mergeKeys, and two generators or more")
        base: dict[bytes, Json] | None = None
        for generator in inner:
            found = await self.parameters(generator, depth + 1)
            by_key = {orjson.dumps([each.get(key) for key in keys]): each for each in found}
            if len(by_key) < len(found):
                raise Unusable(generator, "two of its sets of parameters have the same mergeKeys")
            base = (
                by_key
                if base is None
                else {key: merged(each, by_key.get(key, {})) for key, each in base.items()}
            )
        return list((base or {}).values())


def _check_count(part: Part, count: int) -> None:
    if count > MAX_APPLICATIONS:
        raise Unusable(part, f"it would make more than {MAX_APPLICATIONS:,} Applications. Narrow it")


def _normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def _matching(tree: Tree, patterns: list[tuple[str, bool]], directories: bool) -> list[str]:
    """Of folders, Argo CD passes over hidden ones. Of files, it asks Git, whose `*` crosses folders."""

    def matches(pattern: str, path: str) -> bool:
        if directories:
            return globs.matches(pattern.replace("**", "*").replace("{", "[{]"), path)
        return fnmatchcase(path, pattern) or f"{path}/".startswith(join(pattern, ""))

    if not directories:
        patterns = [(posixpath.normpath(f"/{each}").lstrip("/"), out) for each, out in patterns]
    found = set()
    for pattern in (each for each, is_excluded in patterns if not is_excluded):
        start = globs.fixed_start(pattern)
        if {"", ".", ".."} & set(pattern.split("/")) and directories:
            continue
        for path, entry in [*([(start, each)] if (each := tree.entry(start)) else []), *walk(tree, start)]:
            is_hidden = directories and "/." in f"/{path}"
            if (
                path
                and (entry.kind == "directory") == directories
                and not is_hidden
                and matches(pattern, path)
            ):
                found.add(path)
    return sorted(path for path in found if not any(matches(each, path) for each, out in patterns if out))


def label_selector(part: Part) -> Callable[[dict[str, str]], bool]:
    rules = [(key, "In", [value]) for key, value in part.take_mapping("matchLabels").items()]
    for each in part.each("matchExpressions"):
        rules.append((each.take("key", ""), operator := each.take("operator", ""), each.take_texts("values")))
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise Unusable(each, "its operator is none of In, NotIn, Exists and DoesNotExist")

    def selects(labels: dict[str, str]) -> bool:
        return all(
            (labels.get(key) in values if operator.endswith("In") else key in labels)
            == (operator in ("In", "Exists"))
            for key, operator, values in rules
        )

    return selects
