"""Departing objects that stand in a new one's way: by a port, a host, or as a dead webhook."""

import re
from collections.abc import Mapping

from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.desired import Desired
from gitsync.engine.validate.immutable import node_ports
from gitsync.model.fields import EVERY, expand, get_field
from gitsync.model.objects import Json, ObjectId, dig

_TAKEN = re.compile("already|duplicate|conflict|unique", re.IGNORECASE)


def in_the_way(error: ApiError, desired: Desired, departing: Mapping[ObjectId, LiveObject]) -> list[ObjectId]:
    if error.webhook_down:
        return dead_webhooks(error, departing)
    return [
        key
        for key, live in departing.items()
        if key.type == desired.id.type and _blocks(key, live, error, desired)
    ]


def dead_webhooks(error: ApiError, departing: Mapping[ObjectId, LiveObject]) -> list[ObjectId]:
    return [
        key
        for key, live in (departing.items() if error.webhook_down else ())
        if key.type in kinds.WEBHOOKS
        and any(f'"{name}"' in error.message for name in _values(live.body(), "webhooks", "name"))
    ]


def _blocks(key: ObjectId, live: LiveObject, error: ApiError, desired: Desired) -> bool:
    """The refusal must name what the two share: a third object may hold another of its ports."""
    if key.type == kinds.SERVICE and "already allocated" in error.message:
        return any(each in error.message for each in _addresses(live.body()) & _addresses(desired.body))
    if key.type == kinds.INGRESS and error.denied_by_policy and _TAKEN.search(error.message):
        return any(each in error.message for each in _hosts(live.body()) & _hosts(desired.body))
    return False


def _addresses(service: Json) -> set[str]:
    stated = (dig(service, "spec", name) for name in ("clusterIP", "healthCheckNodePort"))
    return node_ports(service) | {str(each) for each in stated if each and each != "None"}


def _hosts(ingress: Json) -> set[str]:
    return _values(ingress.get("spec") or {}, "rules", "host")


def _values(parent: Json, items: str, field: str) -> set[str]:
    return {str(get_field(parent, path)) for path in expand(parent, (items, EVERY, field))}
