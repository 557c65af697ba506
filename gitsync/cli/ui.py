"""gitsync ui."""

from contextlib import AsyncExitStack, suppress
from typing import Annotated

import typer

from gitsync.cli import options
from gitsync.cli.output import say, write_result
from gitsync.cli.signals import Interrupted, run_async


def ui(
    listen: Annotated[
        str, typer.Option("--listen", metavar="HOST:PORT", help="Where to serve. Port 0 picks a free one.")
    ] = "127.0.0.1:8080",
    allow_host: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="Also answer under this host name. Repeatable."),
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Serve a live, read-only dashboard of the apps, and print its address."""
    import asyncio

    from gitsync.cluster.api import Api
    from gitsync.cluster.credentials import Credentials
    from gitsync.config.settings import Dashboard
    from gitsync.dashboard.server import serve_dashboard
    from gitsync.state.overview import Overview

    async def serve() -> None:
        settings = Dashboard(listen=listen, allowed_hosts=tuple(allow_host or ()))
        api = Api(Credentials(kubeconfig, context))
        async with AsyncExitStack() as stack:
            stack.push_async_callback(api.close)
            overview = await Overview.open(api, state_namespace, watch=True)
            stack.push_async_callback(overview.close)
            url = await stack.enter_async_context(serve_dashboard(settings, overview, api))
            write_result(url + "\n")
            say("The dashboard is at that address. It has no login. Ctrl-C stops it.")
            await asyncio.Event().wait()

    with suppress(Interrupted):
        run_async(serve())
