"""What the steps of one render share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.model.errors import ManifestError, Problem
from gitsync.render.checkout import Checkout
from gitsync.render.cluster import ClusterReader
from gitsync.render.damage import Damage
from gitsync.render.reads import CAPABILITIES, Capabilities, Kind, Read, Recorder, Subject
from gitsync.source.charts import Charts

CapabilitySource = Callable[[], Awaitable[Capabilities]]
T = TypeVar("T")


class Downloads(Enum):
    ALL = auto()
    NO_CHARTS = auto()
    NONE = auto()


@dataclass
class Job:
    app: App
    checkout: Checkout
    source: CapabilitySource | None
    # Held while a folder for local work exists, so that a thousand waiting apps do not each have one.
    turns: asyncio.Semaphore
    cluster: ClusterReader | None = None
    notices: list[str] = field(default_factory=list)
    decrypted: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)  # read from the cluster's Secrets
    # The files that a program is given, as they were before any decryption.
    readable: list[dict[str, bytes]] = field(default_factory=list)
    # Files that a program is given and may not use. They are an error once they show in its output.
    damaged: list[Damage] = field(default_factory=list)
    # Where a chart's dependency lies in the repository, by the chart's folder and what Helm calls it.
    subcharts: dict[tuple[str, str], str] = field(default_factory=dict)
    charts: Charts = field(default_factory=Charts)
    downloads: Downloads = Downloads.ALL

    @property
    def reads(self) -> Recorder:
        return self.checkout.reads

    async def ask_cluster(self) -> Capabilities | None:
        capabilities = self.reads.capabilities or (await self.source() if self.source else None)
        self.reads.note(CAPABILITIES, Read.of(capabilities))
        return capabilities

    async def namespace(self) -> str | None:
        namespace = await self.cluster.namespace() if self.cluster else self.app.namespace
        self.reads.note(Subject(Kind.NAMESPACE), Read.of(namespace))
        return namespace

    @property
    def app_name(self) -> str:
        """The same for all targets of a fleet."""
        return fleet_of(self.app.name)

    def branch(self) -> "Job":
        """For a piece of the render that keeps its own account of what it read."""
        checkout = Checkout(self.checkout.tree)
        job = Job(
            self.app,
            checkout,
            self.source,
            self.turns,
            self.cluster,
            charts=self.charts,
            downloads=self.downloads,
        )
        job.secrets.update(self.app.secrets)
        return job


async def together(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Runs every step to its end, and reports the problems of all of them."""
    results: list[T] = []
    problems: list[Problem] = []
    for result in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(result, ManifestError):
            problems += result.problems
        elif isinstance(result, BaseException):
            raise result
        else:
            results.append(result)
    if problems:
        raise ManifestError(list(dict.fromkeys(problems)))
    return results
