"""An ApplicationSet's RollingSync: each batch waits until all before it are healthy at its commit."""

from collections.abc import Sequence

from gitsync.apps.declared.resource import Part
from gitsync.apps.sets.generators import Unusable, label_selector
from gitsync.config.stages import count_of, valid_count
from gitsync.model.fields import merged
from gitsync.model.marks import BATCH
from gitsync.model.objects import Json, dig, labels


def in_batches(strategy: Part, applications: Sequence[Json]) -> list[Json]:
    """As in Argo CD, one in no step, or under `maxUpdate: 0`, is synced only when asked."""
    batches: dict[int, int] = {}
    left, first = dict(enumerate(applications)), 0
    for step in strategy.each("rollingSync.steps"):
        selects = label_selector(step)
        taken = [index for index, each in left.items() if selects(labels(each))]
        limit = step.take("maxUpdate", "") or step.take("maxUpdate", len(taken))
        try:
            size = count_of(valid_count(limit), len(taken))
        except ValueError as error:
            raise Unusable(step.at("maxUpdate"), str(error)) from None
        batches |= {index: first + place // size for place, index in enumerate(taken) if size}
        first += len(taken)
        for index in taken:
            del left[index]
    return [_in_batch(each, batches.get(index)) for index, each in enumerate(applications)]


def _in_batch(application: Json, batch: int | None) -> Json:
    automated = dig(application, "spec", "syncPolicy", "automated")
    # Argo CD syncs such an app when it differs in any way, so drift is undone too.
    policy = (automated if isinstance(automated, dict) else {}) | {
        "enabled": batch is not None,
        "selfHeal": True,
    }
    marks = {} if batch is None else {"metadata": {"annotations": {BATCH: str(batch)}}}
    changed: Json = merged(application, marks | {"spec": {"syncPolicy": {"automated": policy}}})
    return changed
