"""The order of a sync: hook phases, then waves, then dependencies. Stages order each batch by kind."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from gitsync.model.errors import Problem
from gitsync.model.objects import ObjectId
from gitsync.sync import kinds
from gitsync.sync.annotations import Phase
from gitsync.sync.desired import Desired


@dataclass(frozen=True)
class Batch:
    phase: Phase
    wave: int
    members: tuple[Desired, ...]


def _place(desired: Desired) -> tuple[Phase, int]:
    """Of an ordinary object. Namespaces and CRDs come even before hooks, which may need them."""
    first = kinds.stage_of(desired.id.type) == kinds.FOUNDATION_STAGE
    if first and (desired.wave or 0) <= 0 and not desired.depends_on:
        return Phase.FOUNDATION, 0
    return Phase.MAIN, desired.wave or 0


def _graph(objects: Mapping[ObjectId, Desired]) -> dict[ObjectId, list[ObjectId]]:
    return {
        key: [other for other in each.depends_on if other in objects]
        for key, each in objects.items()
        if each.depends_on
    }


def impossible_dependencies(objects: Mapping[ObjectId, Desired]) -> list[Problem]:
    graph = _graph(objects)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = list(reversed(error.args[1]))
        path = " -> ".join(map(str, cycle))
        return [objects[cycle[0]].problem(f"depends on itself: {path}", "Remove one of these dependencies")]
    return [
        objects[key].problem(
            f"depends on {other}, which is in a later wave", "Change the wave or the dependency"
        )
        for key, needed in graph.items()
        for other in needed
        if not objects[key].hook and not objects[other].hook and _place(objects[other]) > _place(objects[key])
    ]


def batches(objects: Mapping[ObjectId, Desired], hooks: Iterable[tuple[Desired, Phase]]) -> list[Batch]:
    """Every ordinary object, and the given hooks."""
    graph = _graph(objects)
    depths: dict[ObjectId, int] = {}
    for key in TopologicalSorter(graph).static_order():
        depths[key] = max((depths[other] + 1 for other in graph.get(key, ())), default=0)

    grouped: defaultdict[tuple[Phase, int, int, str], list[Desired]] = defaultdict(list)
    for key, each in objects.items():
        if not each.hook:
            grouped[*_place(each), depths.get(key, 0), ""].append(each)
    for each, phase in hooks:
        alone = each.hook and each.hook.one_at_a_time and each.id.type in kinds.RUN_ONCE
        grouped[phase, each.wave or 0, depths.get(each.id, 0), each.id.name if alone else ""].append(each)
    return [Batch(place[0], place[1], tuple(grouped[place])) for place in sorted(grouped)]
