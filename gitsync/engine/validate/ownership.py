"""Whether an object that already exists is this app's to write."""

from gitsync.cluster import managed_fields
from gitsync.cluster.live import LiveObject
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.ownership import Ownership
from gitsync.engine.plan.candidates import Candidate
from gitsync.engine.prepare import trust
from gitsync.engine.prune.claims import origin_of, other_tool
from gitsync.model import marks
from gitsync.model.errors import ManifestError
from gitsync.model.objects import Json, dig
from gitsync.state.inventory import Origin

_ADOPT = "Stop that from managing it, then sync with --adopt or set adopt: true"


class Contested(ManifestError):
    def __init__(self, ctx: Context, desired: Desired, other_app: str) -> None:
        cause = f"is declared by both app {ctx.app.name} and app {other_app}, which has it"
        fix = f"Remove it from one of the two. If {other_app} has dropped it, sync that app first"
        super().__init__([desired.problem(cause, fix)])


async def verify_ownership(
    ctx: Context, ownership: Ownership, candidate: Candidate, live: LiveObject, body: Json
) -> None:
    """Raises ManifestError, naming the owner."""
    desired, entry = candidate.desired, candidate.entry
    had_it = entry is not None and entry.uid == live.uid and not entry.prune
    if trust.is_state(desired.id, body, ctx.state_namespace):
        raise ManifestError([desired.problem("is part of a gitsync's own state", "Rename it")])
    if ctx.adopt or (ctx.is_marked(live) and live.applied_by_us):
        return
    if _is_marked_by_a_sync(body) and live.state_namespace == ctx.state_namespace:
        if not await ownership.lets_go(ctx, live.app, desired.id, had_it):
            raise Contested(ctx, desired, live.app)
        return
    if _is_marked_by_a_sync(body):
        owner = f"app {live.app} of the gitsync whose state is in namespace {live.state_namespace}"
        # Two installations that both adopt would otherwise take it back and forth.
        if had_it or not ctx.app.adopt:
            raise ManifestError([desired.problem(f"belongs to {owner}", _ADOPT)])
    elif not had_it and not ctx.app.adopt and (tool := other_tool(body)):
        raise ManifestError([desired.problem(f"belongs to {tool}", _ADOPT)])


async def origin_for(
    ctx: Context, ownership: Ownership, candidate: Candidate, live: LiveObject, body: Json
) -> Origin:
    """How the object counts once this app has written it."""
    entry = candidate.entry
    if ctx.adopts:
        return Origin.MADE
    if entry and (ctx.is_marked(live) or entry.uid == live.uid):
        return Origin.UNKNOWN if entry.origin is Origin.STRAY else entry.origin
    if live.applied_by_us and live.state_namespace == ctx.state_namespace:
        return await ownership.origin_under(live.app, candidate.desired.id)
    return origin_of(body)


def _is_marked_by_a_sync(body: Json) -> bool:
    """False for marks that a controller has copied or a person has edited."""
    ours = dig(managed_fields.our_fields(body), "f:metadata", "f:labels") or {}
    return f"f:{marks.APP}" in ours and f"f:{marks.STATE_NAMESPACE}" in ours
