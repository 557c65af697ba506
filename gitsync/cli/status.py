"""gitsync status."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from gitsync.cli import options
from gitsync.cli.output import result_json
from gitsync.cli.signals import Interrupted, run_async

if TYPE_CHECKING:
    from gitsync.cli.records import Records, Where


def status(
    app: options.OptionalAppName = None,
    output: options.TextOrJson = "text",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow changes until Ctrl-C.")] = False,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Show how the apps are doing, failures first, or one app in depth.

    Exits 0 if all are synced and healthy; 1 if not, if there are none or if the daemon is down; 2 for an
    unknown app.
    """
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    if watch:
        with suppress(Interrupted):
            run_async(_watch(where, app, output))
    elif not run_async(_show_once(where, app, output)):
        raise typer.Exit(1)


async def _show_once(where: "Where", app: str | None, output: str) -> bool:
    from gitsync.cli.lines import show, terminal_width
    from gitsync.cli.records import open_records
    from gitsync.cli.status_view import Report

    async with open_records(where) as records:
        report = Report.of(records, app)
    if output == "json":
        result_json(report.as_json())
    else:
        show(report.lines(terminal_width()))
    return report.ok


async def _watch(where: "Where", app: str | None, output: str) -> None:
    from gitsync.cli.records import open_records

    async with open_records(where, watch=True) as records:
        if output == "text" and sys.stdout.isatty():
            await _redraw(records, app)
        else:
            await _print_changes(records, app, output)


async def _redraw(records: "Records", app: str | None) -> None:
    from rich.live import Live

    from gitsync.cli.lines import new_console, styled
    from gitsync.cli.status_view import Report

    console = new_console()
    display = Live(console=console, auto_refresh=False)
    with display:
        async for _ in records.changes():
            lines = Report.of(records, app).lines(console.width)
            # One line more than fits, so that the display marks the cut. Problems are at the top.
            display.update(styled(lines[: console.height + 1], console), refresh=True)


async def _print_changes(records: "Records", app: str | None, output: str) -> None:
    from gitsync.cli.lines import BLANK, show
    from gitsync.cli.status_view import Report

    shown = None
    async for _ in records.changes():
        report = Report.of(records, app)
        if (current := report.as_json()) == shown:
            continue
        shown = current
        if output == "json":
            result_json(current, one_line=True)
        else:
            show([*report.lines(None), BLANK])
