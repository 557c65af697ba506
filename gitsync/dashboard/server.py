"""The dashboard's listener: its routes, and its life from start to stop."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from yarl import URL

from gitsync.cluster.api import Api
from gitsync.config.names import split_address
from gitsync.config.settings import Dashboard
from gitsync.dashboard.actions import Session
from gitsync.dashboard.details import Details, Sources
from gitsync.dashboard.guard import add_headers, guard
from gitsync.dashboard.json_api import JsonApi
from gitsync.dashboard.link import Link
from gitsync.dashboard.live import LivePages
from gitsync.model.errors import UsageError
from gitsync.state.overview import Overview

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@asynccontextmanager
async def serve_dashboard(
    settings: Dashboard,
    overview: Overview,
    api: Api,
    api_for: Callable[[str], Api | None] | None = None,
    sources: Sources | None = None,
) -> AsyncIterator[str]:
    """Yields its URL. `overview` must be watching; `api_for` gives the Api of an app's own cluster.

    With `sources` it acts as `api`'s user, for the browser that opens that URL.
    """
    try:
        host, port = split_address(settings.listen)
    except ValueError as error:
        raise UsageError(str(error)) from None
    reached_at = _LOOPBACK_FOR.get(host, host)
    link = Link(overview, api)
    session = Session(overview, link, api) if sources else None
    pages = LivePages(overview, link, api, api_for or (lambda _: None), has_actions=bool(session))
    application = _application(pages, JsonApi(overview, link), (reached_at, *settings.allowed_hosts), session)
    if session and sources:
        application.add_routes([*session.routes(), *Details(session, sources).routes()])
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await _listen(runner, host, port, settings.listen)
        yield str(
            URL.build(
                scheme="http",
                host=reached_at,
                port=runner.addresses[0][1],
                path=f"/k/{session.key}" if session else "",
            )
        )
    finally:
        pages.end_streams()
        await runner.cleanup()
        await asyncio.gather(pages.close(), link.close())


def _application(
    pages: LivePages, json_api: JsonApi, hosts: tuple[str, ...], session: Session | None
) -> web.Application:
    application = web.Application(
        middlewares=[guard(hosts, has_actions=bool(session))], client_max_size=2**16
    )
    application.on_response_prepare.append(add_headers)
    handlers = {
        **dict.fromkeys(("/", "/apps", "/apps/", "/apps/{app}", "/apps/{app}/"), pages.page),
        **dict.fromkeys(("/events", "/events/{app}"), pages.stream),
        "/api/v1/apps": json_api.apps,
        "/api/v1/apps/{app}": json_api.app,
        "/api/v1/openapi.json": json_api.description,
    }
    # The printed address stands for the root too. What it leads to needs no key; the page keeps it.
    if session:
        handlers |= {"/k/{key}" + path: each for path, each in (handlers | {"": pages.page}).items()}
    application.add_routes(
        web.get(path, each, allow_head=each != pages.stream) for path, each in handlers.items()
    )
    application.add_routes([web.static("/static", Path(__file__).with_name("static"))])
    return application


async def _listen(runner: web.AppRunner, host: str, port: int, address: str) -> None:
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        # asyncio words a failed bind at length; a failed look-up has a negative number and its own words.
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
        raise UsageError(
            f"the dashboard cannot listen on {address}: {cause.lower()}. "
            "Choose another address with --listen or dashboard.listen"
        ) from None
