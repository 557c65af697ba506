"""gitsync sandbox."""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from gitsync.model.errors import ToolError


def sandbox(
    audit: Annotated[bool, typer.Option("--audit", help="Log every client's request to a file.")] = False,
) -> None:
    """Run a throwaway Kubernetes control plane on loopback, and print its kubeconfig's path."""
    from gitsync.sandbox.sandbox import Sandbox

    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    typer.echo("Starting the sandbox. The first start downloads etcd and Kubernetes.", err=True)
    with suppress(KeyboardInterrupt), Sandbox(audit=audit) as cluster:
        typer.echo(cluster.kubeconfig)
        if audit:
            typer.echo(f"Audit log: {cluster.audit_log}", err=True)
        typer.echo(
            f"Set KUBECONFIG to {cluster.kubeconfig}\n"
            "The node is simulated: no container runs. Ctrl-C removes it all.",
            err=True,
        )
        while cluster.running:
            time.sleep(0.5)
        raise ToolError("The sandbox stopped unexpectedly. Start it again.")
