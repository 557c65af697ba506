"""What a chart is told of the cluster's APIs. One that does not answer is still there."""

import asyncio
import re

from gitsync.render.archive import ChartFiles, every_file
from gitsync.render.checkout import refusal
from gitsync.render.job import Job
from gitsync.render.reads import UNAVAILABLE, Capabilities, Kind, Subject

_COMPUTED = re.compile(rb'APIVersions\.Has\b(?!\s+")')


async def capabilities_for(job: Job, files: ChartFiles, where: str) -> Capabilities | None:
    """Refuses a chart that asks for a kind of such an API, as nobody knows its kinds meanwhile."""
    cluster = await job.ask_cluster()
    if cluster and cluster.unavailable and (api := await asyncio.to_thread(_asked, cluster, files, where)):
        job.reads.note(Subject(Kind.API, api), UNAVAILABLE)
        cause = f"the chart asks which kinds the API {api} serves, and that API does not answer"
        raise refusal(where, cause, "Repair or delete its APIService.")
    return cluster


def _asked(cluster: Capabilities, files: ChartFiles, where: str) -> str | None:
    texts = [data for path, data in every_file(files, where) if not path.endswith((".md", "NOTES.txt"))]
    # A chart that installs an APIService names its group, and may be the repair.
    computes = any(map(_COMPUTED.search, texts)) and not any(b"kind: APIService" in data for data in texts)
    for api in sorted(cluster.unavailable):
        spellings = [api.partition("/")[0]] if computes else [f'"{api}/', f" {api}/"]
        if any(spelling.encode() in data for spelling in spellings for data in texts):
            return api
    return None
