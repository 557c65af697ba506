"""The newest commit evaluated for a repository and ref. Apps that it left unchanged inherit it."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property

from gitsync.model.commit import Commit
from gitsync.model.objects import Json
from gitsync.state import layout
from gitsync.state.client import StateClient
from gitsync.state.record import Status, Stored


class Tip(Stored):
    source: str
    ref: str | None = None
    commit: Commit
    parents: dict[str, tuple[str, ...]] = {}
    # The apps that render the same here as at the revision they recorded, by that revision.
    unchanged: dict[str, tuple[str, ...]] = {}

    @cached_property
    def unchanged_since(self) -> Mapping[str, str]:
        return {app: revision for revision, apps in self.unchanged.items() for app in apps}


def decode_tip(body: Json) -> Tip | None:
    try:
        return Tip.model_validate_json(layout.data_of(body)["tip"])
    except (KeyError, ValueError):
        return None


def tip_name(source: str, ref: str | None, writer: str) -> str:
    """Each writer has a ConfigMap of its own, as each knows only its own apps."""
    return layout.name_of(layout.REPO, hashlib.sha256(repr((source, ref, writer)).encode()).hexdigest()[:16])


async def write_tip(client: StateClient, tip: Tip, writer: str) -> None:
    suffix = layout.sort_of(tip_name(tip.source, tip.ref, writer))[1]
    body = layout.config_map(
        layout.REPO, suffix, client.namespace, {"tip": tip.model_dump_json(by_alias=True)}
    )
    previous = await client.get(body["metadata"]["name"])
    if previous is None or layout.data_of(previous) != body["data"]:
        await client.apply(body, "gitsync")


def inherit(app: str, status: Status, tips: Iterable[Tip]) -> Status:
    """The status as it stands at the tip."""
    if status.commit is None or not status.daemon or status.left_behind:
        return status
    for tip in tips:
        same_ref = (tip.source, tip.ref) == (status.target.source, status.target.ref)
        if same_ref and tip.unchanged_since.get(app) == status.commit.revision:
            healthy = status.healthy_revision
            # Two commits that fail to render alike may still differ.
            is_running = healthy == status.commit.revision and status.render == status.applied_render
            inherited = tip.commit.revision if is_running else healthy
            return status.but(commit=tip.commit, healthy_revision=inherited)
    return status


def contains(revision: str | None, wanted: str, tips: Iterable[Tip]) -> bool:
    """Whether `wanted`, which may be abbreviated, is `revision` or one of its recorded ancestors."""
    parents = {commit: above for tip in tips for commit, above in tip.parents.items()}
    unvisited, seen = [revision] if revision else [], set()
    while unvisited:
        commit = unvisited.pop()
        if commit.startswith(wanted):
            return True
        if commit not in seen:
            seen.add(commit)
            unvisited += parents.get(commit, ())
    return False
