"""Chart repositories, with an index or in a registry. All apps share each index that is fetched."""

import asyncio
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import IO
from urllib.parse import urljoin, urlsplit

from gitsync.config.app import App
from gitsync.config.rendering import DIGEST_VERSION
from gitsync.model import versions
from gitsync.model.errors import SourceError
from gitsync.source import http, urls
from gitsync.source.chart_index import MAX_INDEX_BYTES, Archive, Index, read_index
from gitsync.source.http import Answer, Endpoint
from gitsync.source.mirrors import Mirrors
from gitsync.source.registry import DIGEST, Manifest, Registry
from gitsync.source.signers import Signers
from gitsync.source.single_flight import SingleFlight

# The second is what Helm pushed before 3.7.
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")

Listing = Mapping[str, Collection[str]]  # the versions of each chart


@dataclass
class _Indexed:
    fetches: SingleFlight[Index] = field(default_factory=SingleFlight)
    index: Index | None = None
    answer: Answer | None = None
    asked_at: float = float("-inf")  # when its fetch began
    is_doubted: bool = False  # a download that it named has failed


class Charts:
    """Its errors hold the cause and the next step. The caller says what was being fetched."""

    def __init__(self, mirrors: Mirrors | None = None) -> None:
        self.mirrors = mirrors or Mirrors()
        self._indexes: dict[Endpoint, _Indexed] = defaultdict(_Indexed)
        self._registries: dict[Endpoint, Registry] = {}

    def endpoint(self, app: App, repository: str, name: str) -> Endpoint:
        """Where to ask for a chart: its own repository in a registry, or else the folder with the index."""
        helm, url = app.helm, repository.rstrip("/")
        docker_config = helm.docker_config or (app.auth.docker_config if app.auth else None)
        written = Endpoint(url, docker_config=docker_config)
        if (helm.repo or "").rstrip("/") == url:  # A password goes only to the repository that it is for.
            written = Endpoint(
                url, helm.username, helm.password, docker_config, helm.ca_file, helm.plain_http
            )
        if not url.startswith("oci://"):
            called = written.through(self.mirrors)
            return called.to(f"{called.url}/{name}") if called.url.startswith("oci://") else called
        called = written.to(f"{url}/{name}").through(self.mirrors)
        return called if called.url.startswith("oci://") else called.to(called.url.removesuffix(f"/{name}"))

    def key(self, app: App) -> Hashable:
        """Apps with equal keys share one listing."""
        try:
            return self.endpoint(app, app.helm.repo or "", app.helm.chart or ""), app.helm.tag
        except SourceError:
            return app.helm.repo, app.helm.chart, app.helm.tag

    async def listing(self, app: App, since: float) -> Listing:
        """For the app's `helm.repo`, no older than that moment."""
        name = app.helm.chart or ""
        endpoint = self.endpoint(app, app.helm.repo or "", name)
        if tag := app.helm.tag:
            if (digest := await self._registry(endpoint).digest_of(tag)) is None:
                raise SourceError(f"it has no tag {tag}. Check helm.tag, or push the tag.")
            return {name: [DIGEST_VERSION + digest.removeprefix("sha256:")]}
        if endpoint.url.startswith("oci://"):
            return {name: await self._registry(endpoint).tags()}
        known = self._indexes[endpoint]
        return await known.fetches.join(
            partial(_fetch_index, endpoint, known, lambda: known.asked_at >= since)
        )

    async def pull(
        self, endpoint: Endpoint, name: str, version: str, max_bytes: int, signers: Signers | None = None
    ) -> bytes:
        """In a registry, a digest may take the version's place."""
        if version.startswith(DIGEST_VERSION):
            version = f"sha256:{version.removeprefix(DIGEST_VERSION)}"
        if endpoint.url.startswith("oci://") or signers or DIGEST.fullmatch(version):
            return await self._pull_tag(endpoint, version, max_bytes, signers=signers)
        asked_at, known = time.monotonic(), self._indexes[endpoint]

        def is_enough() -> bool:
            is_listed = _entry(known.index or {}, name, version) is not None
            return (is_listed and not known.is_doubted) or known.asked_at >= asked_at

        if not is_enough():
            await known.fetches.join(partial(_fetch_index, endpoint, known, is_enough))
        if (archive := _entry(known.index or {}, name, version)) is None:
            raise SourceError("the index does not list it. Check the chart's name and version.")
        try:
            return await self._pull_archive(endpoint, archive, version, max_bytes)
        except SourceError:
            known.is_doubted = True
            raise

    async def _pull_archive(self, index: Endpoint, archive: Archive, version: str, max_bytes: int) -> bytes:
        if "://" not in archive.url:
            place = index.to(_below(index.url, archive.url))
        elif http.is_same_origin(mirror := urls.display(self.mirrors.find(archive.url) or ""), index.url):
            place = index.to(mirror)
        else:
            place = index.to(archive.url).through(self.mirrors)
        if place.url.startswith("oci://"):
            repository, _, last = place.url.rpartition("/")
            name, _, tag = last.partition("@")[0].partition(":")
            return await self._pull_tag(place.to(f"{repository}/{name}"), tag or version, max_bytes, archive)
        answer = await http.request(place.url, _authorization(place), place.ca_file, max_bytes)
        if answer.status != 200:
            raise http.refusal(answer.status)
        _check_digest(archive, answer.digest)
        return answer.body

    async def _pull_tag(
        self,
        at: Endpoint,
        tag: str,
        max_bytes: int,
        listed: Archive | None = None,
        signers: Signers | None = None,
    ) -> bytes:
        registry = self._registry(at)
        if (digest := tag if DIGEST.fullmatch(tag) else await registry.digest_of(tag)) is None:
            raise http.refusal(404)
        if signers:
            await signers.verify(registry, digest)
        manifest = Manifest.read(await registry.manifest(digest))
        for layer in manifest.layers or ():
            if layer.media_type in _CHART_LAYERS:
                if listed:
                    _check_digest(listed, layer.digest, digest)
                return await registry.blob(layer, max_bytes)
        raise SourceError(
            f"that tag holds {manifest.found}, which is no chart. Leave such tags out with helm.tagFilter."
        )

    def _registry(self, endpoint: Endpoint) -> Registry:
        if not endpoint.url.startswith("oci://"):
            raise SourceError("only a registry has tags, digests and signatures. Give it an oci:// mirror.")
        if endpoint not in self._registries:
            self._registries[endpoint] = Registry(endpoint)
        return self._registries[endpoint]


async def _fetch_index(endpoint: Endpoint, known: _Indexed, is_enough: Callable[[], bool]) -> Index:
    """The identical Index while the file is the same."""
    index, last, started = known.index, known.answer, time.monotonic()
    if index is not None and is_enough():
        return index
    headers = {"Accept-Encoding": "gzip", **_authorization(endpoint)}
    if last and "etag" in last.headers:
        headers["If-None-Match"] = last.headers["etag"]
    with _scratch_file() as file:
        url = _below(endpoint.url, "index.yaml")
        answer = await http.request(url, headers, endpoint.ca_file, MAX_INDEX_BYTES, into=file)
        if answer.status == 304 and last:
            answer = last
        if answer.status != 200:
            raise http.refusal(answer.status)
        if index is None or last is None or answer.digest != last.digest:
            file.seek(0)
            index = await asyncio.to_thread(read_index, file)
    known.index, known.answer, known.asked_at, known.is_doubted = index, answer, started, False
    return index


def _below(repository: str, path: str) -> str:
    """A query in the repository's address is a credential, such as a signed token, and stays on its host."""
    folder, _, query = repository.partition("?")
    try:
        url = urljoin(f"{folder.rstrip('/')}/", path)
    except ValueError:
        return path  # The request says what is wrong with it.
    return urlsplit(url)._replace(query=query).geturl() if query and http.is_same_origin(url, folder) else url


def _scratch_file() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise SourceError(
            f"cannot keep its index: {error.strerror}. Set TMPDIR to a writable folder."
        ) from None


def _authorization(endpoint: Endpoint) -> dict[str, str]:
    return {"Authorization": login.basic} if (login := endpoint.login()) else {}


def _entry(index: Index, name: str, version: str) -> Archive | None:
    """As for Helm, 1.2.3 also names v1.2.3 and 1.2.3+build, and 1.2.0 names 1.2."""
    listed = index.get(name, {})
    if version in listed:
        return listed[version]
    whole = {f"{each}.0": archive for each, archive in listed.items() if each.count(".") == 1} | listed
    return whole.get(versions.newest(version, whole) or "")


def _check_digest(archive: Archive, *digests: str) -> None:
    if archive.digest and f"sha256:{archive.digest}" not in digests:
        raise SourceError(
            "its archive does not have the digest that the index gives. "
            "Check what the repository serves, and any proxy on the way."
        )
