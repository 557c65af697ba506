"""Whether an object that already exists is this app's to write."""

from gitsync.cluster import managed_fields
from gitsync.cluster.live import LiveObject
from gitsync.model import marks
from gitsync.model.errors import ManifestError
from gitsync.model.objects import Json, dig
from gitsync.sync.plan.candidates import Candidate
from gitsync.sync.prepare import trust
from gitsync.sync.prune.claims import other_tool
from gitsync.sync.prune.peers import Peers
from gitsync.sync.round import Round

_ADOPT = "Stop that from managing it, then sync with --adopt or set adopt: true"


async def verify_ownership(
    round: Round, peers: Peers, candidate: Candidate, live: LiveObject, body: Json
) -> None:
    """Raises ManifestError, naming the owner."""
    desired, entry = candidate.desired, candidate.entry
    had_it = entry is not None and entry.uid == live.uid and not entry.departure
    if trust.is_state(desired.id, body, round.engine.store.namespace):
        raise ManifestError([desired.problem("is part of a gitsync's own state", "Rename it")])
    if round.options.adopt or (round.is_marked(live) and live.applied_by_us):
        return
    if _is_marked_by_a_sync(body) and live.state_namespace == round.engine.store.namespace:
        if not await peers.lets_go(live.app, desired.id, had_it):
            raise conflict(round, candidate, live.app)
        return
    if _is_marked_by_a_sync(body):
        owner = f"app {live.app} of the gitsync whose state is in namespace {live.state_namespace}"
        # Two installations that both adopt would otherwise take it back and forth.
        if had_it or not round.app.adopt:
            raise ManifestError([desired.problem(f"belongs to {owner}", _ADOPT)])
    elif not had_it and not round.app.adopt and (tool := other_tool(body)):
        raise ManifestError([desired.problem(f"belongs to {tool}", _ADOPT)])


def conflict(round: Round, candidate: Candidate, other_app: str) -> ManifestError:
    round.contested.append(candidate.desired.id)
    cause = f"is declared by both app {round.app.name} and app {other_app}, which has it"
    fix = f"Remove it from one of the two. If {other_app} has dropped it, sync that app first"
    return ManifestError([candidate.desired.problem(cause, fix)])


def _is_marked_by_a_sync(body: Json) -> bool:
    """False for marks that a controller has copied or a person has edited."""
    ours = dig(managed_fields.our_fields(body), "f:metadata", "f:labels") or {}
    return f"f:{marks.APP}" in ours and f"f:{marks.STATE_NAMESPACE}" in ours
