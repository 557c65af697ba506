"""gitsync wait."""

from typing import Annotated

import typer

from gitsync.cli import options
from gitsync.cli.signals import run_async


def wait(
    app: options.AppName,
    wanted: Annotated[
        str,
        typer.Option(
            "--revision",
            metavar="SHA",
            parser=options.revision,
            help="The commit, as from git rev-parse HEAD.",
        ),
    ],
    stage: options.Stage = "",
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=options.seconds, help="How long to wait; by default 10m."),
    ] = None,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Block until a commit, or a later one that contains it, is healthy.

    Exits 1 as soon as that commit has failed for good, or when the time is up.
    """
    from gitsync.cli.records import Where
    from gitsync.cli.waiting import wait_until_healthy

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    run_async(wait_until_healthy(where, app, wanted, timeout or 600, stage))
