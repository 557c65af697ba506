"""gitsync diff."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gitsync.cli import options
from gitsync.cli.output import result, result_json, say
from gitsync.cli.signals import run_async
from gitsync.model.errors import GitsyncError

if TYPE_CHECKING:
    from gitsync.engine.setup import Setup
    from gitsync.model.changes import Preview


def diff(
    apps: options.AppNames = None,
    config: options.TargetConfig = None,
    source: options.Source = None,
    ref: options.Ref = None,
    semver: options.Semver = None,
    path: options.SourcePath = None,
    name: options.Name = None,
    namespace: options.Namespace = None,
    values: options.Values = None,
    mirror: options.Mirror = None,
    children: options.Children = False,
    stage: options.Stage = "",
    output: Annotated[
        Literal["text", "json", "markdown"],
        typer.Option("--output", "-o", help="Markdown is a comment for a pull request."),
    ] = "text",
    trust_ref: options.TrustRef = False,
    adopt: options.Adopt = False,
    create_namespace: options.CreateNamespace = False,
    prune: options.Prune = None,
    recreate: options.Recreate = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Show what a sync would create, change and prune. Writes nothing.

    Exits 0 if nothing differs, 1 if something does, and 2 on any error.
    """
    from gitsync.cli.diff_markdown import as_markdown
    from gitsync.cli.diff_view import as_json, as_lines
    from gitsync.cli.each_app import combined
    from gitsync.cli.lines import show
    from gitsync.cli.target import Target
    from gitsync.model.plural import counted

    target = Target.of(locals(), is_preview=True)
    setup = target.setup(kubeconfig, context, state_namespace)
    previews, failures = run_async(_previews(setup, target.names, adopt, stage))
    errors = {app: str(error) for app, error in failures.items()}
    differs = any(preview.changes for preview in previews)
    if output == "json":
        result_json(as_json(previews, errors))
    elif output == "markdown":
        result(as_markdown(previews, errors))
    elif differs:
        show(as_lines(previews))
    elif not failures:
        say(f"No differences: {counted(sum(preview.unchanged for preview in previews), 'object')} unchanged")
    if failures:
        raise combined(failures, len(previews) + len(failures))
    raise typer.Exit(int(differs))


async def _previews(
    setup: "Setup", names: Sequence[str], adopt: bool, stage: str
) -> "tuple[list[Preview], dict[str, GitsyncError]]":
    from gitsync.cli.each_app import for_each_app
    from gitsync.controller.commands import of_stage, previews, select_apps
    from gitsync.engine.runtime import open_runtime
    from gitsync.model.events import Event, Notice

    def tell_notices(event: Event) -> None:
        if isinstance(event, Notice):
            say(f"note: {event.app}: {event.message}")

    async with open_runtime(setup, tell_notices) as runtime, previews(runtime, adopt) as preview:
        apps = await select_apps(runtime, names)
        return await for_each_app(await of_stage(runtime, apps, stage) if stage else apps, preview)
