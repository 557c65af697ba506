"""One value for all who ask for the same thing, kept a little after the last has gone."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

# Bridges the gap between a page and its stream, and between one search and the next.
LINGER_SECONDS = 5
MAX_LINGERING = 8


class Shared(Generic[K, V]):
    def __init__(self, close: Callable[[V], Awaitable[None]] | None = None) -> None:
        self._close = close
        self._values: dict[K, V] = {}
        self._users: Counter[K] = Counter()
        self._lingering: dict[K, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Future[None]] = set()

    @contextmanager
    def use(self, key: K, make: Callable[[], V]) -> Iterator[V]:
        if key not in self._values:
            self._values[key] = make()
        if timer := self._lingering.pop(key, None):
            timer.cancel()
        self._users[key] += 1
        try:
            yield self._values[key]
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._lingering[key] = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._drop, key)
                if len(self._lingering) > MAX_LINGERING:
                    self._drop(next(iter(self._lingering)))

    async def close(self) -> None:
        """Once nobody uses any."""
        for key in list(self._lingering):
            self._drop(key)
        await asyncio.gather(*self._closing)

    def _drop(self, key: K) -> None:
        self._lingering.pop(key).cancel()
        value = self._values.pop(key)
        if self._close:
            closing = asyncio.ensure_future(self._close(value))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
