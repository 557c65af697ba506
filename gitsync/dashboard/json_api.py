"""The JSON API. openapi.yaml describes it."""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path

import orjson
import yaml
from aiohttp import web

from gitsync.dashboard.address import Address
from gitsync.dashboard.guard import refusal
from gitsync.dashboard.link import Link
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.state.overview import AppView, Overview


class JsonApi:
    def __init__(self, overview: Overview, link: Link) -> None:
        self._overview, self._link = overview, link
        # The daemon's own work shares the threads, so a flood of requests gets only one.
        self._turn = asyncio.Lock()

    async def apps(self, request: web.Request) -> web.Response:
        if trouble := await self._link.checked_trouble():
            return refusal(request, 503, redact(trouble))
        views = self._overview.apps()
        daemon = self._overview.daemon(views)
        return await self._reply(lambda: {"daemon": daemon, "apps": [_redacted(view) for view in views]})

    async def app(self, request: web.Request) -> web.Response:
        if trouble := await self._link.checked_trouble():
            return refusal(request, 503, redact(trouble))
        try:
            view = Address.of(request).find(self._overview)
        except UsageError as error:
            # Not redacted: it echoes the caller, who could test guesses at a secret that way.
            return refusal(request, 404, str(error))
        return await self._reply(lambda: _redacted(view))

    async def description(self, _: web.Request) -> web.Response:
        return await self._reply(
            lambda: yaml.safe_load(Path(__file__).with_name("openapi.yaml").read_bytes())
        )

    async def _reply(self, build: Callable[[], Json]) -> web.Response:
        async with self._turn:
            body = await asyncio.to_thread(lambda: orjson.dumps(build()))
        return web.Response(body=body, content_type="application/json")


def _redacted(view: AppView) -> Json:
    """Our own words and the app's name stay whole, even where a Secret happens to hold the same word."""
    return _hidden(view.as_json(), functools.cache(redact))


def _hidden(app: Json, hide: Callable[[str], str]) -> Json:
    app["message"] = hide(app["message"])
    for stage in app["stages"]:
        stage["waitingFor"] = hide(stage["waitingFor"])
    for target in (*app["targets"], *(each for stage in app["stages"] for each in stage["targets"])):
        _hidden(target, hide)
    for item in (*app["objects"], *app["held"]):
        item.update({key: hide(text) for key, text in item.items() if key != "health"})
    return app
