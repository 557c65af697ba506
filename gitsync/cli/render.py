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
    render.
    """
    import json

    from gitsync.cli.target import Target
    from gitsync.model.yamltext import dump_yaml

    target = Target(
        apps or (),
        config,
        source,
        ref,
        path,
        name,
        namespace,
        values or (),
        trust_ref,
        {},
        semver,
        mirror or (),
    )
    objects = run_async(_rendered(target.setup(), target.names))
    if output == "json":
        write_result(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2) + "\n")
    else:
        write_result("---\n".join(map(dump_yaml, objects)))


async def _rendered(setup: "Setup", names: Sequence[str]) -> list[Json]:
    from gitsync.apps.registry import Registry
    from gitsync.apps.tips import Tips
    from gitsync.cli.each_app import combined, for_each_app
    from gitsync.render.renderer import Renderer

    tips = Tips(lambda _: None, setup.stdin, setup.mirrors_with(setup.settings))
    registry, renderer = Registry(tips, lambda _: None), Renderer(charts=tips.charts)

    async def manifests(app: "App") -> Sequence[Json]:
        rendered = await renderer.render(await tips.versions.exact(app), (await tips.snapshot(app)).tree)
        for notice in rendered.notices:
            say(f"note: {app.name}: {notice}" if len(apps) > 1 else f"note: {notice}")
        with masking(rendered.masks):
            return [mask_object(each.body, sensitive=each.sensitive) for each in rendered.manifests]

    try:
        registry.configure(setup.settings.apps)
        apps = await registry.select(names)
        results, failures = await for_each_app(apps, manifests)
    finally:
        await tips.close()
    if failures:
        raise combined(failures, len(apps))
    return [manifest for result in results for manifest in result]
