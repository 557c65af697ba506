"""Tells the errors that this same commit may cure from those that stop it before any write."""

import re
from collections.abc import Iterable

from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.desired import Desired
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.engine.validate.immutable import node_ports


class Cures:
    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self.new_namespaces: set[str] = set()
        self._definitions: set[str] = set()
        self._prerequisites: set[str] = set()
        self._freed_ports: set[str] = set()
        for each in candidates:
            key = each.desired.id
            if key.type == kinds.CRD:
                self._definitions.add(key.name)
            elif kinds.FOUNDATION_STAGE < kinds.stage_of(key.type) < kinds.ORDINARY_STAGE:
                self._prerequisites.add(key.name)
            elif key.type == kinds.SERVICE and each.live and each.cause is Cause.GIT:
                self._freed_ports |= node_ports(each.live.body()) - node_ports(each.desired.body)

    def may_cure(self, error: ApiError, desired: Desired) -> bool:
        resource = desired.resource
        if error.webhook_down or f"{resource.plural}.{resource.group}" in self._definitions:
            return True
        if "already allocated" in error.message:
            return bool(self._freed_ports & node_ports(desired.body))
        if error.denied_by_policy or error.code not in (403, 404):
            return False
        # Such as: serviceaccount "web" not found; exceeded quota: compute; no PriorityClass with name high.
        missing = re.findall(r'"([^"]+)" not found|quota: ([^\s,:]+)|with name (\S+)', error.message)
        names = {name for groups in missing for name in groups}
        return not names.isdisjoint(self._prerequisites)
