"""The JSON API. openapi.yaml describes it."""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson
import yaml
from aiohttp import web

from gitsync.dashboard.address import Address
from gitsync.dashboard.guard import refusal
from gitsync.dashboard.link import Link
from gitsync.model.clock import now
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.state.overview import Overview
from gitsync.view.account import accounts_of, overall_json

_OUR_WORDS = ("daemon", "sync", "health", "state", "action", "parent", "stateNamespace", "since", "revision")


class JsonApi:
    def __init__(self, overview: Overview, link: Link) -> None:
        self._overview, self._link = overview, link
        # The daemon's own work shares the threads, so a flood of requests gets only one.
        self._turn = asyncio.Lock()

    async def apps(self, request: web.Request) -> web.Response:
        if trouble := await self._link.checked_trouble():
            return refusal(request, 503, redact(trouble))
        daemons = self._overview.daemons()
        accounts = accounts_of(self._overview.apps(), daemons, now())
        return await self._reply(lambda: _redacted(overall_json(accounts, daemons), functools.cache(redact)))

    async def app(self, request: web.Request) -> web.Response:
        if trouble := await self._link.checked_trouble():
            return refusal(request, 503, redact(trouble))
        try:
            view = Address.of(request).find(self._overview)
        except UsageError as error:
            # Not redacted: it echoes the caller, who could test guesses at a secret that way.
            return refusal(request, 404, str(error))
        (account,) = accounts_of([view], self._overview.daemons(), now())
        return await self._reply(lambda: _redacted(account.as_json(), functools.cache(redact)))

    async def description(self, _: web.Request) -> web.Response:
        return await self._reply(
            lambda: yaml.safe_load(Path(__file__).with_name("openapi.yaml").read_bytes())
        )

    async def _reply(self, build: Callable[[], Json]) -> web.Response:
        async with self._turn:
            body = await asyncio.to_thread(lambda: orjson.dumps(build()))
        return web.Response(body=body, content_type="application/json")


def _redacted(value: Any, hide: Callable[[str], str]) -> Any:
    """Our own words and an app's name stay whole, even where a Secret happens to hold the same word."""
    if isinstance(value, dict):
        whole = _OUR_WORDS if "kind" in value else (*_OUR_WORDS, "name")
        return {key: each if key in whole else _redacted(each, hide) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, hide) for each in value]
    return hide(value) if isinstance(value, str) else value
