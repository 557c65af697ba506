"""The dry run of an object that exists."""

from collections.abc import Callable
from dataclasses import replace

from gitsync.cluster import managed_fields, writes
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.model import marks
from gitsync.model.changes import Action
from gitsync.model.fields import FieldPath, is_within, position_of
from gitsync.model.objects import Json
from gitsync.sync import kinds
from gitsync.sync.check import immutable
from gitsync.sync.check.compare import Difference, describe, differences, stated_differences
from gitsync.sync.check.send import send
from gitsync.sync.check.step import Step, step_for
from gitsync.sync.plan.candidates import Candidate, Cause
from gitsync.sync.plan.kept_fields import with_live_values
from gitsync.sync.plan.takeover import PREDECESSORS, Takeover, plan_takeover, without
from gitsync.sync.round import Round

_OUR_MARKS = {("metadata", "labels", marks.APP), ("metadata", "labels", marks.STATE_NAMESPACE)}


class Outdated(Exception):
    """The object changed after we read it."""


def donors(round: Round, cause: Cause) -> Callable[[str], bool]:
    """The field managers whose fields go unless Git sets them."""
    hands = round.app.drift != "ignore"
    return lambda name: (hands and round.is_hand(name)) or (cause is Cause.GIT and name in PREDECESSORS)


async def check_update(
    round: Round, candidate: Candidate, live: LiveObject, current: Json, last: bool
) -> Step:
    """Raises ApiError, ManifestError or, unless it is the `last` try, Outdated."""
    desired = candidate.desired
    body, kept = with_live_values(desired, current)
    if causes := immutable.unreported_causes(desired, body, current):
        return await immutable.replacement(round, candidate, live, body, causes)
    takeover = plan_takeover(body, current, donors(round, candidate.cause), kept)
    try:
        reply = await send(round.api, desired.resource, body, dry_run=True)
    except ApiError as error:
        causes = immutable.immutable_causes(error)
        if causes and (len(causes) == len(error.causes) or takeover.removed):
            return await immutable.replacement(round, candidate, live, body, causes)
        if error.code != 422 or not takeover.removed:
            raise
        # What is about to go clashes with what Git sets. Git is at fault only if it is invalid alone.
        await immutable.validate_replacement(round, desired, body)
        found = stated_differences(current, body) + _hand_made(round, current, takeover)
        return replace(update_step(candidate, live, current, found), strips=True)
    result = reply.body
    if result["metadata"].get("resourceVersion") != live.version and not last:
        raise Outdated
    stripped = await _stripped(round, candidate, result, takeover) if takeover.removed else None
    if found := list(differences(current, stripped or result)):
        return replace(update_step(candidate, live, current, found), strips=stripped is not None)
    needs_write = stripped is not None or _ownership_moves(current, result, kept)
    return Step(desired, candidate.cause, candidate.entry, live, None, needs_write, stripped is not None)


def update_step(candidate: Candidate, live: LiveObject, current: Json, found: list[Difference]) -> Step:
    desired, is_new = candidate.desired, candidate.entry is None
    shown = [each for each in found if not (is_new and each[0] in _OUR_MARKS)]
    fields = describe(
        shown, current, sensitive=candidate.holds_secrets, all_drift=candidate.cause is Cause.CLUSTER
    )
    if is_new:
        fields = tuple(replace(each, drift=False) for each in fields)
    restarts = desired.id.type in kinds.ROLLING and any(
        is_within(each[0], ("spec", "template")) for each in found
    )
    note = "" if not is_new else f"taken over from app {live.app}" if live.app else "taken over"
    return step_for(candidate, live, Action.UPDATE, fields, restarts_pods=restarts, note=note)


async def _stripped(round: Round, candidate: Candidate, result: Json, takeover: Takeover) -> Json | None:
    """The object without those fields, defaults filled in again. None if the server will not have that."""
    wanted = without(result, takeover.removed)
    parts = {f"/{key}": wanted.get(key) for key in result if key not in ("metadata", "status")}
    parts |= {f"/metadata/{key}": wanted["metadata"].get(key) for key in ("labels", "annotations")}
    operations = [{"op": "add", "path": path, "value": value} for path, value in parts.items()]
    desired = candidate.desired
    try:
        return await writes.json_patch(round.api, desired.resource, desired.id, operations, dry_run=True)
    except ApiError as error:
        if error.transient:
            raise
        return None


def _hand_made(round: Round, current: Json, takeover: Takeover) -> list[Difference]:
    """Without a dry run, a field that would get its default back cannot be told from one that goes."""
    by_hand = {
        path
        for entry in managed_fields.entries(current)
        if round.is_hand(entry.get("manager", "")) and entry["manager"] not in PREDECESSORS
        for path in managed_fields.paths_of(entry)
    }
    return list(differences(current, without(current, takeover.removed & by_hand)))


def _ownership_moves(current: Json, result: Json, kept: set[FieldPath]) -> bool:
    """A field that we do not own is outside our fingerprint, so its next change would go unseen."""
    before, after = (
        set(managed_fields.owned_paths(managed_fields.our_fields(each))) for each in (current, result)
    )
    positions = (position_of(current, managed_fields.field_path(path)) for path in before ^ after)
    return any(each is not None and not any(is_within(each, parent) for parent in kept) for each in positions)
