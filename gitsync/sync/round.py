"""One look at an app: what every step of a sync works on."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from gitsync.cluster.discovery import Resource
from gitsync.cluster.live import LiveObject
from gitsync.config.app import App
from gitsync.model.changes import Action, Change
from gitsync.model.errors import GitsyncError
from gitsync.model.events import Alert, Notice, ObjectWritten
from gitsync.model.objects import ObjectId
from gitsync.model.redact import mask
from gitsync.state.inventory import Entry
from gitsync.state.key import DigestKey
from gitsync.sync.desired import Desired
from gitsync.sync.engine import Destination, Engine
from gitsync.sync.record.ledger import Ledger
from gitsync.sync.rollout import Rollout
from gitsync.sync.setup import SyncOptions
from gitsync.sync.view.live import LiveView

# A repair that cannot be written is tried again later, so that it holds up nothing else.
REPAIR_SECONDS = 3


class Superseded(GitsyncError):
    def __init__(self, message: str = "a newer sync of this app took over. See `gitsync status`") -> None:
        super().__init__(message)


class Round:
    def __init__(
        self, engine: Engine, app: App, destination: Destination, ledger: Ledger, options: SyncOptions
    ) -> None:
        self.engine, self.app, self.ledger, self.options = engine, app, ledger, options
        self.cluster, self.api, self.target = destination.cluster, destination.api, destination.target
        self.bounds = destination.bounds
        self.live = LiveView(self.cluster, self.api, engine.store.namespace)
        self.bell = engine.bells.of(app.name)
        self.key: DigestKey | None = None
        self.rollout: Rollout | None = None
        self.interrupted: Callable[[], bool] = lambda: False
        self.rebuilt = False
        self.started, self.before = datetime.now(UTC), ledger.stored.status
        self._deadline = time.monotonic() + REPAIR_SECONDS

        # What the steps have found, for the record.
        self.notices: list[str] = []
        self.contested: list[ObjectId] = []
        self.creating: list[ObjectId] = []
        self.pending: list[Change] = []
        self.postponed = ""
        self.alerts: list[Alert] = []
        self.restarts_due: dict[ObjectId, ObjectId] = {}
        # Something is due that no watch will tell of.
        self.look_again_in: float | None = None

    async def open_live(self, objects: Iterable[Desired] = ()) -> None:
        scopes = {(each.resource, each.id.namespace) for each in objects}
        places = {(*key[:3], entry.version) for key, entry in self.ledger.inventory.items()}
        for group, kind, namespace, version in places:
            if resource := self.cluster.discovery.find(group, kind, version):
                scopes.add((resource, namespace if resource.namespaced else ""))
        await self.live.open(scopes)

    def resource_of(self, key: ObjectId, entry: Entry) -> Resource | None:
        return self.cluster.discovery.find(key.group, key.kind, entry.version)

    def is_marked(self, live: LiveObject) -> bool:
        return live.app == self.app.name and live.state_namespace == self.engine.store.namespace

    def owns(self, entry: Entry, live: LiveObject) -> bool:
        """Whether we may delete it. A mark alone is not enough: controllers copy labels."""
        return self.is_marked(live) and (live.uid == entry.uid if entry.uid else live.applied_by_us)

    def is_hand(self, manager: str) -> bool:
        return any(fnmatchcase(manager, pattern) for pattern in self.engine.settings.hand_managers)

    async def claim(self) -> None:
        """Saves the draft. No object is written before this."""
        self.api = self.api.guarded(await self.ledger.claim())

    @property
    def seconds_left(self) -> float:
        deadline = (
            self.rollout.deadline if self.rollout and self.rollout.applied_at is None else self._deadline
        )
        return max(deadline - time.monotonic(), 0)

    def step(self, name: str) -> AbstractContextManager[None]:
        return self.rollout.step(name) if self.rollout else nullcontext()

    def notice(self, message: str) -> None:
        if (message := mask(message)) not in self.notices:
            self.notices.append(message)
            self.engine.emit(Notice(self.app.name, message))

    def wrote(self, key: ObjectId, action: Action) -> None:
        if self.rollout:
            self.rollout.written[action] += 1
        self.engine.emit(ObjectWritten(self.app.name, key, action))

    def send_alerts(self) -> None:
        """Only once the record that explains them is saved."""
        for alert in self.alerts:
            self.engine.emit(alert)

    def close(self) -> None:
        for key in self.creating:
            self.cluster.creating.pop(key, None)

    def look_again(self, seconds: float) -> None:
        self.look_again_in = min(seconds, seconds if self.look_again_in is None else self.look_again_in)
