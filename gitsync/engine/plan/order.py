"""The order of a sync: hook phases, then waves, then dependencies. Stages order each batch by kind."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from gitsync.engine import kinds
from gitsync.engine.desired import Desired
from gitsync.model.errors import Problem
from gitsync.model.hooks import Phase
from gitsync.model.objects import ObjectId


@dataclass(frozen=True)
class Batch:
    phase: Phase
    wave: int
    members: tuple[Desired, ...]


def _place(desired: Desired) -> tuple[Phase, int]:
    """Where it is first applied. Namespaces and CRDs come even before hooks, which may need them."""
    wave = desired.wave or 0
    if desired.hook:
        return min(desired.hook.on_install or desired.hook.on_upgrade), wave
    first = kinds.stage_of(desired.id.type) == kinds.FOUNDATION_STAGE
    return (Phase.FOUNDATION, 0) if first and wave <= 0 and not desired.depends_on else (Phase.MAIN, wave)


def may_come_after(one: Desired, other: Desired) -> bool:
    return _place(one) > _place(other) or (_place(one) == _place(other) and bool(one.depends_on))


def prerequisites(desired: Desired, objects: Mapping[ObjectId, Desired]) -> tuple[ObjectId, ...]:
    """Also what it restarts on, where that makes no cycle: going second saves it a rollout."""
    targets = (objects[key] for key in desired.restart_on if key in objects and key != desired.id)
    return desired.depends_on + tuple(
        each.id
        for each in targets
        if desired.id.type in kinds.ROLLING
        and not (each.hook or each.depends_on or set(each.restart_on) - {each.id})
        and _place(each) <= _place(desired)
    )


def _graph(objects: Mapping[ObjectId, Desired]) -> dict[ObjectId, list[ObjectId]]:
    return {
        key: [other for other in prerequisites(each, objects) if other in objects]
        for key, each in objects.items()
        if each.depends_on or each.restart_on
    }


def impossible_dependencies(objects: Mapping[ObjectId, Desired]) -> list[Problem]:
    graph = _graph(objects)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = list(reversed(error.args[1]))
        path = " -> ".join(map(str, cycle))
        return [objects[cycle[0]].problem(f"depends on itself: {path}", "Remove one of these dependencies")]
    pairs = ((objects[key], objects[other]) for key, needed in graph.items() for other in needed)
    return [
        _too_early(each, needed)
        for each, needed in pairs
        # A hook for upgrades alone finds the last version's objects in place.
        if _place(needed) > _place(each) and not (each.hook and not each.hook.on_install and not needed.hook)
    ]


def _too_early(desired: Desired, needed: Desired) -> Problem:
    if _place(desired)[0] == _place(needed)[0] or not (desired.hook or needed.hook):
        return desired.problem(
            f"depends on {needed.id}, which is in a later wave", "Change the wave or the dependency"
        )
    return desired.problem(
        f"depends on {needed.id}, which a sync applies only after it",
        "Make the hook a Sync hook and order the two by waves, or remove the dependency",
    )


def batches(objects: Mapping[ObjectId, Desired], hooks: Iterable[tuple[Desired, Phase]]) -> list[Batch]:
    """Every ordinary object, and the given hooks."""
    graph = _graph(objects)
    depths: dict[ObjectId, int] = {}
    for key in TopologicalSorter(graph).static_order():
        # What it needs from outside the app may be made from anything inside, such as a Certificate's Secret.
        last = len(objects) if any(other not in objects for other in objects[key].depends_on) else 0
        depths[key] = last + max((depths[other] + 1 for other in graph.get(key, ())), default=0)

    grouped: defaultdict[tuple[Phase, int, int, str], list[Desired]] = defaultdict(list)
    for key, each in objects.items():
        if not each.hook:
            grouped[*_place(each), depths.get(key, 0), ""].append(each)
    for each, phase in hooks:
        alone = each.hook and each.hook.one_at_a_time and each.id.type in kinds.RUN_ONCE
        grouped[phase, each.wave or 0, depths.get(each.id, 0), each.id.name if alone else ""].append(each)
    return [Batch(place[0], place[1], tuple(grouped[place])) for place in sorted(grouped)]
