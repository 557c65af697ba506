"""Limits on work that waits for the network, so that a silent host delays only what needs it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakValueDictionary


@dataclass
class _Usage:
    queues: WeakValueDictionary[Hashable, asyncio.Semaphore] = field(default_factory=WeakValueDictionary)
    running: Counter[Hashable] = field(default_factory=Counter)
    freed: asyncio.Event = field(default_factory=asyncio.Event)


class HostLimits:
    """Every host has one slot that no other can take. It borrows more, up to `per_host`, from `shared`.

    So at most `shared` run at once, plus one for each host, and no number of silent hosts shuts another out.
    """

    def __init__(self, *, per_host: int, shared: int) -> None:
        self.per_host, self.shared = per_host, shared
        self._usage: WeakKeyDictionary[asyncio.AbstractEventLoop, _Usage] = WeakKeyDictionary()

    @asynccontextmanager
    async def slot(self, host: Hashable) -> AsyncIterator[None]:
        usage = self._usage.setdefault(asyncio.get_running_loop(), _Usage())
        running = usage.running
        async with usage.queues.setdefault(host, asyncio.Semaphore(self.per_host)):
            while running[host] and running.total() - len(running) >= self.shared:
                await usage.freed.wait()
            running[host] += 1
            try:
                yield
            finally:
                running[host] -= 1
                if not running[host]:
                    del running[host]
                usage.freed.set()
                usage.freed = asyncio.Event()
