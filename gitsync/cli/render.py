"""gitsync render."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gitsync.cli import options
from gitsync.cli.output import say, write_result
from gitsync.cli.signals import run_async
from gitsync.model.objects import Json
from gitsync.model.redact import mask_object, masking

if TYPE_CHECKING:
    from gitsync.config.app import App
    from gitsync.engine.setup import Setup


def render(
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
    output: Annotated[
        Literal["yaml", "json"], typer.Option("--output", "-o", help="JSON is a v1 List.")
    ] = "yaml",
    trust_ref: options.TrustRef = False,
    kubeconfig: Annotated[str | None, typer.Option(hidden=True)] = None,
    context: Annotated[str | None, typer.Option(hidden=True)] = None,
    state_namespace: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Print the rendered objects, with Secrets masked. Needs no cluster.

    The options that choose a cluster are accepted and ignored, so one set of arguments serves sync, diff and
    render. Exits 1 if the manifests cannot be rendered.
    """
    import json

    from gitsync.cli.target import Target
    from gitsync.model.yamltext import dump_yaml

    target = Target.of(locals())
    objects = run_async(_rendered(target.setup(), target.names))
    if output == "json":
        write_result(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2) + "\n")
    else:
        write_result("---\n".join(map(dump_yaml, objects)))


async def _rendered(setup: "Setup", names: Sequence[str]) -> list[Json]:
    from gitsync.cli.each_app import combined, for_each_app
    from gitsync.cli.no_cluster import without_cluster

    async def manifests(app: "App") -> Sequence[Json]:
        child = offline.registry.trees and offline.registry.trees.children.get(app.name)
        if child and child.translated.is_unread:
            say(f"note: {app.name} is left out: {child.translated.notes[-1]}")
            return []
        rendered = await offline.render(app)
        for notice in rendered.notices:
            say(f"note: {app.name}: {notice}" if len(apps) > 1 else f"note: {notice}")
        with masking(rendered.masks):
            return [mask_object(each.body, sensitive=each.sensitive) for each in rendered.manifests]

    async with without_cluster(setup) as offline:
        apps = await offline.select(names)
        results, failures = await for_each_app(apps, manifests)
    if failures:
        raise combined(failures, len(apps))
    return [manifest for result in results for manifest in result]
