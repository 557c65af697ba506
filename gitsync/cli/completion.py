"""App names for the shell's completion."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gitsync.config.names import DIR
from gitsync.model.errors import GitsyncError

CLUSTER_SECONDS = 3


def app_names(given: Mapping[str, Any]) -> list[str]:
    """From the configuration, if one has been typed, else from the cluster. A failure offers nothing."""
    try:
        if given.get("config"):
            from gitsync.config.load import load_settings

            return [app.name for app in load_settings(Path(given["config"])).apps if DIR not in app.name]
        return asyncio.run(_recorded(given))
    except (GitsyncError, TimeoutError):
        return []


async def _recorded(given: Mapping[str, Any]) -> list[str]:
    from gitsync.cli.records import Where, open_records

    where = Where(given.get("kubeconfig"), given.get("context"), given.get("state_namespace"))
    async with asyncio.timeout(CLUSTER_SECONDS), open_records(where) as records:
        return sorted({name for name, _ in records.overview.names()})
