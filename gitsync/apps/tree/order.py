"""Which children wait for which: `dependsOn`, the sync waves of Applications, and a RollingSync."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from gitsync.apps.declared.draft import Name
from gitsync.apps.tree.children import Child, Need
from gitsync.model.marks import BATCH
from gitsync.model.objects import Json, annotations

_WAVE = "argocd.argoproj.io/sync-wave"


def link(children: Mapping[str, Child], apps: Collection[str]) -> Iterator[tuple[Child, Need]]:
    """Sets each child's `needs`. Yields those that name nothing."""
    by_resource: defaultdict[tuple[str, Name], list[str]] = defaultdict(list)
    waves: defaultdict[str, defaultdict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    batches: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name, child in children.items():
        if child.declaration:
            if (batch := _number(child.declaration.body, BATCH)) is not None:
                batches[child.lineage.parent, child.lineage.made_by].append((batch, name))
            by_resource[child.lineage.root, child.declared_by].append(name)
            # One that waits for a person would hold up the later waves for ever.
            if child.lineage.kind == "Application" and child.lineage.is_automatic:
                waves[child.lineage.parent][_wave_of(child)].append(name)
    for child in children.values():
        needs = []
        for need in child.translated.needs:
            named = [need.name.name] if not need.name.kind and need.name.name in apps else []
            if not (found := by_resource.get((child.lineage.root, need.name), [])[:1] or named):
                yield child, need
            needs += found
        if child.lineage.kind == "Application" and child.declaration:
            siblings, own = waves[child.lineage.parent], _wave_of(child)
            needs += siblings.get(max((each for each in siblings if each < own), default=own - 1), ())
        if child.declaration and (batch := _number(child.declaration.body, BATCH)):
            needs += (
                name for each, name in batches[child.lineage.parent, child.lineage.made_by] if each < batch
            )
        child.needs = needs


def _wave_of(child: Child) -> int:
    """That of an Application which a set makes is the set's."""
    assert child.declaration
    return _number(child.declaration.manifest.body, _WAVE) or 0


def _number(body: Json, annotation: str) -> int | None:
    text = str(annotations(body).get(annotation, "")).strip()
    return int(text) if text.removeprefix("-").isdecimal() else None


def cycles(
    children: Mapping[str, Child], dependencies: Callable[[str], Sequence[str]]
) -> Iterator[list[str]]:
    """Each starts with a child whose `needs` are part of it."""
    graph = {
        name: {each.lineage.parent, *(dependencies(name) if each.needs else ())}
        for name, each in children.items()
    }
    while any(each.needs for each in children.values()):
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][:0:-1]
        start = next(
            n for n, name in enumerate(cycle) if cycle[(n + 1) % len(cycle)] != children[name].lineage.parent
        )
        yield [*cycle[start:], *cycle[: start + 1]]
        graph[cycle[start]] = set()
    return None
