"""The key for digests of secrets and for stored settings, so that state gives no secret away."""

import asyncio
import base64
import hashlib
import secrets
import time
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import SECRETS
from gitsync.state import layout
from gitsync.state.client import Conflict, StateClient, StateForbidden

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12
# How long a refusal is believed before asking again.
REFUSAL_SECONDS = 10


class DigestKey:
    def __init__(self, material: bytes) -> None:
        self._material = hashlib.sha256(material).digest()
        self._id = hashlib.blake2b(b"id", key=self._material, digest_size=3).hexdigest()

    def seal(self, digest: str) -> str:
        return (
            f"{self._id}:{hashlib.blake2b(digest.encode(), key=self._material, digest_size=10).hexdigest()}"
        )

    def encrypt(self, content: bytes) -> str:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return base64.b64encode(nonce + self._cipher().encrypt(nonce, zlib.compress(content), None)).decode()

    def decrypt(self, text: str) -> bytes | None:
        """None for what another key encrypted, or someone has changed."""
        from cryptography.exceptions import InvalidTag

        with suppress(InvalidTag, ValueError):
            raw = base64.b64decode(text)
            return zlib.decompress(self._cipher().decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None))
        return None

    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(hashlib.blake2b(b"settings", key=self._material, digest_size=32).digest())


def differs(recorded: str, current: str) -> bool:
    """True only for a known change. A missing digest, or one under another key, says nothing."""
    same_key = recorded.rpartition(":")[0] == current.rpartition(":")[0]
    return bool(recorded and current) and same_key and recorded != current


class KeyKeeper:
    def __init__(self, api: Api, namespace: str) -> None:
        self._client = StateClient(api, SECRETS, namespace)
        self.known: DigestKey | None = None
        self._forbidden_until = 0.0
        self._lock = asyncio.Lock()

    async def get(self, *, create: bool) -> DigestKey | None:
        """None for a caller who may not have it; such a caller falls back to dry runs."""
        async with self._lock:
            if self.known is None and time.monotonic() >= self._forbidden_until:
                try:
                    self.known = await self._read() or (await self._create() if create else None)
                except StateForbidden:
                    self._forbidden_until = time.monotonic() + REFUSAL_SECONDS
            return self.known

    async def _read(self) -> DigestKey | None:
        body = await self._client.get(layout.name_of(layout.KEY))
        material = ((body or {}).get("data") or {}).get("key")
        return DigestKey(base64.b64decode(material)) if material else None

    async def _create(self) -> DigestKey | None:
        material = secrets.token_bytes(32)
        body = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": layout.metadata(layout.KEY, "", self._client.namespace),
            "data": {"key": base64.b64encode(material).decode()},
        }
        try:
            await self._client.swap(body, None)
        except Conflict:
            return await self._read()
        return DigestKey(material)
