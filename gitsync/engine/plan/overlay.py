"""What to apply over an object that exists: Git's fields, and those of others that must stay."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import orjson

from gitsync.engine.desired import Desired
from gitsync.engine.plan.additions import Memory, with_additions
from gitsync.engine.plan.candidates import Cause
from gitsync.engine.plan.kept_fields import with_live_values
from gitsync.engine.plan.takeover import PREDECESSORS, Takeover, plan_takeover, reassigned
from gitsync.engine.policies import Policy, wish_for
from gitsync.model.fields import FieldPath
from gitsync.model.marks import FALLBACK_MANAGER
from gitsync.model.objects import Json, annotations
from gitsync.model.redact import LAST_APPLIED


@dataclass(frozen=True)
class Overlay:
    stated: Json  # Git's body, with the live values of kept fields
    body: Json  # and with controllers' additions
    kept: set[FieldPath]
    takeover: Takeover
    owners: list[Json]  # the managedFields after the takeover

    @property
    def holds_live_values(self) -> bool:
        """If so, it is good only for the version of the object that it was made from."""
        return bool(self.kept) or self.body != self.stated


def overlay(
    desired: Desired,
    live: Json,
    cause: Cause,
    memory: Memory,
    is_hand: Callable[[str], bool],
    undo_hands: bool,
) -> Overlay:
    merges = wish_for(desired.body, live).policy is Policy.MERGE

    def is_donor(name: str) -> bool:
        """Its fields go unless Git sets them."""
        taken_over = (cause is Cause.GIT and name in PREDECESSORS) or (undo_hands and is_hand(name))
        return name == FALLBACK_MANAGER or (taken_over and not merges)

    def is_controller(name: str) -> bool:
        return merges or not (is_hand(name) or name in PREDECESSORS)

    stated, kept = with_live_values(desired, live)
    previous = _last_applied_by_kubectl(live) if cause is Cause.GIT else stated
    body, dropped = with_additions(stated, live, memory, previous, is_controller)
    takeover = plan_takeover(body, live, is_donor, kept, dropped)
    owners = reassigned(live, takeover, is_donor, desired.resource.api_version)
    return Overlay(stated, body, kept, takeover, owners)


def _last_applied_by_kubectl(live: Json) -> Json:
    with suppress(orjson.JSONDecodeError):
        manifest: Json = orjson.loads(annotations(live).get(LAST_APPLIED, "{}"))
        return manifest
    return {}
