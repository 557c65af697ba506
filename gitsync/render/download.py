"""Pinned charts from HTTP and OCI repositories, downloaded once and kept in the cache."""

import asyncio
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from gitsync.model.errors import ManifestError, SourceError
from gitsync.model.versions import is_exact
from gitsync.render.archive import unpack_chart
from gitsync.render.checkout import MAX_FILE_BYTES, refusal
from gitsync.render.job import Downloads, Job
from gitsync.render.reads import Kind, Subject
from gitsync.render.result import NotRead
from gitsync.source import blobs
from gitsync.source.signers import Signers
from gitsync.source.single_flight import SingleFlight
from gitsync.tools.locations import cache_dir

_pulling: WeakValueDictionary[Path, SingleFlight[bytes]] = WeakValueDictionary()


class Pinned(NamedTuple):
    repository: str
    name: str
    version: str


async def download(job: Job, chart: Pinned, where: str) -> bytes:
    """The chart's archive."""
    repository, name, version = chart._replace(repository=chart.repository.rstrip("/"))
    if not re.fullmatch(r"(?:https?|oci)://[^\s/]+\S*", repository):
        fix = "Write its https:// or oci:// address; names from `helm repo add` are not known here."
        raise refusal(where, f"{repository!r} is not a chart repository", fix)
    if "@" in repository.split("/")[2]:
        fix = "Give `helm.repo`, `helm.username` and `helm.password` on the app."
        raise refusal(where, "the chart repository's address holds credentials", fix)
    if not re.fullmatch(r"\w[\w./-]*", name) or not is_exact(version):
        fix = "Pin it, as in `version: 1.2.3`, so that a commit always gives the same objects."
        raise refusal(where, f"the chart {name} needs a plain name and an exact version", fix)

    if job.downloads is not Downloads.ALL:
        raise NotRead(f"the chart {name} {version} is not downloaded")

    helm = job.app.helm
    is_own = (repository, name, version) == ((helm.repo or "").rstrip("/"), helm.chart, helm.version)
    wanted = helm.digest if is_own and helm.digest else version

    async def obtain() -> bytes:
        if archive := await asyncio.to_thread(_recall, cached):
            return archive
        archive = await job.charts.pull(endpoint, name, wanted, MAX_FILE_BYTES, signers)
        await asyncio.to_thread(unpack_chart, archive, "")  # It may be a proxy's error page.
        await asyncio.to_thread(blobs.store, cached, archive)
        return archive

    with job.reads.reading(Subject(Kind.CHART, f"{repository}/{name}:{version}"), version=wanted):
        try:
            endpoint = job.charts.endpoint(job.app, repository, name)
            signers = Signers(helm.signed_by) if is_own and helm.signed_by else None
            # So a cached chart is found only by those whose signers it was checked against.
            checked = [signers.fingerprint] if signers else []
            key = hashlib.sha256(repr((endpoint.cache_name(), name, wanted, *checked)).encode()).hexdigest()
            cached = cache_dir() / "charts" / f"{key}.tgz"
            flights = _pulling.setdefault(cached, SingleFlight())
            return await flights.join(obtain)
        except (SourceError, ManifestError) as error:
            place = job.charts.mirrors.describe(repository)
            raise refusal(where, f"cannot pull {name} {version} from {place}: {error}", "") from None


def _recall(cached: Path) -> bytes | None:
    with suppress(ManifestError):
        if archive := blobs.recall(cached):
            unpack_chart(archive, "")
            return archive
    return None
