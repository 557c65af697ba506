"""Reads and writes gitsync's own ConfigMaps or Leases: by request, or from a watch once one is open."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gitsync.cluster import managed_fields
from gitsync.cluster.api import APPLY, Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.informer import Informer
from gitsync.model import marks
from gitsync.model.errors import StateError
from gitsync.model.objects import Json, ObjectId, labels


class Conflict(StateError):
    """Someone else wrote the object first."""


class StateClient:
    """With `namespace` empty it reads every namespace, and cannot write."""

    def __init__(self, api: Api, resource: Resource, namespace: str) -> None:
        self.api, self.namespace, self._resource = api, namespace, resource
        self._informer: Informer[Json] | None = None
        self._loading = asyncio.Lock()
        self.listeners: list[Callable[[ObjectId], None]] = []

    @property
    def loaded(self) -> bool:
        """Whether what is cached can be trusted."""
        return self._informer is not None and not self._informer.stale

    @property
    def heard_at(self) -> float:
        return self._informer.heard_at if self._informer else float("-inf")

    async def confirm(self, since: float) -> bool:
        """Makes sure that what is cached was current at or after that moment. False if it was not."""
        with self._explained("read"):
            return bool(self._informer and not self._informer.lost and await self._informer.confirm(since))

    async def load(self, *, watch: bool) -> None:
        """From now on reads cost no request. Does nothing while the watch it opened is alive."""
        async with self._loading:
            informer = self._informer if self._informer and not self._informer.lost else await self._list()
            with self._explained("read"):
                await informer.refresh()
            if watch:
                informer.follow()

    async def _list(self) -> Informer[Json]:
        selector = {"labelSelector": marks.RECORD}
        informer = Informer(self.api, self._resource, self.namespace, selector, _lean, self._changed)
        with self._explained("read"):
            await informer.refresh()
        earlier, self._informer = self.all_cached(), informer
        for object_id in earlier | informer.all():
            self._changed(object_id)
        return informer

    async def close(self) -> None:
        if self._informer:
            await self._informer.close()

    def _changed(self, object_id: ObjectId, *_: object) -> None:
        if self._informer and not self._informer.lost:
            for listener in self.listeners:
                listener(object_id)

    def cached(self, name: str, namespace: str | None = None) -> Json | None:
        return self._informer.get(self._id(name, namespace)) if self._informer else None

    def all_cached(self) -> dict[ObjectId, Json]:
        return self._informer.all() if self._informer else {}

    async def get(self, name: str, *, fresh: bool = False) -> Json | None:
        if self.loaded and not fresh:
            return self.cached(name)
        with self._explained("read"):
            body = await self.api.find(self._resource.path(self.namespace, name))
        if body is None and self._informer:
            self._informer.forget(self._id(name))
        return body and self._took(body)

    async def of_sort(self, sort: str) -> list[Json]:
        if self.loaded:
            return [body for body in self.all_cached().values() if labels(body).get(marks.RECORD) == sort]
        return await self.select(f"{marks.RECORD}={sort}")

    async def select(self, selector: str) -> list[Json]:
        with self._explained("read"):
            items = await self.api.items(self._resource.path(self.namespace), {"labelSelector": selector})
        return [_lean(item) for item in items]

    async def swap(self, body: Json, previous: Json | None) -> Json:
        """Compare and swap: creates if `previous` is None, else replaces exactly it. Raises Conflict."""
        name = body["metadata"]["name"]
        method, path = "POST", self._resource.path(self.namespace)
        if previous:
            method, path = "PUT", self._resource.path(self.namespace, name)
            metadata = previous["metadata"] | {"labels": labels(previous) | labels(body)}
            metadata |= {key: each for key, each in body["metadata"].items() if key == "annotations"}
            # One empty entry makes the server forget the managers.
            body = body | {
                "metadata": metadata | ({"managedFields": [{}]} if has_other_writer(previous) else {})
            }
        with self._explained("write"):
            try:
                return self._took((await self.api.send(method, path, body)).body)
            except ApiError as error:
                if error.code != 409 and not (previous and error.code == 404):
                    raise
        # A retry of a write whose reply was lost conflicts with itself.
        current = await self.get(name, fresh=True)
        if current and all(current.get(key) == body.get(key) for key in ("data", "binaryData", "spec")):
            return current
        raise Conflict(
            f"{self._resource.kind} {self.namespace}/{name} was changed by another gitsync. Try again"
        )

    async def apply(self, body: Json, manager: str) -> None:
        """Sets only the keys in `body`, and removes those that `manager` set before."""
        path = self._resource.path(self.namespace, body["metadata"]["name"])
        params = {"fieldManager": manager, "force": "true"}
        with self._explained("write"):
            self._took((await self.api.send("PATCH", path, body, params=params, content_type=APPLY)).body)

    async def delete(self, name: str, previous: Json | None = None) -> None:
        """With `previous`, deletes only that version, or raises Conflict."""
        options = previous and {"preconditions": {"resourceVersion": previous["metadata"]["resourceVersion"]}}
        with self._explained("write"):
            try:
                await self.api.send("DELETE", self._resource.path(self.namespace, name), options)
            except ApiError as error:
                if error.code == 409:
                    raise Conflict(f"{name} was changed by another gitsync. Try again") from None
                if error.code != 404:
                    raise
        if self._informer:
            self._informer.forget(self._id(name))

    def _id(self, name: str, namespace: str | None = None) -> ObjectId:
        return ObjectId(self._resource.group, self._resource.kind, namespace or self.namespace, name)

    def _took(self, body: Json) -> Json:
        if self._informer:
            self._informer.note(body)
        return _lean(body)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            place = f"namespace {self.namespace}" if self.namespace else "all namespaces"
            if error.code == 403 and "being terminated" not in error.message:
                raise StateForbidden(
                    f"not allowed to {verb} {self._resource.plural} in {place} for gitsync's state. "
                    "Ask for that right, or choose another namespace with --state-namespace"
                ) from None
            if error.code == 404:
                raise StateError(
                    f"{place}, where gitsync keeps its state, does not exist. "
                    "Create it, or choose another with --state-namespace"
                ) from None
            raise StateError(f"cannot {verb} gitsync's state in {place}: {error}") from None


class StateForbidden(StateError):
    pass


def _lean(body: Json) -> Json:
    if not has_other_writer(body):
        body["metadata"].pop("managedFields", None)
    return body


def has_other_writer(body: Json) -> bool:
    return any(
        not each.get("manager", "").startswith(marks.MANAGER)
        and not {"f:data", "f:binaryData"}.isdisjoint(each.get("fieldsV1") or ())
        for each in managed_fields.entries(body)
    )
