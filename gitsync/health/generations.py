"""Whether a status describes the spec as it is now."""

from collections.abc import Iterator

from gitsync.health.reading import Condition, conditions, entries, mapping, number, progressing, type_of
from gitsync.model.objects import Json
from gitsync.model.status import Verdict

_SEEN = ("observedGeneration", "lastObservedGeneration", "reconciledGeneration", "lastReconciledGeneration")


def lagging(body: Json) -> Verdict | None:
    """Progressing while the controller has not yet reported on the latest change."""
    generation = number(body, "metadata", "generation")
    if generation is None:
        return None
    seen = min((seen for seen in _observed(body) if seen is not None), default=generation)
    if seen >= generation:
        return None
    return progressing(
        f"Waiting for its controller to see the latest change (generation {generation}; it has seen {seen})"
    )


def _observed(body: Json) -> Iterator[int | None]:
    status = mapping(body, "status")
    yield from (number(status, key) for key in _SEEN)
    if type_of(body) == ("", "Pod"):
        return  # the scheduler's condition is never stamped again
    for holder in (status, *attachments(body)):
        yield _stamp(conditions(holder))


def _stamp(found: dict[str, Condition]) -> int | None:
    """Side conditions keep the generation of their last change, so the summary or the newest counts."""
    summary = found.get("Ready") or found.get("Available") or found.get("Programmed")
    if summary and summary.generation:
        return summary.generation
    return max((each.generation for each in found.values() if each.generation), default=None)


def attachments(body: Json) -> list[Json]:
    """The reports of the gateways, routers or workloads that this object is attached to."""
    status = mapping(body, "status")
    wanted = {_target(ref) for ref in entries(body, "spec", "parentRefs")}
    parents = entries(status, "parents")
    # A gateway's report stays behind after the route has left it.
    current = [parent for parent in parents if _target(mapping(parent, "parentRef")) in wanted]
    others = (item for key in ("ancestors", "listeners", "ingress") for item in entries(status, key))
    return [*(current or parents), *others]


def _target(ref: Json) -> tuple[str, str]:
    return str(ref.get("name")), str(ref.get("sectionName"))
