"""Mistakes in an app's `healthChecks`."""

from collections.abc import Collection, Iterator

from gitsync.config.app import App
from gitsync.health.rules import Rule, check_rule
from gitsync.model.errors import Problem
from gitsync.model.objects import ObjectId


def invalid(app: App) -> Iterator[Problem]:
    for check in app.health_checks:
        try:
            check_rule(Rule(check.ready_when, check.failed_when))
        except ValueError as error:
            yield Problem(str(error), where=f"healthChecks of app {app.name}")


def near_misses(app: App, objects: Collection[ObjectId]) -> Iterator[str]:
    """A rule that matches nothing is no mistake in itself: `defaults` gives it to every app."""
    for check in app.health_checks:
        if any(map(check.matches, objects)):
            continue
        for group, kind in sorted({key.type for key in objects}):
            lower = kind.lower()
            spellings = ("*", lower, f"{lower}s", f"{lower}es", f"{lower[:-1]}ies")
            close = check.group.partition("/")[0] in ("*", group) and check.kind.lower() in spellings
            if close and not (check.group in ("*", group) and check.kind in ("*", kind)):
                yield (
                    f"the healthChecks rule for group {check.group}, kind {check.kind} matches nothing. "
                    f"Did you mean group {group}, kind {kind}?"
                )
                break
