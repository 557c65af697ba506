"""gitsync install."""

from typing import Annotated

import typer


def install(
    repo: Annotated[str, typer.Option(metavar="URL", help="The Git repository to sync.")],
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="Your build of gitsync's image.")],
    ref: Annotated[str | None, typer.Option(help="A branch, tag or commit; by default HEAD.")] = None,
    path: Annotated[str, typer.Option(help="The directory in the repository.")] = ".",
    name: Annotated[str | None, typer.Option(help="The app's name; by default the path's last part.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", help="Where gitsync runs: by default gitsync, or a tenant's current one."
        ),
    ] = None,
    app_namespace: Annotated[
        str | None, typer.Option(help="For the app's objects that name none; by default where gitsync runs.")
    ] = None,
    namespace_only: Annotated[
        bool, typer.Option("--namespace-only", help="For tenants: Roles, and nothing cluster-scoped.")
    ] = False,
    service_account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run as this existing ServiceAccount; print no RBAC.")
    ] = None,
    replicas: Annotated[int, typer.Option(min=1, help="One leads; the others stand by.")] = 2,
) -> None:
    """Print the objects that run gitsync in a cluster, ready for `kubectl apply -f -`."""
    from gitsync.install.installation import Installation
    from gitsync.model.yamltext import dump_yaml

    installation = Installation(
        repo, image, ref, path, name, namespace, app_namespace, namespace_only, service_account, replicas
    )
    typer.echo("---\n".join(map(dump_yaml, installation.objects())), nl=False)
