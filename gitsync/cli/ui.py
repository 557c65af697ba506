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
    config: options.StateConfig = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Serve a live dashboard of the apps, and print its address. It acts with your own rights."""
    import asyncio
    from contextlib import aclosing

    from gitsync.cli.records import Where, open_records
    from gitsync.cli.ui_sources import UserSources
    from gitsync.config.load import load_settings
    from gitsync.config.settings import Dashboard, Settings
    from gitsync.dashboard.server import serve_dashboard
    from gitsync.engine.setup import Setup

    async def serve() -> None:
        settings = Dashboard(listen=listen, allowed_hosts=tuple(allow_host or ()))
        setup = Setup(load_settings(config) if config else Settings(), config, kubeconfig, context)
        async with (
            open_records(Where(kubeconfig, context, state_namespace, config=config), watch=True) as records,
            aclosing(UserSources(setup, records.api, records.overview)) as own,
            serve_dashboard(settings, records.overview, records.api, own.api_for, own.sources) as url,
        ):
            write_result(url + "\n")
            say("Open that address, and keep it to yourself: it lets a browser act as you. Ctrl-C stops it.")
            await asyncio.Event().wait()

    with suppress(Interrupted):
        run_async(serve())
