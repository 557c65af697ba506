"""The step for an object whose apply policy forbids writing it."""

from dataclasses import replace

from gitsync.cluster import managed_fields
from gitsync.cluster.live import LiveObject
from gitsync.engine.annotations import ARGO_OPTIONS, OPT_OUTS
from gitsync.engine.context import Context
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.engine.policies import POLICY_KEYS, Policy, wish_for
from gitsync.engine.validate.compare import differences, stated_differences
from gitsync.engine.validate.step import Step
from gitsync.engine.validate.update import update_step
from gitsync.model import marks
from gitsync.model.objects import Json

# They say whose an object is and whether it may be deleted, so they follow Git also on a create-only object.
_MARKS = (marks.APP, marks.STATE_NAMESPACE, ARGO_OPTIONS, *OPT_OUTS, *POLICY_KEYS)


def withheld_step(ctx: Context, candidate: Candidate, live: LiveObject, current: Json) -> Step | None:
    """None if it may be written."""
    desired, by_git = candidate.desired, candidate.cause is not Cause.CLUSTER
    wish = wish_for(desired.body, current)
    if wish.policy in (Policy.OVERRIDE, Policy.MERGE) or (wish.policy is Policy.NO_REPAIR and by_git):
        return None
    if wish.in_git and by_git and live.applied_by_us and (changed := _changed_marks(desired.body, current)):
        before = {
            part: {key: current["metadata"].get(part, {}).get(key) for key in keys}
            for part, keys in changed.items()
        }
        found = list(differences(before, changed, ("metadata",)))
        return replace(update_step(candidate, live, current, found), withheld=True, marks=changed)
    step = Step(desired, candidate.cause, candidate.entry, live, needs_write=False, withheld=True)
    if not ctx.is_marked(live):
        ctx.notice(f"{desired.id} exists already, so it is neither written, judged nor pruned")
    # A commit that only a mark in the cluster keeps out is still waiting.
    if by_git and not wish.in_git and (found := stated_differences(current, desired.body)):
        change = update_step(candidate, live, current, found).change
        return replace(
            step, change=change and replace(change, note=f"It is not written while it has {wish.mark}")
        )
    return step


def _changed_marks(body: Json, current: Json) -> Json:
    theirs, changed = managed_fields.marks_of_others(current), {}
    for part in ("labels", "annotations"):
        wanted, found = (each["metadata"].get(part) or {} for each in (body, current))
        keys = [
            key
            for key in _MARKS
            if wanted.get(key) != found.get(key) and (key in wanted or key not in theirs)
        ]
        if keys:
            changed[part] = {key: wanted.get(key) for key in keys}
    return changed
