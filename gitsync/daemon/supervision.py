"""Keeps one loop's failure from ending it, or the daemon."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from gitsync.model.errors import GitsyncError
from gitsync.sync.back_off import BackOff

MAX_PAUSE_SECONDS = 15
# A loop that ran this long had recovered, so its next failure starts a new back-off.
RECOVERED_SECONDS = 60

_log = logging.getLogger(__name__)


async def keep_running(loop: Callable[[], Awaitable[None]], app: str = "") -> None:
    back_off, extra = BackOff(0.5, MAX_PAUSE_SECONDS), {"app": app} if app else {}
    while True:
        started = time.monotonic()
        try:
            return await loop()
        except GitsyncError as error:
            _log.error("%s", error, extra=extra)
        except Exception:
            _log.exception("an internal error; trying again", extra=extra)
        if time.monotonic() - started > RECOVERED_SECONDS:
            back_off.reset()
        await asyncio.sleep(back_off.failed())
