"""Finds what an Argo CD plugin runs, where the repository itself defines it. None is ever run."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from gitsync.model.errors import ManifestError
from gitsync.model.objects import dig
from gitsync.model.yamltext import load_documents
from gitsync.render.checkout import Checkout
from gitsync.source.listing import walk
from gitsync.source.threads import in_thread
from gitsync.source.tree import Tree

_searches: WeakKeyDictionary[Tree, dict[str, asyncio.Future[str]]] = WeakKeyDictionary()


async def plugin_command(tree: Tree, name: str) -> str:
    """Empty unless all its definitions agree, and do nothing else."""
    searches = _searches.setdefault(tree, {})
    if name not in searches or (
        searches[name].done() and (searches[name].cancelled() or searches[name].exception())
    ):
        searches[name] = asyncio.ensure_future(in_thread(lambda: _search(tree, name)))
    return await asyncio.shield(searches[name])


def _search(tree: Tree, name: str) -> str:
    paths = [path for path, entry in walk(tree) if entry.kind == "file" and path.endswith((".yaml", ".yml"))]
    contents = (data for data in Checkout(tree).read(paths) if name.encode() in data and b"generate" in data)
    commands = {_command(each) for data in contents for each in _definitions_in(data, name)}
    return commands.pop() if len(commands) == 1 else ""


def _definitions_in(data: bytes, name: str) -> Iterator[Any]:
    with suppress(ManifestError):
        for document in load_documents(data, ""):
            yield from _definitions(document.value, name)


def _definitions(value: Any, name: str) -> Iterator[Any]:
    """A ConfigManagementPlugin, perhaps as text in a ConfigMap, or an entry in the values of a chart."""
    if isinstance(value, str) and "ConfigManagementPlugin" in value and "\n" in value:
        yield from _definitions_in(value.encode(), name)
    elif dig(value, "kind") == "ConfigManagementPlugin":
        yield from [value.get("spec")] if dig(value, "metadata", "name") == name else ()
    elif dig(value, name, "generate"):
        yield value[name]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _definitions(item, name)


def _command(definition: Any) -> str:
    parts = [dig(definition, "generate", key) or [] for key in ("command", "args")]
    is_plain = not dig(definition, "init") and all(isinstance(each, list) for each in parts)
    return " ".join(str(word).strip() for part in parts for word in part) if is_plain else ""
