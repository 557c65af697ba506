"""Keeps one loop's failure from ending it, or the daemon."""

import logging
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from gitsync.model.errors import GitsyncError

MAX_PAUSE_SECONDS = 15

_log = logging.getLogger(__name__)


async def keep_running(loop: Callable[[], Awaitable[None]], app: str = "") -> None:
    def report(state: RetryCallState) -> None:
        error, extra = state.outcome and state.outcome.exception(), {"app": app} if app else {}
        if isinstance(error, GitsyncError):
            _log.error("%s", error, extra=extra)
        elif isinstance(error, BaseException):
            _log.error("an internal error; trying again", exc_info=error, extra=extra)

    pause = wait_exponential(multiplier=0.5, max=MAX_PAUSE_SECONDS)
    await AsyncRetrying(retry=retry_if_exception_type(Exception), wait=pause, before_sleep=report)(loop)
