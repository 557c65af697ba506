"""What is known of one cluster, shared by all the apps that sync to it."""

import asyncio
from collections import OrderedDict

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Discovery, Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.cluster.schemas import Schemas
from gitsync.cluster.shared_mirrors import SharedMirrors
from gitsync.health.blame import trouble_of
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, dig, labels
from gitsync.sync import kinds
from gitsync.sync.concurrently import for_each
from gitsync.sync.view.bells import Bells
from gitsync.sync.view.health_facts import HealthFacts
from gitsync.sync.view.outsiders import reference_to

MAX_VANISHED = 1000


class ClusterView:
    def __init__(self, api: Api, state_namespace: str, bells: Bells, *, wide: bool, watching: bool) -> None:
        self.api, self._bells = api, bells
        self.discovery = Discovery(api)
        self.schemas = Schemas(api)
        self.facts = HealthFacts(api, self.schemas)
        selector = {"labelSelector": f"{marks.STATE_NAMESPACE}={state_namespace}"}
        self._selector, self._search_lock = selector, asyncio.Lock()
        self._marked_apps: dict[str, set[str]] = {}  # by the namespace searched, or "" for all
        self._unlisted: list[Resource] = []
        running = {"fieldSelector": "status.phase!=Succeeded"}
        self.ours = SharedMirrors(api, selector, LiveObject, self._ours_changed, wide=wide, watching=watching)
        self.autoscalers = SharedMirrors(
            api, {}, scale_target, self._scope_changed, wide=wide, watching=watching
        )
        self.troubled_pods = SharedMirrors(
            api, running, trouble_of, self._scope_changed, wide=wide, watching=watching
        )
        self.references = SharedMirrors(
            api, {}, reference_to, self._object_changed, wide=False, watching=watching
        )
        self._all = (self.ours, self.autoscalers, self.troubled_pods, self.references)
        # A Job with a short TTL is last seen in the event that tells of its deletion.
        self.vanished: OrderedDict[ObjectId, LiveObject] = OrderedDict()
        # Which app is about to create each object, so that two that declare it never both write it.
        self.creating: dict[ObjectId, str] = {}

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
        for mirrors in self._all:
            mirrors.follow()

    async def close_unused(self, seconds: float) -> None:
        await asyncio.gather(*(mirrors.close_unused(seconds) for mirrors in self._all))

    async def close(self) -> None:
        await asyncio.gather(*(mirrors.close() for mirrors in self._all))

    def _ours_changed(
        self, key: ObjectId, old: LiveObject | None, new: LiveObject | None, body: Json | None
    ) -> None:
        if new is None and body and key.type in kinds.RUN_ONCE:
            body["metadata"].pop("deletionTimestamp", None)
            self.vanished[key] = LiveObject(body)
            if len(self.vanished) > MAX_VANISHED:
                self.vanished.popitem(last=False)
        for app in {each.app for each in (old, new) if each}:
            self._bells.ring(app)

    def _scope_changed(self, key: ObjectId, *_: object) -> None:
        self._bells.announce((key.kind, key.namespace))

    def _object_changed(self, key: ObjectId, *_: object) -> None:
        self._bells.announce(key)


def scale_target(autoscaler: Json) -> ObjectId:
    target = dig(autoscaler, "spec", "scaleTargetRef")
    target = target if isinstance(target, dict) else {}
    group = str(target.get("apiVersion") or "apps/v1").rpartition("/")[0]
    namespace = autoscaler["metadata"].get("namespace", "")
    return ObjectId(group, str(target.get("kind") or "Deployment"), namespace, str(target.get("name")))
