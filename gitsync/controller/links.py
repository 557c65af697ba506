"""Notices connections that have died in silence. A watch alone would take minutes to give up."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection

from gitsync.config.applying import ClusterRef
from gitsync.engine.runtime import Runtime
from gitsync.model.errors import ClusterUnreachable, GitsyncError

CHECK_SECONDS = 1
PROBE_SECONDS = 5

_log = logging.getLogger(__name__)


class Links:
    """`changed` hears of another cluster that has gone silent, or answers again."""

    def __init__(
        self,
        runtime: Runtime,
        others: Callable[[], Collection[ClusterRef]],
        changed: Callable[[ClusterRef], Awaitable[None]],
    ) -> None:
        self._runtime, self._others, self._changed = runtime, others, changed
        self._reset_at, self._was_quiet = time.monotonic(), False
        # Our Lease is renewed six times in its duration, and its watch tells of each renewal.
        self._quiet_seconds = runtime.lease.seconds / 3 + CHECK_SECONDS

    @property
    def is_fresh(self) -> bool:
        """Whether the state, as it is cached, can be believed."""
        quiet_for = time.monotonic() - self._runtime.leases.heard_at
        return self._runtime.store.client.loaded and quiet_for < 2 * self._quiet_seconds

    async def check_own(self) -> float:
        """It takes two looks, so that a busy event loop is not taken for a dead link."""
        is_quiet = time.monotonic() - max(self._runtime.leases.heard_at, self._reset_at) > self._quiet_seconds
        if is_quiet and self._was_quiet:
            _log.warning("the API server has gone quiet; opening new connections")
            self._reset_at = time.monotonic()
            await self._runtime.api.close()
        self._was_quiet = is_quiet
        return CHECK_SECONDS

    async def check_others(self) -> float:
        await asyncio.gather(*map(self._probe, self._others()))
        return PROBE_SECONDS

    async def _probe(self, ref: ClusterRef) -> None:
        cluster = self._runtime.cluster(ref)
        if silence := await self._silence(ref):
            await cluster.api.close()
            silence = await self._silence(ref)
        if bool(silence) != bool(cluster.silence):
            cluster.silence = silence
            await self._changed(ref)

    async def _silence(self, ref: ClusterRef) -> GitsyncError | None:
        api = self._runtime.cluster(ref).api.urgent()
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await api.send("GET", "/version", attempts=2)
        except TimeoutError:
            return ClusterUnreachable(
                f"the cluster at {await api.server()} does not answer. Check the link to it"
            )
        except ClusterUnreachable as error:
            return error
        except GitsyncError:
            pass  # A refusal is an answer, and each app meets it itself.
        return None
