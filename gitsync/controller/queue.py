"""A work queue: each key is worked on by one task at a time, and a burst of additions gives one more run."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from gitsync.model.errors import GitsyncError

K = TypeVar("K", bound=Hashable)

MAX_REST_SECONDS = 0.5
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.5, 15

_log = logging.getLogger(__name__)


@dataclass
class _Item:
    task: asyncio.Task[float | None] | None = None
    timer: asyncio.TimerHandle | None = None
    due_at: float | None = None
    started_at: float = 0
    rests_until: float = 0
    is_urgent: bool = False
    pause: float = 0  # after an error


class WorkQueue(Generic[K]):
    """`work` returns when to come back, in seconds. What it raises is logged, and it is tried again."""

    def __init__(
        self, work: Callable[[K], Awaitable[float | None]], app_of: Callable[[K], str] = lambda _: ""
    ) -> None:
        self._work, self._app_of = work, app_of
        self._items: dict[K, _Item] = {}
        self._closed = False

    def add(self, key: K, after: float = 0, *, urgent: bool = False) -> None:
        """Unless it is `urgent`, a key that events keep adding leaves the others half the time."""
        if self._closed:
            return
        item, due_at = self._items.setdefault(key, _Item()), time.monotonic() + after
        item.is_urgent |= urgent
        if urgent or item.due_at is None or due_at < item.due_at:
            item.due_at = due_at
            if item.task is None:
                self._schedule(key, item)

    def is_running(self, key: K) -> bool:
        task = self._items[key].task if key in self._items else None
        return task is not None and not task.done()

    def is_due(self, key: K) -> bool:
        """Whether it is being worked on, or is about to be."""
        item = self._items.get(key) or _Item()
        return bool(item.task) or (item.due_at is not None and item.due_at <= time.monotonic())

    def is_idle(self) -> bool:
        soon = time.monotonic() + MAX_REST_SECONDS / 10
        return not any(each.task or (each.due_at or soon) < soon for each in self._items.values())

    def longest_run(self) -> float:
        return max(
            (time.monotonic() - each.started_at for each in self._items.values() if each.task), default=0
        )

    def cancel(self, key: K) -> "asyncio.Task[float | None] | None":
        item = self._items.pop(key, None) or _Item()
        if item.timer:
            item.timer.cancel()
        if item.task:
            item.task.cancel()
        return item.task

    async def forget(self, *keys: K) -> None:
        """Returns once their work has ended."""
        if tasks := [task for key in keys if (task := self.cancel(key))]:
            await asyncio.wait(tasks)

    async def close(self) -> None:
        self._closed = True
        await self.forget(*self._items)

    def _schedule(self, key: K, item: _Item) -> None:
        if item.timer:
            item.timer.cancel()
        if item.due_at is not None:
            start_at = item.due_at if item.is_urgent else max(item.due_at, item.rests_until)
            item.timer = asyncio.get_running_loop().call_later(
                start_at - time.monotonic(), self._start, key, item
            )

    def _start(self, key: K, item: _Item) -> None:
        item.timer, item.due_at, item.is_urgent, item.started_at = None, None, False, time.monotonic()
        item.task = asyncio.ensure_future(self._work(key))
        item.task.add_done_callback(lambda task: self._finished(key, item, task))

    def _finished(self, key: K, item: _Item, task: asyncio.Task[float | None]) -> None:
        error = None if task.cancelled() else task.exception()
        if self._items.get(key) is not item:
            return
        now, after = time.monotonic(), 0 if task.cancelled() or error else task.result()
        item.pause = min(2 * item.pause or FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS) if error else 0
        item.task, item.rests_until = None, now + (item.pause or min(now - item.started_at, MAX_REST_SECONDS))
        if error:
            extra = {"app": self._app_of(key)}
            if isinstance(error, GitsyncError):
                _log.error("%s", error, extra=extra)
            else:
                _log.error("an internal error; trying again", exc_info=error, extra=extra)
        if after is not None:
            item.due_at = min(now + after, item.due_at or float("inf"))
        self._schedule(key, item)
