"""gitsync tools install."""

from typing import Annotated

import typer

from gitsync.tools.catalog import PROGRAMS, RENDERING_PROGRAMS


def install(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help=f"Any of {', '.join(PROGRAMS)}.",
            show_default=", ".join(RENDERING_PROGRAMS),
        ),
    ] = None,
) -> None:
    """Install pinned builds of outside programs from conda-forge, and print their paths."""
    from gitsync.tools.install import ensure_program

    for name in names or RENDERING_PROGRAMS:
        typer.echo(ensure_program(name))
