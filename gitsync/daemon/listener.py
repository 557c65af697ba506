"""The daemon's port: the webhook, the probes and the metrics."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from gitsync.config.names import split_address
from gitsync.daemon.metrics import Metrics
from gitsync.model.errors import UsageError
from gitsync.model.redact import redact

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@asynccontextmanager
async def serve_listener(
    address: str,
    *,
    webhook: Callable[[web.Request], Awaitable[web.Response]],
    metrics: Metrics,
    why_not_alive: Callable[[], str],
    why_not_ready: Callable[[], str],
) -> AsyncIterator[str]:
    """Yields the bound host:port. Anyone who reaches the port can read the two reasons."""
    try:
        host, port = split_address(address)
    except ValueError as error:
        raise UsageError(str(error)) from None

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"Content-Type": _METRICS_TYPE})

    application = web.Application()
    application.add_routes(
        [
            web.post("/webhook", _counted(webhook, metrics)),
            web.post("/hook/{receiver}", _counted(webhook, metrics)),  # where Flux's Receivers listen
            web.get("/healthz", _probe(why_not_alive)),
            web.get("/readyz", _probe(why_not_ready)),
            web.get("/metrics", scrape),
        ]
    )
    runner = web.AppRunner(application, access_log=None, auto_decompress=False, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = (error.strerror or str(error)).rpartition(": ")[2].lower()
            raise UsageError(
                f"cannot listen on {address}: {cause}. Change `listen` in the configuration"
            ) from None
        yield URL.build(host=host, port=runner.addresses[0][1]).raw_authority
    finally:
        await runner.cleanup()


def _counted(webhook: Handler, metrics: Metrics) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        status = 500
        try:
            response = await webhook(request)
            status = response.status
            return response
        except web.HTTPException as refusal:
            status = refusal.status
            raise
        finally:
            metrics.on_webhook(status)

    return handle


def _probe(why_not: Callable[[], str]) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        reason = why_not()
        return web.Response(status=503 if reason else 200, text=f"{redact(reason) or 'ok'}\n")

    return handle
