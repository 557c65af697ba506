"""gitsync ui."""

from contextlib import suppress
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

    from gitsync.cli.records import Where, open_records
    from gitsync.config.settings import Dashboard
    from gitsync.dashboard.server import serve_dashboard

    async def serve() -> None:
        settings = Dashboard(listen=listen, allowed_hosts=tuple(allow_host or ()))
        async with (
            open_records(Where(kubeconfig, context, state_namespace), watch=True) as records,
            serve_dashboard(settings, records.overview, records.api) as url,
        ):
            write_result(url + "\n")
            say("The dashboard is at that address. It has no login. Ctrl-C stops it.")
            await asyncio.Event().wait()

    with suppress(Interrupted):
        run_async(serve())
