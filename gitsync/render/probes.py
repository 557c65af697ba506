"""Finds the fields that a chart generates, by renders in which its random functions have stand-ins."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace

from gitsync.model.fields import differing_paths, format_path
from gitsync.model.objects import Json, Manifest, ObjectId
from gitsync.render.checks import is_never_applied
from gitsync.render.hook_names import steady_names
from gitsync.render.result import Part
from gitsync.render.stand_ins import FEW_OUTCOMES, SEEDS, Seed

MAX_FIELDS_NAMED = 5


async def with_probes(
    part: Part, render: Callable[[Seed], Awaitable[Part]], functions: Collection[str], owner: str
) -> None:
    """Notes the generated fields on each of the part's objects. `owner` tells an app's builds apart."""
    first = await render(SEEDS[0])
    if _applied(part) == _applied(first) and FEW_OUTCOMES.isdisjoint(functions):
        return
    second = await render(SEEDS[1])
    steady_names(part, first, second, owner)
    firsts, seconds = _applied(first), _applied(second)
    for index, (key, manifest) in enumerate(zip(part.ids, part.manifests, strict=True)):
        if not key.name or is_never_applied(manifest):
            continue
        if key in firsts:
            part.manifests[index] = probed(manifest, firsts[key], seconds.get(key, firsts[key]))
        else:
            part.notices += (
                f"{manifest.origin}: this {key.kind} gets a new name on every render, "
                "so each render replaces it. Give it a fixed name.",
            )


def probed(manifest: Manifest, first: Json, second: Json) -> Manifest:
    paths = tuple(dict.fromkeys((*differing_paths(manifest.body, first), *differing_paths(first, second))))
    return replace(manifest, unstable=paths, probes=(first, second) if paths else None)


def _applied(part: Part) -> dict[ObjectId, Json]:
    """A hook that is never applied may share its name with one that is."""
    pairs = zip(part.ids, part.manifests, strict=True)
    return {key: each.body for key, each in pairs if not is_never_applied(each)}


def unstable_notice(manifest: Manifest) -> str:
    named = ", ".join(map(format_path, manifest.unstable[:MAX_FIELDS_NAMED]))
    if (more := len(manifest.unstable) - MAX_FIELDS_NAMED) > 0:
        named += f" and {more} more"
    return (
        f"{manifest.origin}: {ObjectId.of(manifest.body)}: the chart gives {named} a new value on every "
        "render, so the live value is kept until something that it is made from changes."
    )
