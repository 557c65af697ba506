"""Departing objects that stand in a new one's way: by a port, a host, or as a dead webhook."""

from collections.abc import Mapping

from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.model.fields import EVERY, expand, get_field
from gitsync.model.objects import Json, ObjectId, dig
from gitsync.sync import kinds
from gitsync.sync.check.immutable import node_ports
from gitsync.sync.desired import Desired


def in_the_way(error: ApiError, desired: Desired, departing: Mapping[ObjectId, LiveObject]) -> list[ObjectId]:
    return [
        key
        for key, live in departing.items()
        if (key.type in kinds.WEBHOOKS or key.type == desired.id.type) and _blocks(key, live, error, desired)
    ]


def _blocks(key: ObjectId, live: LiveObject, error: ApiError, desired: Desired) -> bool:
    if error.webhook_down:
        names = _values(live.body(), "webhooks", "name") if key.type in kinds.WEBHOOKS else set()
        return any(f'"{name}"' in error.message for name in names)
    if key.type == kinds.SERVICE and "already allocated" in error.message:
        old, address = live.body(), dig(desired.body, "spec", "clusterIP")
        same_address = address not in (None, "None") and address == dig(old, "spec", "clusterIP")
        return same_address or bool(node_ports(old) & node_ports(desired.body))
    if key.type == kinds.INGRESS and error.denied_by_policy and "already" in error.message:
        shared = _values(live.body()["spec"], "rules", "host") & _values(
            desired.body["spec"], "rules", "host"
        )
        return any(host in error.message for host in shared)
    return False


def _values(parent: Json, items: str, field: str) -> set[str]:
    return {str(get_field(parent, path)) for path in expand(parent, (items, EVERY, field))}
