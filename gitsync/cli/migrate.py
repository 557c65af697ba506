"""gitsync import."""

from enum import StrEnum
from typing import Annotated

import typer

from gitsync.cli.options import Context, Kubeconfig


class Tool(StrEnum):
    FLUX = "flux"
    ARGOCD = "argocd"


def import_(
    tool: Annotated[Tool, typer.Argument(help="The tool that you are leaving.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Files, directories or -. With none, the cluster is read."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Read only this namespace; with files, the default one."),
    ] = None,
) -> None:
    """Print a configuration equal to Flux's or Argo CD's resources, naming what could not be carried over."""
    import asyncio

    from gitsync.migrate.convert import convert
    from gitsync.migrate.inputs import read_cluster, read_files

    bodies = read_files(files) if files else asyncio.run(read_cluster(tool, kubeconfig, context, namespace))
    outcome = convert(tool, bodies, namespace)
    typer.echo(outcome.text(), nl=False)
    for note in outcome.notes():
        typer.echo(note, err=True)
