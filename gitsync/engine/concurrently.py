"""Many requests at a time, but not so many that one app starves the others."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from gitsync.model.errors import GitsyncError

T = TypeVar("T")

AT_ONCE = 16


async def for_each(items: Collection[T], work: Callable[[T], Awaitable[None]]) -> None:
    """After a failure nothing more starts. Writes in flight finish, so that their results are known."""
    queue = iter(items)
    errors: list[GitsyncError] = []

    async def drain() -> None:
        while not errors and (item := next(queue, None)) is not None:
            try:
                await work(item)
            except GitsyncError as error:
                errors.append(error)

    if len(items) <= 1:
        await drain()
    else:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(AT_ONCE, len(items))):
                group.create_task(drain())
    if errors:
        raise errors[0]
