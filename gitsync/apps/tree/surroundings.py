"""What the trees need of the process that they are in: a daemon, a command, or one with no cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from gitsync.apps.tree.clusters import KnownCluster
from gitsync.config.app import App
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json
from gitsync.render.cluster import Lookup
from gitsync.render.result import Render
from gitsync.source.tree import Snapshot
from gitsync.state.record import Record

# With an app's name, the topic that is announced once more is known of it. With none, of all.
TREE = "tree"

Read = Callable[[App, Lookup], Awaitable[Json | None]]


@dataclass(frozen=True)
class Surroundings:
    render: Callable[[App, Snapshot | str], Awaitable[Render]]
    clusters: Callable[[], Sequence[KnownCluster]]
    read: Read | None = None  # with that app's rights
    records: Callable[[], Mapping[str, Record]] = dict
    announce: Callable[[Hashable], None] = lambda _: None
    is_trusted: bool = True  # False in a preview of a ref that nobody has vouched for
    is_offline: bool = False  # no source but a root's is fetched


class Unread(Exception):
    """No failure: the answer is on its way."""

    def __init__(self, task: "asyncio.Task[None]") -> None:
        self.task = task


class ClusterReads:
    """The Secrets and projects that declarations name. A translation does not wait, so they are kept here."""

    def __init__(self, read: Read, changed: Callable[[], None]) -> None:
        self._read, self._changed = read, changed
        self._answers: dict[Hashable, Json | GitsyncError | None] = {}
        self._asked: dict[Hashable, tuple[App, Lookup]] = {}  # since the last refresh
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    @property
    def is_busy(self) -> bool:
        return not self._tasks.keys() <= self._answers.keys()

    def get(self, app: App, lookup: Lookup) -> Json | GitsyncError | None:
        """The identical answer while it is the same. Raises Unread."""
        limits = () if app.limits.are_none else app.limits
        self._asked[key := (app.cluster, app.limits_above, limits, lookup)] = app, lookup
        if key not in self._answers:
            raise Unread(self._start(key, app, lookup))
        return self._answers[key]

    def refresh(self, *, only_lacking: bool) -> None:
        if only_lacking:
            asked = {
                key: each for key, each in self._asked.items() if not isinstance(self._answers.get(key), dict)
            }
        else:
            asked, self._asked = self._asked, {}
            self._answers = {key: each for key, each in self._answers.items() if key in asked}
        for key, (app, lookup) in asked.items():
            self._start(key, app, lookup)

    async def close(self) -> None:
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: Hashable, app: App, lookup: Lookup) -> "asyncio.Task[None]":
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._load(key, app, lookup))
        return self._tasks[key]

    async def _load(self, key: Hashable, app: App, lookup: Lookup) -> None:
        answer: Json | GitsyncError | None
        try:
            answer = await self._read(app, lookup)
        except GitsyncError as error:
            # Not being able to ask again is no reason to lose what is known.
            answer = known if isinstance(known := self._answers.get(key), dict) else error
        finally:
            del self._tasks[key]
        if key not in self._answers or str(answer) != str(self._answers[key]):
            self._answers[key] = answer
            self._changed()
