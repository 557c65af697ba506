"""gitsync demo."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from gitsync.cli.output import say
from gitsync.cli.signals import Interrupted, run_async


def demo(
    once: Annotated[
        bool, typer.Option("--once", help="Show a few commits, check each against the cluster, and exit.")
    ] = False,
    stages: Annotated[
        bool, typer.Option("--stages", help="Walk commits through staging and production.")
    ] = False,
    kubeconfig: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Use a new namespace of this cluster in place of the sandbox."),
    ] = None,
) -> None:
    """Watch gitsync work, on a throwaway cluster and repository.

    It touches a real cluster only if given --kubeconfig, and removes everything when it ends. Exits 1 if a
    check of --once fails.
    """
    import secrets

    from gitsync.cli.demo_setup import provide
    from gitsync.cli.demo_stages import walk
    from gitsync.cli.demo_tour import tour
    from gitsync.sandbox.sandbox import Sandbox

    try:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="gitsync-demo-")))
            say("Getting ready. The first run downloads the programs that it needs.")
            provide(folder / "bin", ["git", "kustomize", *([] if once else ["kubectl"])])
            if kubeconfig is None:
                say("Starting a real Kubernetes control plane. Its node is simulated: no container runs.")
                cluster, namespace = stack.enter_context(Sandbox()).kubeconfig, "shop"
            else:
                cluster, namespace = Path(kubeconfig).absolute(), f"gitsync-demo-{secrets.token_hex(3)}"
            run_async((walk if stages else tour)(folder, cluster, namespace, once=once))
    except Interrupted:
        if once:
            raise
    say("The demo has cleaned up after itself.")
