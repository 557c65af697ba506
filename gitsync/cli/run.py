"""gitsync run."""

import sys
from contextlib import suppress
from typing import Annotated, Literal

import typer

from gitsync.cli import options
from gitsync.cli.signals import Interrupted, run_async


def run(
    config: options.Config,
    log_format: Annotated[
        Literal["json", "text"] | None, typer.Option(help="By default text on a terminal, else json.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], typer.Option(help="The least that is logged.")
    ] = "info",
    mirror: options.Mirror = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Run the daemon: keep the configuration's apps equal to Git.

    Exits 0 on SIGTERM or Ctrl-C.
    """
    with suppress(Interrupted):
        from gitsync.cli.target import parse_mirrors
        from gitsync.config.load import load_settings
        from gitsync.daemon.logs import configure_logging
        from gitsync.daemon.main import run_daemon
        from gitsync.engine.setup import Setup

        setup = Setup(
            load_settings(config),
            config,
            kubeconfig,
            context,
            state_namespace,
            None,
            parse_mirrors(mirror or ()),
        )
        listener = configure_logging(log_format or ("text" if sys.stderr.isatty() else "json"), log_level)
        run_async(run_daemon(setup, listener))
