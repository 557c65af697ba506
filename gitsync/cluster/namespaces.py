"""Namespaces that gitsync makes without owning them. They carry no mark, so they are never pruned."""

import os
from pathlib import Path

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import SERVICE_ACCOUNT_DIR
from gitsync.cluster.discovery import NAMESPACES
from gitsync.cluster.errors import ApiError
from gitsync.model.marks import MANAGER


def pod_namespace() -> str | None:
    """Of the pod that this process runs in, whichever credentials it uses."""
    file = Path(os.environ.get("GITSYNC_SERVICE_ACCOUNT_DIR", SERVICE_ACCOUNT_DIR), "namespace")
    return file.read_text().strip() if "KUBERNETES_SERVICE_HOST" in os.environ and file.exists() else None


async def is_missing(api: Api, name: str) -> bool:
    """False for a tenant who may not look."""
    try:
        return await api.find(NAMESPACES.path(name=name)) is None
    except ApiError as error:
        if error.code != 403:
            raise
        return False


async def create_namespace(api: Api, name: str) -> None:
    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    try:
        await api.send("POST", NAMESPACES.path(), body, params={"fieldManager": MANAGER})
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
