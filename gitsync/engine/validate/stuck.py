"""Drift that the API server will not let anyone undo. It is reported, and stops no commit."""

from dataclasses import replace

from gitsync.cluster import managed_fields
from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.engine.plan.takeover import PREDECESSORS
from gitsync.engine.validate.step import Step
from gitsync.model.changes import Change
from gitsync.model.errors import Problem
from gitsync.model.fields import format_path
from gitsync.model.objects import Json

_SIZE = ("spec", "resources", "requests", "storage")


def only_drifted(candidate: Candidate) -> bool:
    """The commit asks for nothing new of this object."""
    return candidate.cause is Cause.CLUSTER or (
        candidate.cause is Cause.CONTEXT and not candidate.desired.reload
    )


def left_as_drift(step: Step, problem: Problem) -> Step:
    assert step.change
    change = replace(step.change, drift=True, note=f"It cannot be put back: {problem.cause}")
    return replace(step, change=change, stuck=True)


def without_the_size(candidate: Candidate, live: Json, error: ApiError) -> Candidate | None:
    """For a commit that changes a claim which someone else has grown: the rest of that change."""
    desired = candidate.desired
    shrinks = desired.id.type == kinds.CLAIM and "can not be less than" in error.message
    if not shrinks or only_drifted(candidate) or _SIZE in desired.kept_paths:
        return None
    resizers = (
        entry
        for entry in managed_fields.entries(live)
        if not managed_fields.is_ours(entry) and entry.get("manager") not in PREDECESSORS
    )
    if tuple(f"f:{key}" for key in _SIZE) not in managed_fields.owned_paths(managed_fields.merged(resizers)):
        return None
    # The next plan lacks this context, and so finds the drift again.
    return replace(candidate, desired=desired.with_context("grown", kept_paths=(*desired.kept_paths, _SIZE)))


def size_drift(step: Step) -> Change:
    assert step.change
    fields = tuple(each for each in step.change.fields if each.path == format_path(_SIZE))
    return replace(step.change, fields=fields)
