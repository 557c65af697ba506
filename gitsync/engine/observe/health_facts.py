"""What judging an object needs beyond the object: its kind's schema and rule, and how storage binds."""

import asyncio
import time

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import CRDS, STORAGE_CLASSES, Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.schemas import Schemas
from gitsync.health.schema import KindHints, columns_from_table, hints_from, hints_from_crd

FRESH_SECONDS = 20


class HealthFacts:
    def __init__(self, api: Api, schemas: Schemas) -> None:
        self._api, self._schemas = api, schemas
        self._hints: dict[Resource, tuple[KindHints | None, float]] = {}
        self._lazy_classes: tuple[frozenset[str] | None, float] = (None, 0)
        self._lock = asyncio.Lock()

    async def hints(self, resource: Resource, namespace: str) -> KindHints | None:
        async with self._lock:
            if time.monotonic() >= self._hints.get(resource, (None, 0))[1]:
                hints = await self._read_hints(resource, namespace)
                self._hints[resource] = hints, time.monotonic() + FRESH_SECONDS
            return self._hints[resource][0]

    def forget_hints(self) -> None:
        self._hints = {resource: (hints, 0) for resource, (hints, _) in self._hints.items()}

    async def _read_hints(self, resource: Resource, namespace: str) -> KindHints | None:
        try:
            crd = await self._api.get(CRDS.path(name=f"{resource.plural}.{resource.group}"))
        except ApiError as error:
            if error.transient:
                raise
            return await self._published_hints(resource, namespace)
        return hints_from_crd(crd, resource.version)

    async def _published_hints(self, resource: Resource, namespace: str) -> KindHints | None:
        """What the API server tells of a CRD to someone who may not read it."""
        schema = await self._schemas.of(resource)
        status = schema.at(("status",)).node if schema else {}
        if schema and not status:
            return KindHints()
        columns = columns_from_table(status, await self._schemas.columns(resource, namespace))
        hints = hints_from(status, columns)
        # The schema of a new CRD is published a moment after its columns are.
        return hints if schema or hints != KindHints() else None

    async def lazy_classes(self) -> frozenset[str] | None:
        """The storage classes that bind only for a first consumer; None if we may not read them."""
        async with self._lock:
            if time.monotonic() >= self._lazy_classes[1]:
                self._lazy_classes = await self._read_lazy_classes(), time.monotonic() + 1
            return self._lazy_classes[0]

    async def _read_lazy_classes(self) -> frozenset[str] | None:
        try:
            classes = await self._api.items(STORAGE_CLASSES.path())
        except ApiError as error:
            if error.transient:
                raise
            return None
        lazy = (each for each in classes if each.get("volumeBindingMode") == "WaitForFirstConsumer")
        return frozenset(each["metadata"]["name"] for each in lazy)
