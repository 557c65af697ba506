"""Which kinds a cluster serves, and at which addresses."""

import asyncio
import time
from dataclasses import dataclass
from urllib.parse import quote

from gitsync.cluster.api import Api
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json, ObjectId

_AGGREGATED = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
    for version in ("v2", "v2beta1")
)


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str = "", name: str = "") -> str:
        path = f"/apis/{self.api_version}" if self.group else "/api/v1"
        if namespace and self.namespaced:
            path += f"/namespaces/{quote(namespace, safe='')}"
        return f"{path}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")

    def path_of(self, object_id: ObjectId) -> str:
        return self.path(object_id.namespace, object_id.name)


CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
SECRETS = Resource("", "v1", "Secret", "secrets", True)
PODS = Resource("", "v1", "Pod", "pods", True)
EVENTS = Resource("", "v1", "Event", "events", True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", True)
AUTOSCALERS = Resource("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", False)
STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "StorageClass", "storageclasses", False)


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._by_type: dict[tuple[str, str], dict[str, Resource]] = {}
        self._read_at = float("-inf")
        self._lock = asyncio.Lock()
        self._server_version: str | None = None
        # Each group/version whose backend did not answer. Its kinds are unknown, not gone.
        self.unavailable: frozenset[str] = frozenset()
        # Grows whenever the served kinds change.
        self.generation = 0

    async def refresh(self, max_age: float = 0) -> None:
        """Callers that arrive together share one read."""
        wanted = time.monotonic() - max_age
        async with self._lock:
            if self._read_at >= wanted:
                return
            started = time.monotonic()
            accept = f"{_AGGREGATED},application/json"
            lists = await asyncio.gather(*(self._api.get(path, accept=accept) for path in ("/api", "/apis")))
            if any(each.get("kind") != "APIGroupDiscoveryList" for each in lists):
                raise UsageError("this cluster is too old: gitsync needs Kubernetes 1.27 or later")
            self._learn([group for each in lists for group in each.get("items") or ()])
            self._read_at, self._server_version = started, None

    def _learn(self, groups: list[Json]) -> None:
        by_type: dict[tuple[str, str], dict[str, Resource]] = {}
        stale = set()
        for group in groups:
            name = group.get("metadata", {}).get("name", "")
            for version in group.get("versions") or ():
                if version.get("freshness") == "Stale":
                    stale.add(f"{name}/{version['version']}")
                    continue
                for item in version.get("resources") or ():
                    if (kind := (item.get("responseKind") or {}).get("kind")) and item.get("verbs"):
                        namespaced = item["scope"] == "Namespaced"
                        resource = Resource(name, version["version"], kind, item["resource"], namespaced)
                        by_type.setdefault((name, kind), {}).setdefault(resource.version, resource)
        if (by_type, frozenset(stale)) != (self._by_type, self.unavailable):
            self._by_type, self.unavailable = by_type, frozenset(stale)
            self.generation += 1

    @property
    def stale_groups(self) -> set[str]:
        return {each.partition("/")[0] for each in self.unavailable}

    def versions(self, group: str, kind: str) -> dict[str, Resource]:
        """The served versions of a kind, the preferred one first."""
        return self._by_type.get((group, kind), {})

    def find(self, group: str, kind: str, version: str = "") -> Resource | None:
        """The kind at that version where it is served, else at the preferred one."""
        versions = self.versions(group, kind)
        return versions.get(version) or next(iter(versions.values()), None)

    def resources(self) -> list[Resource]:
        return [resource for versions in self._by_type.values() for resource in versions.values()]

    def preferred(self) -> list[Resource]:
        return [next(iter(versions.values())) for versions in self._by_type.values()]

    async def server_version(self) -> str:
        if self._server_version is None:
            self._server_version = str((await self._api.get("/version"))["gitVersion"])
        return self._server_version
