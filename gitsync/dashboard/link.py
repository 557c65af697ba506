"""Whether what we show is current. A watch that has lost the cluster retries in silence, so we ask."""

import asyncio
import time

from gitsync.cluster.api import Api
from gitsync.model.errors import GitsyncError
from gitsync.state.overview import Overview

CHECK_SECONDS = 5
PATIENCE_SECONDS = 10


class Link:
    """Costs nothing while nobody asks."""

    def __init__(self, overview: Overview, api: Api) -> None:
        self._overview, self._api = overview, api.urgent()
        self._check: asyncio.Task[None] | None = None
        self._due = 0.0
        self._trouble = ""

    def trouble(self) -> str:
        """What the last check found, or nothing. Starts the next one if it is due."""
        if time.monotonic() >= self._due:
            self._due = float("inf")
            self._check = asyncio.create_task(self._ask())
        return self._trouble

    async def checked_trouble(self) -> str:
        self.trouble()
        if self._check:
            await asyncio.shield(self._check)
        return self._trouble

    async def close(self) -> None:
        if self._check:
            self._check.cancel()
            await asyncio.wait([self._check])

    async def _ask(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._api.send("GET", "/version", attempts=2)
            await self._overview.reconnect()
            self._trouble = ""
        except TimeoutError:
            self._trouble = "the cluster does not answer. Check that it is up, and the network to it"
        except GitsyncError as error:
            self._trouble = str(error)
        finally:
            self._due = time.monotonic() + CHECK_SECONDS
