"""The dry run of an object that exists."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from gitsync.cluster import managed_fields, writes
from gitsync.cluster.api import Api
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.digests import storable
from gitsync.engine.plan.additions import Memory, remember
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.engine.plan.overlay import Overlay, overlay
from gitsync.engine.plan.takeover import Takeover, without
from gitsync.engine.validate import fallback, immutable
from gitsync.engine.validate.compare import Difference, describe, differences
from gitsync.engine.validate.send import send
from gitsync.engine.validate.step import Step, step_for
from gitsync.engine.validate.typed_text import protect_additions
from gitsync.model import marks
from gitsync.model.changes import Action
from gitsync.model.fields import FieldPath, get_field, is_within, position_of
from gitsync.model.objects import Json, dig

_OUR_MARKS = {("metadata", "labels", marks.APP), ("metadata", "labels", marks.STATE_NAMESPACE)}


class _Way(Enum):
    APPLY = auto()
    STRIP = auto()  # take over the fields that must go, then apply
    WHOLE = auto()


class Outdated(Exception):
    """The object changed after we read it."""


def sealer(ctx: Context, desired: Desired) -> Callable[[str], str]:
    return lambda text: storable(text, desired.sensitive, ctx.key)


def overlay_for(ctx: Context, what: Candidate | Step, current: Json) -> Overlay:
    desired, entry = what.desired, what.entry
    readable = entry and entry.uid == current["metadata"]["uid"] and (ctx.key or not desired.sensitive)
    memory = Memory.read(entry.members if entry and readable else "", sealer(ctx, desired))
    over = overlay(desired, current, what.cause, memory, ctx.is_hand, ctx.app.drift != "ignore")
    if over.body != over.stated:
        protect_additions(over.stated, over.body)
    return over


def members_of(ctx: Context, desired: Desired, over: Overlay | None, stored: Json) -> str:
    """What the inventory keeps so that a controller's additions can be told from Git's items."""
    if desired.hook or desired.id.type == kinds.JOB or (desired.sensitive and not ctx.key):
        return ""
    stated, sent = (over.stated, over.body) if over else (desired.kept_body, desired.kept_body)
    return remember(stated, sent, stored, sealer(ctx, desired))


async def check_update(
    ctx: Context, candidate: Candidate, live: LiveObject, current: Json, last: bool
) -> Step:
    """Raises ApiError, ManifestError or, unless it is the `last` try, Outdated."""
    desired, over = candidate.desired, overlay_for(ctx, candidate, current)
    if causes := immutable.unreported_causes(desired, over.body, current):
        return await immutable.replacement(ctx, candidate, live, over.stated, causes)
    try:
        result, way = await _dry_run(ctx.api, desired, over, current)
    except ApiError as error:
        causes = immutable.immutable_causes(error)
        if causes and len(causes) == len(error.causes):
            return await immutable.replacement(ctx, candidate, live, over.stated, causes)
        raise
    if result["metadata"].get("resourceVersion") != live.version and not last:
        raise Outdated
    if found := list(differences(current, result)):
        step = update_step(candidate, live, current, found)
    else:
        needs_write = way is _Way.STRIP or _ownership_moves(current, result, over.kept, way is _Way.WHOLE)
        step = Step(desired, candidate.cause, candidate.entry, live, None, needs_write)
        step = replace(step, members=members_of(ctx, desired, over, current))
    return replace(step, strips=way is _Way.STRIP, whole=way is _Way.WHOLE)


async def _dry_run(api: Api, desired: Desired, over: Overlay, current: Json) -> tuple[Json, _Way]:
    """The result, and the simplest way to write it."""
    resource = desired.resource
    whole_object = partial(fallback.whole_object, api, resource, over.body, current, over.owners, over.kept)
    try:
        result, way = (await send(api, resource, over.body, dry_run=True)).body, _Way.APPLY
    except ApiError as error:
        if not fallback.may_help(error, over.body):
            raise
        return (await whole_object())[1], _Way.WHOLE
    if over.takeover.removed:
        if stripped := await _stripped(api, desired, result, over.takeover):
            result, way = stripped, _Way.STRIP
        elif any(each.get("manager") == marks.FALLBACK_MANAGER for each in managed_fields.entries(current)):
            return (await whole_object())[1], _Way.WHOLE  # Another tool's leftovers may stay, but not ours.
    if lost := fallback.lost_by_emptying(over.body, current, result):
        _, whole = await whole_object()
        if any(get_field(whole, path) != get_field(result, path) for path in lost):
            return whole, _Way.WHOLE
    return result, way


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


async def _stripped(api: Api, desired: Desired, result: Json, takeover: Takeover) -> Json | None:
    """The object without those fields, defaults filled in again. None if the server will not have that."""
    wanted = without(result, takeover.removed)
    parts = {f"/{key}": wanted.get(key) for key in result if key not in ("metadata", "status")}
    parts |= {f"/metadata/{key}": wanted["metadata"].get(key) for key in ("labels", "annotations")}
    operations = [{"op": "add", "path": path, "value": value} for path, value in parts.items()]
    try:
        return await writes.json_patch(api, desired.resource, desired.id, operations, dry_run=True)
    except ApiError as error:
        if error.transient:
            raise
        return None


def _ownership_moves(current: Json, result: Json, kept: set[FieldPath], whole: bool) -> bool:
    """A field that we do not own is outside our fingerprint, so its next change would go unseen."""
    before, after = (
        set(managed_fields.owned_paths(managed_fields.our_fields(each))) for each in (current, result)
    )
    moved = after - before if whole else before ^ after
    # Owning a map that Git states empty says nothing about the keys that others have put in it.
    owned = managed_fields.merged(managed_fields.entries(result))
    moved = {path for path in moved if path[-1].startswith("k:") or not dig(owned, *path)}
    positions = (position_of(current, managed_fields.field_path(path)) for path in moved)
    return any(each is not None and not any(is_within(each, parent) for parent in kept) for each in positions)
