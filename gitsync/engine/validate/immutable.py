"""Changes that only a new object can make, and whether the old one may be deleted for it."""

from gitsync.cluster import writes
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import is_set, opt_out
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.plan.candidates import Candidate
from gitsync.engine.policies import may_recreate
from gitsync.engine.prune.dependents import find_collateral
from gitsync.engine.validate.compare import describe, differences, stated_differences
from gitsync.engine.validate.explain import field_of, says_immutable
from gitsync.engine.validate.step import Step, step_for
from gitsync.model import marks
from gitsync.model.changes import Action, FieldChange
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, EVERY, expand, get_field, with_field
from gitsync.model.objects import Json, dig

MAX_FIELDS_NAMED = 3
MAX_VALUE_SHOWN = 120

# The server blames all of `spec` for a StatefulSet or a claim, though these parts may change.
_MUTABLE = {
    kinds.STATEFUL_SET: ("spec.replicas", "spec.template", "spec.updateStrategy", "spec.minReadySeconds"),
    kinds.CLAIM: ("spec.resources",),
}
_NODE_PORTS = ("spec", "ports", EVERY, "nodePort")


def immutable_causes(error: ApiError) -> list[Json]:
    causes = error.causes if error.code == 422 else []
    return [each for each in causes if says_immutable(each)]


def unreported_causes(desired: Desired, body: Json, current: Json) -> list[Json]:
    """The server accepts a Service that is no longer headless, and leaves it headless."""
    was_headless = desired.id.type == kinds.SERVICE and dig(current, "spec", "clusterIP") == "None"
    wants_address = dig(body, "spec", "type") != "ExternalName" and not dig(body, "spec", "clusterIP")
    return [{"field": "spec.clusterIP"}] if was_headless and wants_address else []


def node_ports(body: Json) -> set[str]:
    return {str(get_field(body, path)) for path in expand(body, _NODE_PORTS)}


async def validate_replacement(ctx: Context, desired: Desired, body: Json) -> None:
    """Raises ApiError if the object could not be created once the old one is gone."""
    # Its own node ports are still taken, and that error would hide every other.
    for path in list(expand(body, _NODE_PORTS)) if desired.id.type == kinds.SERVICE else ():
        body = with_field(body, path, ABSENT)
    try:
        await writes.try_create(ctx.api, desired.resource, body)
    except ApiError as error:
        # The old one frees what the new one needs, except where size counts.
        if "exceeded quota" not in error.message or desired.id.type in (kinds.POD, kinds.CLAIM):
            raise


async def replacement(
    ctx: Context, candidate: Candidate, live: LiveObject, body: Json, causes: list[Json]
) -> Step:
    """Raises ManifestError unless replacing is allowed, and ApiError unless the new object is valid."""
    desired, current = candidate.desired, live.body()
    await validate_replacement(ctx, desired, body)
    found = stated_differences(current, body)
    for path in (field_of(_blamed(each), body) for each in causes):
        if path and not any(other[: len(path)] == path for other, _, _ in found):
            found += differences(get_field(current, path), get_field(body, path), path)
    fields = describe(found, current, sensitive=candidate.holds_secrets, all_drift=False)
    if obstacle := _obstacle(ctx, candidate, live, current):
        raise ManifestError([desired.problem(_what_changes(desired, fields, causes), obstacle)])
    if not is_set(desired.body, marks.RECREATE) and not keeps_pods(desired, current):
        collateral = await find_collateral(ctx.api, ctx.cluster.discovery, {desired.id: live})
        if loss := collateral.describe(desired.id):
            fix = f'To make it anew all the same, annotate it with {marks.RECREATE}: "true"'
            raise ManifestError([desired.problem(f"must be deleted to be made anew, which {loss}", fix)])
    note = "runs again" if desired.id.type == kinds.JOB else "an immutable field changes"
    restarts = desired.id.type in kinds.WORKLOADS and not keeps_pods(desired, current)
    return step_for(candidate, live, Action.RECREATE, fields, restarts_pods=restarts, note=note)


def keeps_pods(desired: Desired, current: Json) -> bool:
    """A new StatefulSet adopts the old one's pods if it selects them."""
    same_selector = dig(desired.body, "spec", "selector") == dig(current, "spec", "selector")
    return desired.id.type == kinds.STATEFUL_SET and same_selector


def _obstacle(ctx: Context, candidate: Candidate, live: LiveObject, current: Json) -> str | None:
    desired, kind = candidate.desired, candidate.desired.id.type
    annotate = f'annotate it with {marks.RECREATE}: "true"'
    if not is_set(desired.body, marks.RECREATE):
        if kind in kinds.PRECIOUS:
            return f"Undo the change or, to delete it with its data and make it anew, {annotate}"
        if not (ctx.app.recreate or may_recreate(desired.body)) and kind != kinds.JOB:
            return f"Undo the change or, to delete it and make it anew, {annotate} or set recreate: true"
        if mark := opt_out(current):
            return f"It is kept by {mark}. To delete it and make it anew all the same, {annotate}"
    if not (live.applied_by_us or ctx.adopts):
        return "gitsync did not make it, so replacing it needs --adopt or adopt: true"
    if kind == kinds.SERVICE:
        new_address = dig(desired.body, "spec", "clusterIP") not in (
            None,
            "None",
            dig(current, "spec", "clusterIP"),
        )
        if new_address or node_ports(desired.body) - node_ports(current):
            return "No dry run can tell whether its new address or node port is free, so delete it yourself"
    return None


def _what_changes(desired: Desired, fields: tuple[FieldChange, ...], causes: list[Json]) -> str:
    blamed = tuple(map(_blamed, causes))
    mutable = _MUTABLE.get(desired.id.type, ())
    named = [each for each in fields if each.path.startswith(blamed) and not each.path.startswith(mutable)]
    details = "; ".join(
        f"{each.path} is {_shown(each.old)} and Git has {_shown(each.new)}"
        for each in named[:MAX_FIELDS_NAMED]
    )
    places = ", ".join(dict.fromkeys(each or "a field" for each in blamed))
    return f"{places} cannot change once the object exists" + (f" ({details})" if details else "")


def _blamed(cause: Json) -> str:
    field = str(cause.get("field") or "").partition("[")[0]
    return "spec.clusterIP" if field == "spec.clusterIPs" else field


def _shown(value: str | None) -> str:
    return "unset" if value is None else value[:MAX_VALUE_SHOWN]
