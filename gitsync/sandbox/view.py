"""What the node's rules see of the cluster."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from gitsync.model.objects import Json


class Key(NamedTuple):
    resource: str
    namespace: str
    name: str

    @classmethod
    def of(cls, resource: str, body: Json) -> "Key":
        return cls(resource, body["metadata"].get("namespace", ""), body["metadata"]["name"])


class View:
    """Notes what a rule consulted, so that the rule runs again when any of that changes."""

    def __init__(self, objects: Mapping[Key, Json]) -> None:
        self._objects = objects
        self._now = datetime.now(UTC)
        self.timestamp = self._now.strftime("%Y-%m-%dT%H:%M:%SZ")
        self.consulted: set[Key] = set()
        self.look_again_in: float | None = None

    def get(self, resource: str, namespace: str, name: str) -> Json | None:
        key = Key(resource, namespace, name)
        self.consulted.add(key)
        return self._objects.get(key)

    def has_passed(self, seconds: float, since: str) -> bool:
        left = seconds - (self._now - datetime.fromisoformat(since)).total_seconds()
        if left > 0:
            self.look_again_in = min(left, self.look_again_in or left)
        return left <= 0
