"""Reads another tool's resources from files or from a cluster."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gitsync.model.declarations import Tool, tool_of
from gitsync.model.errors import ManifestError, UsageError
from gitsync.model.objects import Json, ObjectId
from gitsync.model.redact import protect_object
from gitsync.model.yamltext import MAX_BYTES, load_documents


def belongs_to(tool: str, group: str, kind: str) -> bool:
    # An ExternalArtifact is made by Flux itself.
    wanted = Tool.FLUX if tool == "flux" else Tool.ARGO_CD
    return tool_of(ObjectId(group, kind, "", "")) is wanted and kind != "ExternalArtifact"


def read_files(names: list[str]) -> list[Json]:
    """Each name is a file, a directory of YAML and JSON files, or - for standard input."""
    bodies = []
    try:
        for name, data in _contents(names):
            bodies += [body for document in load_documents(data, name) for body in _objects(document.value)]
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    except ManifestError as error:
        raise UsageError(str(error)) from None
    for body in bodies:
        protect_object(body)
    return bodies


def _contents(names: list[str]) -> Iterator[tuple[str, bytes]]:
    for name in names:
        if name == "-":
            yield "standard input", sys.stdin.buffer.read(MAX_BYTES + 1)
            continue
        paths = [Path(name)]
        if paths[0].is_dir():
            found = sorted(paths[0].rglob("*"))
            paths = [
                path for path in found if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file()
            ]
        for path in paths:
            with path.open("rb") as file:
                yield str(path), file.read(MAX_BYTES + 1)


def _objects(value: Any) -> Iterator[Json]:
    match value:
        case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
            for item in items:
                yield from _objects(item)
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": _}}:
            yield value


async def read_cluster(
    tool: str, kubeconfig: str | None, context: str | None, namespace: str | None
) -> list[Json]:
    """From `namespace`; without one, from all that the user may list, else from the context's."""
    from gitsync.cluster.api import Api
    from gitsync.cluster.credentials import Credentials
    from gitsync.cluster.discovery import Discovery, Resource
    from gitsync.cluster.errors import ApiError

    async def listed(resource: Resource) -> list[Json]:
        try:
            return await api.items(resource.path(namespace or ""))
        except ApiError as error:
            if error.code != 403 or namespace:
                raise
        return await api.items(resource.path(await api.default_namespace()))

    api = Api(Credentials(kubeconfig, context))
    try:
        discovery = Discovery(api)
        await discovery.refresh()
        kinds = [each for each in discovery.preferred() if belongs_to(tool, each.group, each.kind)]
        return [body for items in await asyncio.gather(*map(listed, kinds)) for body in items]
    finally:
        await api.close()
