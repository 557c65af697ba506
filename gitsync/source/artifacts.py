"""An OCI repository as a source: from a tag or a range to a digest, and from that to a snapshot."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from gitsync.config.app import App
from gitsync.config.source import SignedBy
from gitsync.model import versions
from gitsync.model.commit import Commit, short
from gitsync.model.errors import SourceError
from gitsync.source import blobs, layers
from gitsync.source.http import Endpoint
from gitsync.source.registry import DIGEST, Manifest, Registry
from gitsync.source.signers import Signers
from gitsync.source.tree import Snapshot
from gitsync.tools.locations import cache_dir

_REVISION = "org.opencontainers.image.revision"
MAX_SUBJECT = 200


class Artifacts:
    """What it has once loaded, it can load again while the registry is down or has deleted it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._registry, self._url = Registry(endpoint), endpoint.url
        self._cache = cache_dir() / "artifacts" / endpoint.cache_name()

    async def resolve(self, app: App) -> tuple[str, str]:
        """The digest that the app follows now, and its tag. All else goes by digest, as a tag can move."""
        tag = app.ref or "latest"
        if DIGEST.fullmatch(tag):
            return tag, ""
        if app.semver:
            with _fetching(f"the tags of {self._url}"):
                tags = await self._registry.tags()
            if not (tag := versions.newest(app.semver, tags, app.tag_filter) or ""):
                raise SourceError(versions.no_match(self._url, app.semver, tags, app.tag_filter))
        with _fetching(f"{self._url}:{tag}"):
            if digest := await self._registry.digest_of(tag):
                return digest, tag
        raise SourceError(f"{self._url} has no tag {tag}. Check the address and ref, or push the tag.")

    async def load(
        self, digest: str, tag: str, signed_by: SignedBy | None, known: Snapshot | None
    ) -> Snapshot:
        """One that is known is verified too, as a key's file may have changed since."""
        if not DIGEST.fullmatch(digest):
            raise SourceError(f"{digest[:80]!r} is not an artifact of {self._url}. Give a full digest.")
        registry = self._registry
        with _fetching(f"{self._url}{tag and f':{tag}'} ({short(digest)})", "use"):
            if signed_by:
                await Signers(signed_by).verify(registry, digest)
            if known:
                return known
            manifest = Manifest.read(await self._cached(digest, partial(registry.manifest, digest)))
            contents = [
                (layer, await self._cached(layer.digest, partial(registry.blob, layer, layer.size)))
                for layer in layers.content_layers(manifest)
            ]
            return Snapshot(
                _described(manifest, digest, tag), await asyncio.to_thread(layers.unpack, contents)
            )

    async def _cached(self, digest: str, fetch: Callable[[], Awaitable[bytes]]) -> bytes:
        file = self._cache / digest.removeprefix("sha256:")
        data = await asyncio.to_thread(blobs.recall, file)
        if data is None or hashlib.sha256(data).hexdigest() != file.name:
            await asyncio.to_thread(blobs.store, file, data := await fetch())
        return data


@contextmanager
def _fetching(what: str, verb: str = "fetch") -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise SourceError(f"cannot {verb} {what}: {error}") from None


def _described(manifest: Manifest, digest: str, tag: str) -> Commit:
    made_from = "".join(filter(str.isprintable, manifest.note(_REVISION)[:MAX_SUBJECT]))
    commit = re.search(r"\b[0-9a-f]{40}$", made_from)
    subject = " ".join(filter(None, (tag, made_from and f"from {made_from}")))
    return Commit(digest, subject=subject, tag=tag, made_from=commit[0] if commit else "")
