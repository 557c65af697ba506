"""Drives the engine for `sync`: once, or whenever files change."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gitsync.cli.lines import show
from gitsync.cli.output import say, say_error
from gitsync.cli.progress import shown_progress
from gitsync.cli.summary import closing_line, problems, succeeded
from gitsync.cli.target import STDIN
from gitsync.config.names import is_remote
from gitsync.controller.commands import select_apps, sync_apps
from gitsync.engine.runtime import open_runtime
from gitsync.engine.setup import Setup, SyncOptions
from gitsync.model.errors import UsageError


async def sync_once(setup: Setup, names: Sequence[str], options: SyncOptions) -> bool:
    started = time.monotonic()
    async with shown_progress() as progress, open_runtime(setup, progress.on_event) as runtime:
        apps = await select_apps(runtime, names)
        if not apps:
            raise UsageError("no directory matches the path, so there is no app to sync. Check the path")
        progress.app_count = len(apps)
        results = await sync_apps(runtime, apps, options, names)
    if text := problems(results):
        say_error(text)
    show([closing_line(results, time.monotonic() - started)])
    return all(map(succeeded, results))


async def sync_on_every_change(setup: Setup, names: Sequence[str], options: SyncOptions) -> None:
    """Until cancelled. A change ends the sync under way."""
    from gitsync.daemon.file_watch import changes_in

    repos = {app.repo for app in setup.settings.apps if not app.followed}
    directories = sorted(Path(repo) for repo in repos if repo != STDIN and not is_remote(repo))
    if not directories:
        raise UsageError("--watch follows the files of a directory. To follow a Git ref, use `gitsync run`")
    changed = asyncio.Event()

    async def watch(directory: Path) -> None:
        async for _ in changes_in(directory, recursive=True):
            changed.set()

    async def one_round(options: SyncOptions) -> None:
        await sync_once(setup, names, options)
        say(f"Watching {', '.join(map(str, directories))} for changes. Ctrl-C stops.")

    async with asyncio.TaskGroup() as group:
        for directory in directories:
            group.create_task(watch(directory))
        while True:
            under_way = group.create_task(one_round(options))
            await changed.wait()
            under_way.cancel()
            await asyncio.wait([under_way])
            changed.clear()
            say("\nFiles changed; syncing again.")
            # Consent was for what the user saw at the start, not for every later slip of the editor.
            options = replace(options, approve_prune=False, rerun=False, regenerate=False)
