"""The little of the Kubernetes API that the simulated node needs.

It shares nothing with gitsync's own client, so that a fault there cannot hide behind the same fault here.
"""

import ssl
from collections.abc import AsyncIterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiohttp
import orjson

from gitsync.model.objects import Json

USER_AGENT = "sandbox-node"
FAILURES = (aiohttp.ClientError, OSError)  # OSError covers time-outs, and a CA file not yet written

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30)
_WATCH_SECONDS = 3600
_MAX_EVENT = 16 * 2**20


class Write(NamedTuple):
    method: str
    path: str
    body: Json


def path_of(resource: str, body: Json) -> str:
    """For the core group."""
    metadata = body["metadata"]
    scope = f"namespaces/{metadata['namespace']}/" if "namespace" in metadata else ""
    return f"/api/v1/{scope}{resource}/{metadata['name']}"


def status_write(resource: str, body: Json, status: Json) -> Write:
    """Refused if the object has changed since we saw it, in which case a watch event is on its way."""
    patch = {"metadata": {"resourceVersion": body["metadata"]["resourceVersion"]}, "status": status}
    return Write("PATCH", f"{path_of(resource, body)}/status", patch)


def deletion(resource: str, body: Json) -> Write:
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": body["metadata"]["uid"]}}
    return Write("DELETE", path_of(resource, body), options)


class Client:
    def __init__(self, server: str, token: str, ca_file: Path) -> None:
        self._ca_file = ca_file
        self._session = aiohttp.ClientSession(
            server,
            headers={"Authorization": f"Bearer {token}", "User-Agent": USER_AGENT},
            timeout=_REQUEST_TIMEOUT,
            raise_for_status=True,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._ca_file)

    async def get(self, path: str) -> bytes:
        async with self._session.get(path, ssl=self._tls) as response:
            return await response.read()

    async def send(self, write: Write) -> None:
        media_type = "application/merge-patch+json" if write.method == "PATCH" else "application/json"
        async with self._session.request(
            write.method,
            write.path,
            data=orjson.dumps(write.body),
            headers={"Content-Type": media_type},
            ssl=self._tls,
        ) as response:
            await response.read()

    async def watch(self, path: str, version: str) -> AsyncIterator[Any]:
        async with self._session.get(
            path,
            params={"watch": "true", "resourceVersion": version, "timeoutSeconds": _WATCH_SECONDS},
            timeout=aiohttp.ClientTimeout(total=_WATCH_SECONDS + 30),
            read_bufsize=_MAX_EVENT,
            ssl=self._tls,
        ) as response:
            async for line in response.content:
                yield orjson.loads(line)
