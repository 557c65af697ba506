"""Does one thing for many apps, so that one app's failure hides neither another's nor its result."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from gitsync.config.app import App
from gitsync.model.errors import ClusterUnreachable, GitsyncError

T = TypeVar("T")

APPS_AT_ONCE = 16


async def for_each_app(
    apps: Sequence[App], work: Callable[[App], Awaitable[T]]
) -> tuple[list[T], dict[str, GitsyncError]]:
    """The results in the apps' order, and the failures by app."""
    slots = asyncio.Semaphore(APPS_AT_ONCE)

    async def attempt(app: App) -> T | GitsyncError:
        async with slots:
            try:
                return await work(app)
            except ClusterUnreachable:
                raise
            except GitsyncError as error:
                return error

    async with asyncio.TaskGroup() as group:
        tasks = {app.name: group.create_task(attempt(app)) for app in apps}
    ends = {name: task.result() for name, task in tasks.items()}
    failures = {name: end for name, end in ends.items() if isinstance(end, GitsyncError)}
    return [end for end in ends.values() if not isinstance(end, GitsyncError)], failures


def combined(failures: Mapping[str, GitsyncError], app_count: int) -> GitsyncError:
    error = GitsyncError(
        "\n".join(
            f"{name}: {text}" if app_count > 1 else text
            for name, failure in failures.items()
            for text in str(failure).splitlines()
        )
    )
    error.exit_code = max(failure.exit_code for failure in failures.values())
    return error
