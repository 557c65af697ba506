"""Mirrors shared between apps, so that requests grow with kinds and scopes, not with apps or objects."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from gitsync.cluster.api import Api, Params
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.mirror import Mirror
from gitsync.model.objects import Json, ObjectId

T = TypeVar("T")

# How long a refusal is believed before asking again.
REFUSAL_SECONDS = 60

_Scope = tuple[Resource, str, str | None]  # the kind, a namespace or "" for all, and who reads


class SharedMirrors(Generic[T]):
    """Reads the whole cluster where `wide` and allowed; else a namespace; else a namespace as the app."""

    def __init__(
        self,
        api: Api,
        params: Params,
        keep: Callable[[Json], T | None],
        changed: Callable[[ObjectId, T | None, T | None, Json | None], None],
        *,
        wide: bool,
        watching: bool,
    ) -> None:
        self._api, self._params, self._keep, self._changed = api, params, keep, changed
        self._wide, self._watching = wide, watching
        self._mirrors: dict[_Scope, Mirror[T]] = {}
        self._last_used: dict[_Scope, float] = {}
        self._refusals: dict[_Scope, tuple[ApiError, float]] = {}
        self._locks: defaultdict[_Scope, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(
        self, resource: Resource, namespace: str, app_api: Api, *, wide: bool = False
    ) -> Mirror[T]:
        """Raises the last refusal if nobody may list it."""
        choices = [("", self._api)] if (wide or self._wide) and namespace else []
        choices.append((namespace, self._api))
        if app_api.user:
            choices.append((namespace, app_api))
        for scope_namespace, api in choices[:-1]:
            try:
                return await self._open(resource, scope_namespace, api, remember_refusal=True)
            except ApiError as error:
                if error.code != 403:
                    raise
        return await self._open(resource, *choices[-1], remember_refusal=False)

    async def open_as_app(self, resource: Resource, namespace: str, app_api: Api) -> Mirror[T]:
        """For objects that are not the app's own: it must see no more than its credentials allow."""
        return await self._open(resource, namespace, app_api, remember_refusal=False)

    async def _open(self, resource: Resource, namespace: str, api: Api, remember_refusal: bool) -> Mirror[T]:
        scope = (resource, namespace, api.user)
        self._last_used[scope] = time.monotonic()
        async with self._locks[scope]:
            if (mirror := self._mirrors.get(scope)) and not mirror.lost:
                return mirror
            refusal, until = self._refusals.get(scope, (None, 0))
            if refusal and time.monotonic() < until:
                raise refusal.with_traceback(None)
            mirror = Mirror(api, resource, namespace, self._params, self._keep, self._changed)
            try:
                await mirror.load()
            except ApiError as error:
                if error.code == 403 and remember_refusal:
                    self._refusals[scope] = (error, time.monotonic() + REFUSAL_SECONDS)
                raise
            self._mirrors[scope] = mirror
            if self._watching:
                mirror.follow()
            return mirror

    def follow(self) -> None:
        """A one-shot command opens watches only once it has something to wait for."""
        self._watching = True
        for mirror in self._mirrors.values():
            mirror.follow()

    async def close_unused(self, seconds: float) -> None:
        """Ends the watches that nobody has opened for that long."""
        idle = [scope for scope, used in self._last_used.items() if time.monotonic() - used >= seconds]
        mirrors = [self._mirrors[scope] for scope in idle if scope in self._mirrors]
        for scope in idle:
            for known in (self._last_used, self._mirrors, self._refusals, self._locks):
                known.pop(scope, None)
        await asyncio.gather(*(mirror.close() for mirror in mirrors))

    async def close(self) -> None:
        await asyncio.gather(*(mirror.close() for mirror in self._mirrors.values()))
        self._mirrors.clear()
