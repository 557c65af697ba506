"""gitsync tree."""

from pathlib import Path
from typing import Annotated

import typer

from gitsync.cli import options
from gitsync.cli.output import result_json
from gitsync.cli.signals import run_async


def tree(
    apps: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="APP", help="Only these and their children. Alone, a directory or URL is --from."
        ),
    ] = None,
    config: options.TargetConfig = None,
    source: options.Source = None,
    ref: options.Ref = None,
    semver: options.Semver = None,
    path: options.SourcePath = None,
    name: options.Name = None,
    namespace: options.Namespace = None,
    values: options.Values = None,
    mirror: options.Mirror = None,
    offline: Annotated[bool, typer.Option("--offline", help="Fetch no source but the root's own.")] = False,
    output: options.TextOrJson = "text",
    trust_ref: options.TrustRef = False,
    children: Annotated[bool, typer.Option("--children", hidden=True)] = False,
    kubeconfig: Annotated[Path | None, typer.Option(hidden=True)] = None,
    context: Annotated[str | None, typer.Option(hidden=True)] = None,
    state_namespace: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """List the apps that a repository declares, and what stops each. Needs no cluster.

    Exits 1 if any app has a problem.
    """
    from gitsync.cli.lines import show
    from gitsync.cli.survey import survey
    from gitsync.cli.target import Target
    from gitsync.cli.tree_view import tree_lines

    if config is None and source is None and apps:
        source, *apps = apps
    children = children or config is None
    target = Target.of(locals(), is_preview=True)
    entries = run_async(survey(target.setup(), target.names, offline))
    if output == "json":
        result_json({"apps": [each.as_json() for each in entries]})
    else:
        show(tree_lines(entries))
    if any(each.problems for each in entries):
        raise typer.Exit(1)
