"""Follows the configuration file. A bad one is reported, and the last good one keeps running."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from gitsync.config.load import load_settings
from gitsync.config.settings import Settings
from gitsync.daemon.file_watch import changes_in
from gitsync.model.errors import GitsyncError

# An editor may empty the file before it writes it.
SETTLE_SECONDS = 0.2
_NEED_A_RESTART = ("state_namespace", "listen", "dashboard", "shards", "lease_duration")

_log = logging.getLogger(__name__)


class Configuration:
    def __init__(
        self,
        path: Path,
        settings: Settings,
        use: Callable[[Settings], Awaitable[None]],
        refused: Callable[[str], Awaitable[None]],
    ) -> None:
        self._path, self._use, self._refused = path.absolute(), use, refused
        self._at_start = self._last = settings
        self._complaint = ""
        self._lock = asyncio.Lock()

    async def follow(self) -> None:
        async def watch(directory: Path) -> None:
            async for _ in changes_in(directory, recursive=False):
                await self._reload()

        # A ConfigMap volume swaps a link beside the file; any other link leads to where the edits are.
        target = self._path.resolve().parent
        directories = {self._path.parent} | (set() if target.name.startswith("..") else {target})
        async with asyncio.TaskGroup() as group:
            for directory in directories:
                group.create_task(watch(directory))
            await asyncio.sleep(SETTLE_SECONDS)
            await self._reload()  # It may have changed before the watch began.

    async def _reload(self) -> None:
        async with self._lock:
            try:
                settings = await asyncio.to_thread(load_settings, self._path)
            except GitsyncError as error:
                if str(error) != self._complaint:
                    _log.error("the configuration is refused, and the one before keeps running: %s", error)
                    await self._refused(str(error))
                self._complaint = str(error)
                return
            if self._complaint:
                await self._refused("")
            if settings != self._last or self._complaint:
                self._last, self._complaint = settings, ""
                await self._use(self._with_fixed_settings(settings))
                _log.info("the configuration is reloaded")

    def _with_fixed_settings(self, settings: Settings) -> Settings:
        fixed = {name: getattr(self._at_start, name) for name in _NEED_A_RESTART}
        for name, value in fixed.items():
            if getattr(settings, name) != value:
                _log.warning("%s changes only with a restart", Settings.model_fields[name].alias or name)
        return settings.model_copy(update=fixed)
