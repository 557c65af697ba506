"""Whose signatures count for an artifact or a chart, and which digests they are known to have signed."""

import asyncio
import hashlib

from gitsync.config.source import CosignSigners
from gitsync.model.errors import SourceError
from gitsync.source import blobs
from gitsync.source.registry import Registry
from gitsync.source.remote import existing_file
from gitsync.tools.locations import cache_dir


class Signers:
    """As their files are at this moment."""

    def __init__(self, settings: CosignSigners) -> None:
        from gitsync.source import cosign

        self._keys, self._identities = cosign.read_keys(settings.cosign_keys), settings.keyless
        root = settings.trusted_root
        self._root = existing_file(root, "signedBy.trustedRoot").read_bytes() if root else None
        # What was accepted under one fingerprint says nothing about another.
        self.fingerprint = _hashed(sorted(self._keys), self._identities, self._root)

    async def verify(self, registry: Registry, digest: str) -> None:
        """Only a success is remembered, as a signature may come later."""
        folder = cache_dir() / "artifacts" / registry.endpoint.cache_name()
        verdict = folder / f"signed-{_hashed(digest, self.fingerprint)}"
        if blobs.recall(verdict) is None:
            await self._check(registry, digest)
            await asyncio.to_thread(blobs.store, verdict, b"")

    async def _check(self, registry: Registry, digest: str) -> None:
        from gitsync.source import cosign, keyless

        if self._keys or not self._identities:
            try:
                return await cosign.verify(registry, digest, list(self._keys.values()))
            except SourceError:
                if not self._identities:
                    raise
        return await keyless.verify(registry, digest, self._identities, self._root)


def _hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
