"""Whether what we show is current. A watch that has lost the cluster retries in silence, so we ask."""

import asyncio
import time
from datetime import datetime
from typing import NamedTuple

from gitsync.cluster.api import Api
from gitsync.model.clock import now
from gitsync.model.errors import GitsyncError
from gitsync.state.overview import Overview

CHECK_SECONDS = 5
PATIENCE_SECONDS = 6
# A list of all records costs more than one of the Leases, so a quiet watch of them is asked less often.
RECORDS_SECONDS = 15


class Trouble(NamedTuple):
    cause: str
    since: datetime  # when the state was last known to be current


class Link:
    """Costs nothing while nobody asks."""

    def __init__(self, overview: Overview, api: Api) -> None:
        self._overview, self._api = overview, api.urgent()
        self._check: asyncio.Task[None] | None = None
        self._due = 0.0
        self._trouble: Trouble | None = None
        self._current_at = now()

    def trouble(self) -> Trouble | None:
        """What the last check found. Starts the next one if it is due."""
        if time.monotonic() >= self._due:
            self._due = float("inf")
            self._check = asyncio.create_task(self._ask(RECORDS_SECONDS))
        return self._trouble

    async def checked_trouble(self) -> str:
        self.trouble()
        if self._check:
            await asyncio.shield(self._check)
        return self._trouble.cause if self._trouble else ""

    async def confirmed(self) -> str:
        """As of this very moment, for whoever is about to act on it."""
        await self._ask(0)
        return self._trouble.cause if self._trouble else ""

    async def close(self) -> None:
        if self._check:
            self._check.cancel()
            await asyncio.wait([self._check])

    async def _ask(self, max_age: float) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._api.send("GET", "/version", attempts=2)  # It fails soonest, and says why.
                await self._overview.confirm(0 if self._trouble else max_age)
            self._trouble, self._current_at = None, now()
        except TimeoutError:
            cause = "the cluster does not answer. Check the API server, its etcd and the network to it"
            self._trouble = Trouble(cause, self._current_at)
        except GitsyncError as error:
            self._trouble = Trouble(str(error), self._current_at)
        finally:
            self._due = time.monotonic() + CHECK_SECONDS
