"""gitsync uninstall."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from gitsync.cli import options
from gitsync.cli.output import result, say
from gitsync.cli.signals import run_async
from gitsync.model.errors import GitsyncError
from gitsync.model.plural import counted

if TYPE_CHECKING:
    from gitsync.cli.records import Where
    from gitsync.controller.uninstall import Removal


def uninstall(
    app: options.AppName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    keep_objects: Annotated[
        bool, typer.Option("--keep-objects", help="Only forget the app; delete none of its objects.")
    ] = False,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=options.seconds, help="How long to wait; by default 5m."),
    ] = None,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Delete an app's objects and its record, after listing them and asking.

    Refused while a daemon has the app: take it out of the configuration first. Exits 1 if it is refused, or
    if an object cannot be deleted.
    """
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    run_async(_uninstall(where, app, yes, keep_objects, timeout or 300))


async def _uninstall(where: "Where", app: str, yes: bool, keep_objects: bool, timeout: float) -> None:
    from gitsync.cli.records import open_records
    from gitsync.config.load import load_settings
    from gitsync.config.names import fleet_of
    from gitsync.config.settings import Settings
    from gitsync.controller import uninstall as removal
    from gitsync.engine.runtime import open_runtime
    from gitsync.engine.setup import Setup
    from gitsync.state import layout

    async with open_records(where) as records:
        overview = records.overview
        left = sorted(name for name, _ in overview.names() if fleet_of(name) == app)
        view = records.app(left[0] if left else app)
        names = (
            [app]
            if overview.record(app, view.state_namespace)
            else [each.name for each in view.targets] or left
        )
    settings = load_settings(where.config) if where.config else Settings()
    setup = Setup(settings, where.config, where.kubeconfig, where.context, view.state_namespace)
    async with open_runtime(setup, lambda _: None) as runtime:
        plans = [await removal.plan_removal(runtime, name, keep_objects) for name in names]
        for plan in plans:
            _list(plan, plan.record.name if plan.record.name != app else "")
        deleted, kept = sum(len(each.delete) for each in plans), sum(len(each.keep) for each in plans)
        question = f"Delete {counted(deleted, 'object')} and forget" if deleted else "Forget"
        if not yes:
            await _confirm(f"{question} {app}?")
        for plan in plans:
            if remaining := await removal.uninstall(runtime, plan, timeout):
                stuck = [f"{key}: {reason}" for key, reason in remaining.items()]
                raise GitsyncError(
                    "\n".join([*stuck, f"{app} stays recorded. Mend that and uninstall it again"])
                )
        if view.progress and names != [app]:
            for sort in (layout.STAGES, layout.REQUESTS):
                await runtime.store.client.delete(layout.name_of(sort, app))
    result(f"Uninstalled {app}: {deleted} deleted{f', {kept} kept' if kept else ''}")


def _list(plan: "Removal", target: str) -> None:
    lines = [": ".join(filter(None, [f"will delete {key}", plan.risks.get(key)])) for key in plan.delete]
    lines += [f"will keep {key}: {reason}" for key, reason in plan.keep.items()]
    if lines:
        result("\n".join(f"{target}: {each}" if target else each for each in lines))


async def _confirm(question: str) -> None:
    import asyncio

    if not sys.stdin.isatty():
        raise GitsyncError("there is no terminal to ask on, so nothing was changed. To go ahead, add --yes")
    say(f"{question} [y/N] ", end="")
    # A thread that reads could not be interrupted; the loop must keep running for Ctrl-C.
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        say("Nothing was changed.")
        raise typer.Exit(1)
