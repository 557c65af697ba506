"""Fields that a plain apply would leave behind: added by hand, set by an earlier tool, or stale defaults.

Moving them into our own entry in managedFields makes the next apply remove them.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import filterfalse

from gitsync.cluster import managed_fields
from gitsync.cluster.managed_fields import OwnedPath, field_path
from gitsync.engine.annotations import ARGO_OPTIONS, OPT_OUTS
from gitsync.engine.policies import POLICY_KEYS
from gitsync.model.fields import ABSENT, FieldPath, get_field, is_within, position_of, with_field
from gitsync.model.objects import Json, dig
from gitsync.model.redact import is_secret

PREDECESSORS = frozenset(
    {
        "kustomize-controller",
        "helm-controller",
        "argocd-controller",
        "argocd-application-controller",
        "helm",
        "kapp",
        "kubectl",
        "kubectl-create",
        "kubectl-client-side-apply",
        "kubectl-last-applied",
        "before-first-apply",
    }
)

_NEVER_TAKEN = [
    ("f:metadata", "f:finalizers"),
    ("f:metadata", "f:ownerReferences"),
    ("f:metadata", "f:annotations", "f:deployment.kubernetes.io/revision"),
    ("f:spec", "f:template", "f:metadata", "f:annotations", "f:kubectl.kubernetes.io/restartedAt"),
    ("f:spec", "f:replicas"),
    ("f:spec", "f:volumeName"),
    ("f:spec", "f:storageClassName"),
    ("f:spec", "f:claimRef"),
    ("f:status",),
    *(
        ("f:metadata", place, f"f:{key}")
        for place in ("f:labels", "f:annotations")
        for key in (*OPT_OUTS, ARGO_OPTIONS, *POLICY_KEYS)
    ),
]


@dataclass(frozen=True)
class Takeover:
    moved: frozenset[OwnedPath]  # from the donors to us
    removed: frozenset[OwnedPath]  # those of them that Git does not set


def plan_takeover(
    body: Json,
    live: Json,
    is_donor: Callable[[str], bool],
    kept: set[FieldPath],
    dropped: Collection[OwnedPath] = (),
) -> Takeover:
    """`dropped` are fields that go whoever owns them."""
    ours = set(managed_fields.owned_paths(managed_fields.our_fields(live)))
    offered: set[OwnedPath] = set()
    staying: set[OwnedPath] = set()
    for entry in managed_fields.entries(live):
        if not managed_fields.is_our_apply(entry):
            (offered if _gives(entry, is_donor) else staying).update(managed_fields.paths_of(entry))
    never = [*_NEVER_TAKEN, ("f:data",)] if is_secret(live) else _NEVER_TAKEN
    unstated = {path for path in offered if get_field(body, field_path(path)) is ABSENT}
    # A list item that goes takes along what others have set in it.
    leaving = {path for path in unstated - staying if path[-1].startswith("k:")}
    staying = {path for path in staying if leaving.isdisjoint(path[:length] for length in range(len(path)))}

    def stays(path: OwnedPath) -> bool:
        position = position_of(live, field_path(path))
        exempt = any(is_within(path, parent) for parent in never)
        return position is None or exempt or any(is_within(position, parent) for parent in kept)

    staying.update(filter(stays, unstated - ours))
    untouchable = {path[:length] for path in staying for length in range(1, len(path) + 1)}
    removed = (unstated - untouchable) | {*_stale_defaults(body, live, ours), *filterfalse(stays, dropped)}
    return Takeover(frozenset((offered - unstated) | removed), frozenset(removed))


def _gives(entry: Json, is_donor: Callable[[str], bool]) -> bool:
    return entry.get("subresource") in (None, "scale") and is_donor(entry.get("manager", ""))


def _stale_defaults(body: Json, live: Json, ours: set[OwnedPath]) -> Iterator[OwnedPath]:
    """Nobody owns what the server filled in, so it outlives the field that it came from."""
    for name in ("strategy", "updateStrategy"):
        wanted, current = dig(body, "spec", name), dig(live, "spec", name, "rollingUpdate")
        if dig(wanted, "type") in ("Recreate", "OnDelete") and current and not dig(wanted, "rollingUpdate"):
            parent = ("f:spec", f"f:{name}", "f:rollingUpdate")
            yield from (parent, *((*parent, f"f:{key}") for key in current))
    for keys in (("spec", "template", "spec"), ("spec", "jobTemplate", "spec", "template", "spec")):
        parent_path = tuple(f"f:{key}" for key in keys)
        stated = dig(body, *keys, "serviceAccountName") or dig(body, *keys, "serviceAccount")
        # The server mirrors each of these two fields into the other.
        twins = {(*parent_path, "f:serviceAccountName"), (*parent_path, "f:serviceAccount")}
        if not stated and dig(live, *keys, "serviceAccount") and twins & ours:
            yield from twins


def without(body: Json, paths: frozenset[OwnedPath]) -> Json:
    for path in sorted(paths, key=len):
        body = with_field(body, field_path(path), ABSENT)
    return body


def reassigned(
    live: Json, takeover: Takeover, is_donor: Callable[[str], bool], api_version: str
) -> list[Json]:
    """The object's managedFields after the takeover."""
    ours, result = managed_fields.our_entry(api_version, {}), []
    for entry in managed_fields.entries(live):
        given = takeover.moved if _gives(entry, is_donor) else takeover.removed
        if managed_fields.is_our_apply(entry):
            ours = entry
        elif rest := managed_fields.paths_of(entry) - given:
            result.append(entry | {"fieldsV1": managed_fields.as_fields(rest)})
    return [
        ours | {"fieldsV1": managed_fields.as_fields(managed_fields.paths_of(ours) | takeover.moved)},
        *result,
    ]
