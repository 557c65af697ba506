"""Informers shared between apps, so that requests grow with kinds and scopes, not with apps or objects."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from gitsync.cluster.api import Api, Params
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.informer import Informer
from gitsync.model.objects import Json, ObjectId

T = TypeVar("T")

# How long a refusal is believed before asking again.
REFUSAL_SECONDS = 60

_Scope = tuple[Resource, str, str | None]  # the kind, a namespace or "" for all, and who reads


class SharedInformers(Generic[T]):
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
        replayed: Collection[tuple[str, str]] = (),
    ) -> None:
        self._api, self._params, self._keep, self._changed = api, params, keep, changed
        self._wide, self._watching, self._replayed = wide, watching, replayed
        self._informers: dict[_Scope, Informer[T]] = {}
        self._last_used: dict[_Scope, float] = {}
        self._refusals: dict[_Scope, tuple[ApiError, float]] = {}
        self._locks: defaultdict[_Scope, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(
        self, resource: Resource, namespace: str, app_api: Api, *, wide: bool = False
    ) -> Informer[T]:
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

    async def open_as_app(self, resource: Resource, namespace: str, app_api: Api) -> Informer[T]:
        """For objects that are not the app's own: it must see no more than its credentials allow."""
        return await self._open(resource, namespace, app_api, remember_refusal=False)

    async def _open(
        self, resource: Resource, namespace: str, api: Api, remember_refusal: bool
    ) -> Informer[T]:
        scope = (resource, namespace, api.user)
        self._last_used[scope] = time.monotonic()
        async with self._locks[scope]:
            if (informer := self._informers.get(scope)) and not informer.lost:
                await informer.refresh()
                return informer
            refusal, until = self._refusals.get(scope, (None, 0))
            if refusal and time.monotonic() < until:
                raise refusal.with_traceback(None)
            replays = (resource.group, resource.kind) in self._replayed
            informer = Informer(
                api, resource, namespace, self._params, self._keep, self._changed, replays=replays
            )
            try:
                await informer.refresh()
            except ApiError as error:
                if error.code == 403 and remember_refusal:
                    self._refusals[scope] = (error, time.monotonic() + REFUSAL_SECONDS)
                raise
            self._informers[scope] = informer
            if self._watching:
                informer.follow()
            return informer

    async def confirm(self, since: float) -> bool:
        """Makes sure that every copy was current at or after that moment. False if one was wrong."""
        return all(
            await asyncio.gather(*(each.confirm(since) for each in self._informers.values() if not each.lost))
        )

    def follow(self) -> None:
        """A one-shot command opens watches only once it has something to wait for."""
        self._watching = True
        for informer in self._informers.values():
            informer.follow()

    async def close_unused(self, seconds: float) -> None:
        """Ends the watches that nobody has opened for that long."""
        idle = [scope for scope, used in self._last_used.items() if time.monotonic() - used >= seconds]
        informers = [self._informers[scope] for scope in idle if scope in self._informers]
        for scope in idle:
            for known in (self._last_used, self._informers, self._refusals, self._locks):
                known.pop(scope, None)
        await asyncio.gather(*(informer.close() for informer in informers))

    async def close(self) -> None:
        await asyncio.gather(*(informer.close() for informer in self._informers.values()))
        self._informers.clear()
