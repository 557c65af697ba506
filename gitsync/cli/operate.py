"""gitsync trigger, suspend, resume, approve, promote, rollback and adopt. Each leaves a request."""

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
    """Ask the daemon to fetch and sync an app now.

    The sync still waits for a suspension, a window or a dependency. Exits 1 if no daemon has the app.
    """
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.trigger(rerun, regenerate))


def suspend(
    app: options.AppName,
    seconds: Annotated[
        float | None,
        typer.Option(
            "--for",
            metavar="DURATION",
            parser=options.seconds,
            help="How long; by default until it is resumed.",
        ),
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown by status.", show_default=False)] = "",
    stage: options.Stage = "",
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Stop syncing an app and reverting its drift.

    Drift and waiting commits are still shown.
    """
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.suspend(seconds, reason, stage))


def resume(
    app: options.AppName,
    keep_pin: Annotated[bool, typer.Option("--keep-pin", help="End only the suspension.")] = False,
    stage: options.Stage = "",
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Follow Git again after a suspension or a rollback."""
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.resume(keep_pin, stage))


def approve(
    app: options.AppName,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Let a held prune delete exactly the objects it holds now.

    Exits 1 if nothing is held.
    """
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.approve())


def promote(
    app: options.AppName,
    stage: Annotated[
        str, typer.Option(metavar="NAME", help="The stage that it may enter.", show_default=False)
    ],
    revision: Annotated[
        str | None,
        typer.Option(
            metavar="SHA", parser=options.revision_with_settings, help="By default the newest that may enter."
        ),
    ] = None,
    hotfix: Annotated[
        bool, typer.Option("--hotfix", help="Skip the earlier stages. History records it.")
    ] = False,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Approve one revision for a stage, once it has passed the stage before.

    Exits 1 if it has not, or if the stage already has it.
    """
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.promote(stage, revision, hotfix))


def rollback(
    app: options.AppName,
    to: Annotated[
        str | None,
        typer.Option(metavar="SHA", parser=options.revision, help="A commit that `gitsync history` lists."),
    ] = None,
    stage: options.Stage = "",
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Pin an app to its last healthy commit, until `resume`. Or return a stage to its last revision.

    Exits 1 if there is nothing to return to.
    """
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.rollback(to, stage))


def adopt(
    app: options.AppName,
    back: Annotated[bool, typer.Option("--back", help="Hand it back: gitsync writes nothing more.")] = False,
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Take an app and its children over from Flux or Argo CD. Stop that tool first.

    Exits 1 if no daemon has the app, or if it is in no tree of apps.
    """
    from gitsync.cli.records import Where, operate

    where = Where(kubeconfig, context, state_namespace, namespace, config)
    operate(where, app, lambda operator: operator.adopt(back))
