"""Lets many callers share one run of slow work, without anyone getting an answer older than their call."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class _Flight(Generic[T]):
    task: asyncio.Task[T]
    callers: int = 0


class SingleFlight(Generic[T]):
    """One flight runs at a time. Callers join the next one; it is cancelled when they have all left."""

    def __init__(self) -> None:
        self._running = asyncio.Lock()
        self._next: _Flight[T] | None = None
        self.tasks: set[asyncio.Task[T]] = set()

    async def join(self, work: Callable[[], Awaitable[T]]) -> T:
        if self._next is None or self._next.task.done():
            self._next = _Flight(asyncio.create_task(self._run(work)))
            self.tasks.add(self._next.task)
            self._next.task.add_done_callback(self.tasks.discard)
        joined = self._next
        joined.callers += 1
        try:
            return await asyncio.shield(joined.task)
        finally:
            joined.callers -= 1
            if not joined.callers:
                joined.task.cancel()
                if self._next is joined:
                    self._next = None

    async def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._running:
            self._next = None
            return await work()
