"""The key for digests of secrets, so that stored state lets nobody test a guess at one."""

import asyncio
import base64
import hashlib
import secrets

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import SECRETS
from gitsync.state import layout
from gitsync.state.shelf import Conflict, Shelf, StateForbidden


class DigestKey:
    def __init__(self, material: bytes) -> None:
        self._material = hashlib.sha256(material).digest()
        self._id = hashlib.blake2b(b"id", key=self._material, digest_size=3).hexdigest()

    def seal(self, digest: str) -> str:
        return (
            f"{self._id}:{hashlib.blake2b(digest.encode(), key=self._material, digest_size=10).hexdigest()}"
        )


def differs(recorded: str, current: str) -> bool:
    """True only for a known change. A missing digest, or one under another key, says nothing."""
    same_key = recorded.rpartition(":")[0] == current.rpartition(":")[0]
    return bool(recorded and current) and same_key and recorded != current


class KeyKeeper:
    def __init__(self, api: Api, namespace: str) -> None:
        self._shelf = Shelf(api, SECRETS, namespace)
        self._key: DigestKey | None = None
        self._forbidden = False
        self._lock = asyncio.Lock()

    async def get(self, *, create: bool) -> DigestKey | None:
        """None for a caller who may not have it; such a caller falls back to dry runs."""
        async with self._lock:
            if self._key is None and not self._forbidden:
                try:
                    self._key = await self._read() or (await self._create() if create else None)
                except StateForbidden:
                    self._forbidden = True
            return self._key

    async def _read(self) -> DigestKey | None:
        body = await self._shelf.get(layout.name_of(layout.KEY))
        material = ((body or {}).get("data") or {}).get("key")
        return DigestKey(base64.b64decode(material)) if material else None

    async def _create(self) -> DigestKey | None:
        material = secrets.token_bytes(32)
        body = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": layout.metadata(layout.KEY, "", self._shelf.namespace),
            "data": {"key": base64.b64encode(material).decode()},
        }
        try:
            await self._shelf.swap(body, None)
        except Conflict:
            return await self._read()
        return DigestKey(material)
