"""gitsync sync."""

from contextlib import suppress
from typing import Annotated

import typer

from gitsync.cli import options
from gitsync.cli.signals import Interrupted, run_async
from gitsync.model.errors import UsageError


def sync(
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
    no_wait: Annotated[bool, typer.Option("--no-wait", help="End once everything is applied.")] = False,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=options.seconds, help="In place of the app's timeout (5m)."),
    ] = None,
    approve_prune: Annotated[
        bool, typer.Option("--approve-prune", help="Delete what a guarded prune would hold.")
    ] = False,
    adopt: options.Adopt = False,
    rerun: options.Rerun = False,
    regenerate: options.Regenerate = False,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Sync again whenever the directory's files change.")
    ] = False,
    create_namespace: options.CreateNamespace = False,
    prune: options.Prune = None,
    recreate: options.Recreate = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Apply the manifests once, and wait until they are healthy.

    Exits 0 if healthy (with --no-wait: applied), and 1 if failed, held or not ready.
    """
    from gitsync.cli.syncing import sync_on_every_change, sync_once
    from gitsync.cli.target import Target
    from gitsync.engine.setup import SyncOptions

    if config and ref is not None:
        raise UsageError(
            f"--ref would sync something other than {config} says. Change the ref there, "
            "or preview it with `gitsync diff --ref`"
        )
    target = Target.of(locals())
    setup = target.setup(kubeconfig, context, state_namespace)
    how = SyncOptions(
        wait=not no_wait,
        timeout=timeout,
        approve_prune=approve_prune,
        adopt=adopt,
        rerun=rerun,
        regenerate=regenerate,
    )
    if watch:
        with suppress(Interrupted):
            run_async(sync_on_every_change(setup, target.names, how))
    elif not run_async(sync_once(setup, target.names, how)):
        raise typer.Exit(1)
