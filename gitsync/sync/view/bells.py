"""Wakes an app when something that it depends on has changed."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress


class Bell:
    """Counts its rings, so that one between looking and waiting is never missed."""

    def __init__(self) -> None:
        self.rings = 0
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self.rings += 1
        self._rung.set()

    async def wait(self, since: int, timeout: float | None) -> None:
        """Returns once it has rung more than `since` times, or the time is up."""
        if self.rings == since:
            self._rung.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._rung.wait()


class Bells:
    def __init__(self) -> None:
        self._bells: dict[str, Bell] = {}
        self._listeners: defaultdict[Hashable, set[str]] = defaultdict(set)

    def of(self, app: str) -> Bell:
        return self._bells.get(app) or self._bells.setdefault(app, Bell())

    def ring(self, app: str) -> None:
        if bell := self._bells.get(app):
            bell.ring()

    def listen(self, app: str, topic: Hashable) -> None:
        """Rings the app's bell at the topic's next announcement, once."""
        self._listeners[topic].add(app)

    def announce(self, topic: Hashable) -> None:
        for app in self._listeners.pop(topic, ()):
            self.ring(app)

    def forget(self, app: str) -> None:
        self._bells.pop(app, None)
