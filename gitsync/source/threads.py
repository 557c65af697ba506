"""Runs blocking work on repositories so that no thread for local work ever waits for a Git host.

Only the work itself finds out whether the cache has all that it needs. So it first runs with no network.
If it needs a host, it is stopped and run again in one of that host's slots.
"""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from gitsync.source.process import Job
from gitsync.tools.limits import HostLimits

T = TypeVar("T")

FETCHES = HostLimits(per_host=32, shared=64)

# FETCHES bounds them. A limit here would be one that hosts share.
_fetch_threads = ThreadPoolExecutor(sys.maxsize, "gitsync-fetch")


class HostNeeded(Exception):
    """No failure, and so no GitsyncError: it must pass every handler on its way to `in_thread`."""

    def __init__(self, host: str) -> None:
        self.host = host


class _Attempt:
    def __init__(self, host: str | None) -> None:
        self.host = host
        self._jobs: list[Job] = []
        self._stopped = False
        self._lock = threading.Lock()

    def add(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            if self._stopped:
                job.stop()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for job in self._jobs:
                job.stop()


_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


def require_host(host: str) -> None:
    """Comes before anything that may wait for the host."""
    if (attempt := _attempt.get()) and attempt.host != host:
        raise HostNeeded(host)


def stop_on_cancel(job: Job) -> None:
    if attempt := _attempt.get():
        attempt.add(job)


@contextmanager
def offline() -> Iterator[None]:
    """Within it, a read that the cache cannot serve raises HostNeeded."""
    token = _attempt.set(_Attempt(None))
    try:
        yield
    finally:
        _attempt.reset(token)


async def in_thread(work: Callable[[], T], local: Executor | None = None, host: str | None = None) -> T:
    """`work` may run more than once. Cancelling ends its git processes. Give `host` if it must need one."""
    if host is None:
        try:
            return await _run(work, None, local)
        except HostNeeded as needed:
            host = needed.host
    while True:
        try:
            async with FETCHES.slot(host):
                return await _run(work, host, _fetch_threads)
        except HostNeeded as needed:  # a submodule's; what came so far is in the cache
            host = needed.host


async def _run(work: Callable[[], T], host: str | None, threads: Executor | None) -> T:
    attempt, context = _Attempt(host), copy_context()
    context.run(_attempt.set, attempt)
    running = asyncio.get_running_loop().run_in_executor(threads, context.run, work)
    try:
        return await (running if host is None else asyncio.shield(running))
    except asyncio.CancelledError:
        attempt.stop()
        # The host's slot is free only once its thread is.
        await asyncio.gather(running, return_exceptions=True)
        raise
