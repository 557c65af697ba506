"""Tells when the files of a directory have changed."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from gitsync.model.errors import UsageError

# A burst ends after this much quiet, or after MAX_BURST_SECONDS if the writing never stops.
QUIET_SECONDS = 0.1
MAX_BURST_SECONDS = 1
# A watch follows a directory, not its path, so this often we look whether another has taken its place.
REPLACED_SECONDS = 0.5

_NO_CHANGE = ("opened", "closed", "closed_no_write")
# Git's own files, and those that Vim and Emacs keep beside an open one.
_IGNORED = re.compile(r"(^|/)(\.git(/|$)|(\.[^/]*\.sw[a-px]|[^/]*~|\.#[^/]*|#[^/]*#|4913)$)")


async def changes_in(directory: Path, *, recursive: bool) -> AsyncIterator[None]:
    """Yields after each burst of changes. Watching starts as the first one is asked for.

    Changes made while the caller is busy give one more yield. The directory may be replaced meanwhile.
    """
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    while True:
        handler = _Handler(directory.resolve(), lambda: loop.call_soon_threadsafe(changed.set))
        with _watching(handler, recursive):
            identity = _identity(directory)
            while not handler.root_deleted and _identity(directory) == identity:
                if await _is_set_within(changed, REPLACED_SECONDS):
                    await _end_of_burst(changed)
                    if directory.is_dir():
                        yield
        while not directory.is_dir():
            await asyncio.sleep(QUIET_SECONDS)
        changed.set()


class _Handler(FileSystemEventHandler):
    def __init__(self, root: Path, changed: Callable[[], object]) -> None:
        self.root, self._changed = root, changed
        self.root_deleted = False

    def dispatch(self, event: FileSystemEvent) -> None:
        # A directory counts as modified for whatever happens in it, ignored or not.
        if event.event_type in _NO_CHANGE or (event.is_directory and event.event_type == "modified"):
            return
        paths = [
            os.path.relpath(os.fsdecode(path), self.root)
            for path in (event.src_path, event.dest_path)
            if path
        ]
        self.root_deleted |= event.event_type == "deleted" and paths == ["."]
        if not all(map(_IGNORED.search, paths)):
            self._changed()


@contextmanager
def _watching(handler: _Handler, recursive: bool) -> Iterator[None]:
    observer = Observer()
    try:
        observer.schedule(handler, str(handler.root), recursive=recursive)
        observer.start()
    except OSError as error:
        advice = "Raise the fs.inotify limits with sysctl" if "inotify" in str(error) else "Check the path"
        cause = (error.strerror or str(error)).lower()
        raise UsageError(f"cannot watch {handler.root} for changes: {cause}. {advice}") from None
    try:
        yield
    finally:
        observer.stop()
        observer.join()


def _identity(directory: Path) -> int | None:
    with suppress(OSError):
        return directory.stat().st_ino
    return None


async def _is_set_within(changed: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await changed.wait()
    return changed.is_set()


async def _end_of_burst(changed: asyncio.Event) -> None:
    for _ in range(round(MAX_BURST_SECONDS / QUIET_SECONDS)):
        changed.clear()
        await asyncio.sleep(QUIET_SECONDS)
        if not changed.is_set():
            return
