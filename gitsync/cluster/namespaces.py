"""Namespaces that gitsync makes without owning them. They carry no mark, so they are never pruned."""

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import NAMESPACES
from gitsync.cluster.errors import ApiError
from gitsync.model.marks import MANAGER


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
