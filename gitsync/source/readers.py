"""Keeps `git cat-file` running for a moment after a read. Starting it costs more than reading an app."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from gitsync.source.objects import CAT_FILE, Reader
from gitsync.source.process import Job, git_setup, started

IDLE_SECONDS = 0.5
MAX_IDLE = 8


@dataclass(eq=False)
class _Running:
    directory: Path
    process: Popen[bytes]
    ending: ExitStack
    used_at: float = 0


class Readers:
    def __init__(self) -> None:
        self._idle: list[_Running] = []  # the longest idle comes first
        self._lock = threading.Lock()
        self._sweeper: threading.Timer | None = None

    @contextmanager
    def new(self, job: Job, directory: Path) -> Iterator[Reader]:
        """Sees the cache as it is now."""
        ending = ExitStack()
        process = ending.enter_context(started("git", CAT_FILE, git_setup(directory)))
        with self._using(job, _Running(directory, process, ending)) as reader:
            yield reader

    @contextmanager
    def idle(self, job: Job, directory: Path) -> Iterator[Reader | None]:
        """It may see the cache as it was. What it gives is right, but what it lacks may be there."""
        with self._lock:
            if found := next((each for each in reversed(self._idle) if each.directory == directory), None):
                self._idle.remove(found)
        if found is None:
            yield None
        else:
            with self._using(job, found) as reader:
                yield reader

    def close(self) -> None:
        self._sweep(idle_for=0)

    @contextmanager
    def _using(self, job: Job, running: _Running) -> Iterator[Reader]:
        try:
            with job.watching(running.process):
                yield Reader(job, running.process)
        except BaseException:
            running.ending.close()  # It may be in the middle of an answer.
            raise
        with self._lock:
            running.used_at = time.monotonic()
            self._idle.append(running)
            surplus, self._idle = self._idle[:-MAX_IDLE], self._idle[-MAX_IDLE:]
            self._sweep_later()
        for each in surplus:
            each.ending.close()

    def _sweep_later(self) -> None:
        if self._idle and self._sweeper is None:
            self._sweeper = threading.Timer(IDLE_SECONDS, self._sweep, [IDLE_SECONDS])
            self._sweeper.daemon = True
            self._sweeper.start()

    def _sweep(self, idle_for: float) -> None:
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0].used_at >= idle_for:
                self._idle.pop(0).ending.close()
            if self._sweeper:
                self._sweeper.cancel()
            self._sweeper = None
            self._sweep_later()
