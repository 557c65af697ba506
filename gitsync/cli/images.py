"""gitsync images update."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from gitsync.cli import options
from gitsync.cli.lines import Line, Span, line, show
from gitsync.cli.output import result_json, say_error
from gitsync.cli.signals import run_async
from gitsync.model.commit import short
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json
from gitsync.model.plural import counted

if TYPE_CHECKING:
    from gitsync.engine.setup import Setup
    from gitsync.images.survey import Group
    from gitsync.images.updater import Report


def update(
    config: options.Config,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and push nothing.")] = False,
    output: options.TextOrJson = "text",
    mirror: options.Mirror = None,
) -> None:
    """Write the newest tags of the configuration's imageUpdates to Git, once. Needs no cluster.

    Exits 1 if a registry, a Git host or a marker has a problem.
    """
    from gitsync.cli.target import parse_mirrors
    from gitsync.config.load import load_settings
    from gitsync.engine.setup import Setup

    setup = Setup(load_settings(config), config, mirrors=parse_mirrors(mirror or ()))
    if not setup.settings.image_updates:
        raise UsageError(f"{config} has no imageUpdates. Add a repository and its policies there")
    reports = run_async(_update(setup, dry_run))
    if output == "json":
        result_json({"updates": [_as_json(*each) for each in reports]})
    else:
        show([each for group, report in reports for each in _lines(group, report)])
    for problem in (problems := [each for _, report in reports for each in report.problems]):
        say_error(problem)
    if problems:
        raise typer.Exit(1)


async def _update(setup: "Setup", dry_run: bool) -> list[tuple["Group", "Report"]]:
    import asyncio

    from gitsync.config.fleets import targets_of
    from gitsync.images.markers import Marker
    from gitsync.images.memory import InCache
    from gitsync.images.survey import groups_of, has_policy
    from gitsync.images.updater import Context, Updater

    settings = setup.settings
    apps = [each for app in settings.apps for each in targets_of(app, settings.clusters)]
    may_declare = any(app.children for app in settings.apps)

    async def run(group: "Group") -> tuple["Group", "Report"]:
        def is_anothers(marker: Marker) -> bool:
            return (may_declare and marker.is_of_flux) or has_policy(settings.image_updates, group, marker)

        context = Context(setup.mirrors_with(settings), apps, is_anothers, dry_run)
        return group, await Updater(InCache()).run(group, context)

    return await asyncio.gather(*map(run, groups_of(settings.image_updates)))


def _lines(group: "Group", report: "Report") -> Iterator[Line]:
    yield line(Span(str(group), "bold"))
    for push in report.pushes:
        done = f"Pushed {short(push.commit)}" if push.commit else "Would push"
        yield line(
            Span(f"{done} to {push.branch}:", "green"), f" {counted(len(push.edits), 'change')}", indent=2
        )
        yield from (line(str(edit), indent=4, wrap=False) for edit in push.edits)
    yield from (line(text, indent=2, wrap=False) for text in report.news)
    yield from (line(Span("note:", "cyan"), f" {text}", indent=2) for text in report.notes)
    if not (report.pushes or report.news):
        yield line("Nothing was changed" if report.problems else "Nothing to change", indent=2)


def _as_json(group: "Group", report: "Report") -> Json:
    from gitsync.source.urls import display

    changes = [
        {"branch": push.branch, "commit": push.commit or None, "policy": edit.policy}
        | {"file": edit.marker.file, "line": edit.marker.line, "old": edit.marker.value, "new": edit.new}
        for push in report.pushes
        for edit in push.edits
    ]
    return {
        "repo": display(group.settings.repo),
        "ref": group.settings.ref,
        "changes": changes,
        "notes": [*report.news, *report.notes],
        "problems": report.problems,
    }
