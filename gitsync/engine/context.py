"""What the steps of one reconcile see the world through. They store nothing in it."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.live import LiveObject
from gitsync.config.app import App
from gitsync.engine.desired import Desired
from gitsync.engine.observe.cluster import ClusterView
from gitsync.engine.observe.live import LiveView
from gitsync.engine.observe.outsiders import Reference
from gitsync.engine.prepare.trust import Bounds
from gitsync.model.errors import ClusterUnreachable, GitsyncError, StateError
from gitsync.model.objects import ObjectId
from gitsync.model.redact import mask_for_any_app
from gitsync.state.inventory import Entry, Inventory
from gitsync.state.key import DigestKey
from gitsync.state.record import Target

# By the kind and name of each object that a chart has looked up: whether it is still as the chart found it.
LookedUp = Mapping[tuple[str, str], Callable[[], Awaitable[bool]]]

_log = logging.getLogger(__name__)


class Interrupted(GitsyncError):
    """A new order, setting or input of the render has come, so this reconcile makes way for the next."""


@dataclass(frozen=True)
class Context:
    app: App
    target: Target
    bounds: Bounds
    is_remote: bool
    unusable: GitsyncError | None  # why its cluster, which is another, cannot be used
    cluster: ClusterView
    api: Api  # with the app's rights
    live: LiveView
    state_namespace: str
    hand_managers: tuple[str, ...]
    key: DigestKey | None
    adopt: bool  # asked for this once, as opposed to the app's setting
    is_daemon: bool
    is_trusted: bool  # False in a preview of a ref that nobody has vouched for
    notice: Callable[[str], None]
    is_outdated: Callable[[], bool] | None
    namespaces_to_come: frozenset[str]  # in a preview, from other apps
    looked_up: LookedUp = field(default_factory=dict)

    async def observe(self, inventory: Inventory, objects: Iterable[Desired] = ()) -> None:
        """Opens the informers of these objects."""
        scopes = {(each.resource, each.id.namespace) for each in objects}
        for group, kind, namespace, version in {(*key[:3], each.version) for key, each in inventory.items()}:
            if resource := self.cluster.discovery.find(group, kind, version):
                scopes.add((resource, namespace if resource.namespaced else ""))
        await self.live.open(scopes)

    async def look_at(self, key: ObjectId) -> Reference | None:
        """An object that may not be the app's own; None if there is none. Raises ApiError."""
        if (resource := self.cluster.discovery.find(key.group, key.kind)) is None:
            return None
        self.subscribe(key)
        return (await self.cluster.references.open_as_app(resource, key.namespace, self.api)).get(key)

    def subscribe(self, topic: Hashable) -> None:
        self.cluster.subscriptions.add(self.app.name, topic)

    def resource_of(self, key: ObjectId, entry: Entry) -> Resource | None:
        return self.cluster.discovery.find(key.group, key.kind, entry.version)

    def live_of(self, key: ObjectId, entry: Entry) -> LiveObject | None:
        resource = self.resource_of(key, entry)
        return self.live.get(resource, key) if resource else None

    def is_marked(self, live: LiveObject) -> bool:
        return live.app == self.app.name and live.state_namespace == self.state_namespace

    def owns(self, entry: Entry, live: LiveObject) -> bool:
        """Whether we may delete it. A mark alone is not enough: controllers copy labels."""
        return self.is_marked(live) and (live.uid == entry.uid if entry.uid else live.applied_by_us)

    def is_hand(self, manager: str) -> bool:
        return any(fnmatchcase(manager, pattern) for pattern in self.hand_managers)

    @property
    def adopts(self) -> bool:
        return self.adopt or self.app.adopt

    def stop_if_outdated(self) -> None:
        if self.is_outdated and self.is_outdated():
            raise Interrupted

    def can_record(self, error: GitsyncError) -> bool:
        return can_record(error, self.is_remote)


def can_record(error: GitsyncError, is_remote: bool) -> bool:
    """False where the state itself is out of reach."""
    return not (isinstance(error, StateError) or (isinstance(error, ClusterUnreachable) and not is_remote))


def internal_error(error: Exception) -> GitsyncError:
    """An app that meets a fault of ours has failed, and says so."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    _log.error("an internal error", exc_info=error)
    what = mask_for_any_app(f"{type(error).__name__}: {error}")[:300]
    return GitsyncError(f"gitsync met an internal error ({what}). Please report it")
