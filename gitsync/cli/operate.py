"""gitsync trigger, suspend, resume, approve, rollback and adopt. Each leaves a request in the app's state."""

from typing import Annotated

import typer

from gitsync.cli import options


def trigger(
    app: options.AppName,
    rerun: options.Rerun = False,
    regenerate: options.Regenerate = False,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Ask the daemon to fetch and sync an app now."""
    from gitsync.cli.operations import operate
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.trigger(rerun, regenerate))


def suspend(
    app: options.AppName,
    seconds: Annotated[
        float | None,
        typer.Option("--for", metavar="DURATION", parser=options.seconds, help="By default until resumed."),
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown by status.", show_default=False)] = "",
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Stop syncing an app and reverting its drift."""
    from gitsync.cli.operations import operate
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.suspend(seconds, reason))


def resume(
    app: options.AppName,
    keep_pin: Annotated[bool, typer.Option("--keep-pin", help="End only the suspension.")] = False,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Follow Git again after a suspension or a rollback."""
    from gitsync.cli.operations import operate
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.resume(keep_pin))


def approve(
    app: options.AppName,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Let a held prune delete exactly the objects it holds now."""
    from gitsync.cli.operations import operate
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.approve())


def rollback(
    app: options.AppName,
    to: Annotated[
        str | None,
        typer.Option(metavar="SHA", parser=options.revision, help="A commit that `gitsync history` lists."),
    ] = None,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Pin an app to its last healthy commit, until `resume`."""
    from gitsync.cli.operations import operate
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.rollback(to))


def adopt(
    app: options.AppName,
    back: Annotated[bool, typer.Option("--back", help="Hand it back: gitsync writes nothing more.")] = False,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Take an app and its children over from Flux or Argo CD. Stop that tool first."""
    from gitsync.cli.operations import operate
    from gitsync.cli.records import Where

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.adopt(back))
