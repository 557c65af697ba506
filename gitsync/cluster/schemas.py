"""A kind's OpenAPI schema and printer columns, which even a user who may not read CRDs can get."""

import asyncio
import time

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.model.fields import FieldPath
from gitsync.model.objects import Json, dig

FRESH_SECONDS = 30
_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


class Schema:
    def __init__(self, node: Json, definitions: Json) -> None:
        while reference := node.get("$ref") or (node.get("allOf") or [{}])[0].get("$ref"):
            node = definitions.get(reference.rpartition("/")[2], {})
        self.node, self._definitions = node, definitions

    @property
    def is_list(self) -> bool:
        return "items" in self.node

    def fields(self) -> dict[str, "Schema"]:
        """Of an object, or of a list's items."""
        if self.is_list:
            return Schema(self.node["items"], self._definitions).fields()
        properties = self.node.get("properties") or {}
        return {name: Schema(node, self._definitions) for name, node in properties.items()}

    def at(self, path: FieldPath) -> "Schema":
        schema = self
        for step in path:
            if isinstance(step, str):
                schema = schema.fields().get(step) or Schema({}, {})
        return schema


class Schemas:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = asyncio.Lock()
        # Documents are large and are needed in bursts, so only the last is kept.
        self._last: tuple[str, float, Json] = ("", 0, {})

    async def columns(self, resource: Resource, namespace: str) -> list[Json]:
        """What `kubectl get` prints for the kind. It takes the right to list it in the namespace."""
        try:
            query = {"limit": "1", "includeObject": "None"}
            table = await self._api.get(resource.path(namespace), query, accept=_TABLE)
        except ApiError as error:
            if error.transient:
                raise
            return []
        return table.get("columnDefinitions") or []

    async def of(self, resource: Resource) -> Schema | None:
        path = "/openapi/v3" + resource.path().rpartition("/")[0]
        async with self._lock:
            if self._last[0] != path or time.monotonic() > self._last[1]:
                try:
                    document = await self._api.get(path)
                except ApiError:
                    return None
                self._last = (
                    path,
                    time.monotonic() + FRESH_SECONDS,
                    dig(document, "components", "schemas") or {},
                )
            definitions = self._last[2]
        wanted = {"group": resource.group, "version": resource.version, "kind": resource.kind}
        for node in definitions.values():
            if wanted in node.get("x-kubernetes-group-version-kind", ()):
                return Schema(node, definitions)
        return None
