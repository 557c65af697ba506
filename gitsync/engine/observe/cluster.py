"""What is known of one cluster, shared by all the apps that sync to it."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Discovery, Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.cluster.schemas import Schemas
from gitsync.cluster.shared_informers import SharedInformers
from gitsync.engine import kinds
from gitsync.engine.concurrently import for_each
from gitsync.engine.observe.health_facts import HealthFacts
from gitsync.engine.observe.outsiders import reference_to
from gitsync.health.blame import trouble_of
from gitsync.model import marks
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, ObjectId, dig, labels
from gitsync.render.renderer import Capabilities

MAX_VANISHED = 1000


class Subscriptions:
    """Has an app reconciled when something changes that it has looked at."""

    def __init__(self) -> None:
        self.wake: Callable[[str], None] = lambda _: None
        self._apps: defaultdict[Hashable, set[str]] = defaultdict(set)

    def add(self, app: str, topic: Hashable) -> None:
        """For the topic's next announcement only."""
        self._apps[topic].add(app)

    def announce(self, topic: Hashable) -> None:
        for app in self._apps.pop(topic, ()):
            self.wake(app)


class ClusterView:
    def __init__(
        self, api: Api, state_namespace: str, subscriptions: Subscriptions, *, wide: bool, watching: bool
    ) -> None:
        self.api, self.subscriptions = api, subscriptions
        self.discovery = Discovery(api)
        self.schemas = Schemas(api)
        self.facts = HealthFacts(api, self.schemas)
        selector = {"labelSelector": f"{marks.STATE_NAMESPACE}={state_namespace}"}
        self._selector, self._search_lock = selector, asyncio.Lock()
        self._marked_apps: dict[str, set[str]] = {}  # by the namespace searched, or "" for all
        self._unlisted: list[Resource] = []
        running = {"fieldSelector": "status.phase!=Succeeded"}
        self.ours = SharedInformers(
            api,
            selector,
            LiveObject,
            self._ours_changed,
            wide=wide,
            watching=watching,
            replayed=kinds.RUN_ONCE,
        )
        self.autoscalers = SharedInformers(
            api, {}, scale_target, self._scope_changed, wide=wide, watching=watching
        )
        self.troubled_pods = SharedInformers(
            api, running, trouble_of, self._scope_changed, wide=wide, watching=watching
        )
        self.references = SharedInformers(
            api, {}, reference_to, self._object_changed, wide=False, watching=watching
        )
        self._all = (self.ours, self.autoscalers, self.troubled_pods, self.references)
        self._capabilities: tuple[int, Capabilities] | None = None
        # By app, the objects with its marks in all the kinds that are watched.
        self.marked: defaultdict[str, dict[ObjectId, LiveObject]] = defaultdict(dict)
        # A Job with a short TTL is last seen in the event that tells of its deletion.
        self.vanished: OrderedDict[ObjectId, LiveObject] = OrderedDict()
        # Which app is about to create each object, so that two that declare it never both write it.
        self.creating: dict[ObjectId, str] = {}
        self._reserved: defaultdict[str, list[ObjectId]] = defaultdict(list)
        # By app: the version of each answer to a lookup, with the versions of the objects that gave it.
        self.answers: defaultdict[str, dict[Hashable, tuple[object, str | None]]] = defaultdict(dict)
        # By app: the values that its charts generated, as they were last seen.
        self.generated: defaultdict[str, dict[Hashable, Any]] = defaultdict(dict)
        self.silence: GitsyncError | None = None  # while it does not answer its probe

    def reserve(self, app: str, key: ObjectId) -> str:
        """Returns the app that may create it."""
        if key not in self.creating:
            self.creating[key] = app
            self._reserved[app].append(key)
        return self.creating[key]

    def forget(self, app: str) -> None:
        self.answers.pop(app, None)
        self.generated.pop(app, None)

    def release_names(self, app: str) -> None:
        for key in self._reserved.pop(app, ()):
            del self.creating[key]

    async def capabilities(self) -> Capabilities:
        """For charts: the cluster's true version and APIs."""
        discovery = self.discovery
        await discovery.refresh(max_age=60)
        version, known = await discovery.server_version(), self._capabilities
        if known is None or known[0] != discovery.generation or known[1].version != version:
            apis = {
                api
                for each in discovery.resources()
                for api in (each.api_version, f"{each.api_version}/{each.kind}")
            }
            capabilities = Capabilities(version, discovery.unavailable | apis, discovery.unavailable)
            known = self._capabilities = discovery.generation, capabilities
        return known[1]

    async def has_marks_of(self, app: str, namespace: str) -> bool:
        """For an app with no record. Every kind is searched once, for all such apps."""
        async with self._search_lock:
            if "" not in self._marked_apps:
                self._marked_apps[""], self._unlisted = await self._search(self.discovery.preferred(), "")
            if namespace not in self._marked_apps:
                resources = [each for each in self._unlisted if each.namespaced]
                self._marked_apps[namespace], _ = await self._search(resources, namespace)
        return app in self._marked_apps[""] or app in self._marked_apps[namespace]

    async def _search(self, resources: list[Resource], namespace: str) -> tuple[set[str], list[Resource]]:
        apps: set[str] = set()
        forbidden = []

        async def search(resource: Resource) -> None:
            try:
                items = await self.api.metadata(resource.path(namespace), self._selector, attempts=3)
                apps.update(labels(each).get(marks.APP, "") for each in items)
            except ApiError as error:
                if error.code == 403:
                    forbidden.append(resource)

        await for_each(resources, search)
        return apps, forbidden

    def follow(self) -> None:
        for informers in self._all:
            informers.follow()

    async def close_unused(self, seconds: float) -> None:
        await asyncio.gather(*(informers.close_unused(seconds) for informers in self._all))

    async def close(self) -> None:
        await asyncio.gather(*(informers.close() for informers in self._all))

    def _ours_changed(
        self, key: ObjectId, old: LiveObject | None, new: LiveObject | None, body: Json | None
    ) -> None:
        if new is None and body and key.type in kinds.RUN_ONCE:
            body["metadata"].pop("deletionTimestamp", None)
            self.vanished[key] = LiveObject(body)
            if len(self.vanished) > MAX_VANISHED:
                self.vanished.popitem(last=False)
        if old:
            self.marked[old.app].pop(key, None)
        if new:
            self.marked[new.app][key] = new
        for app in {each.app for each in (old, new) if each}:
            self.subscriptions.wake(app)

    def _scope_changed(self, key: ObjectId, *_: object) -> None:
        self.subscriptions.announce((key.kind, key.namespace))

    def _object_changed(self, key: ObjectId, *_: object) -> None:
        self.subscriptions.announce(key)
        self.subscriptions.announce(key._replace(namespace="", name=""))


def scale_target(autoscaler: Json) -> ObjectId:
    target = dig(autoscaler, "spec", "scaleTargetRef")
    target = target if isinstance(target, dict) else {}
    group = str(target.get("apiVersion") or "apps/v1").rpartition("/")[0]
    namespace = autoscaler["metadata"].get("namespace", "")
    return ObjectId(group, str(target.get("kind") or "Deployment"), namespace, str(target.get("name")))
