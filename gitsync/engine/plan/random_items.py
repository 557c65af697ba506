"""Finds a chart's random fields in the live object, though Git may have moved them within a list."""

from gitsync.engine.desired import Desired
from gitsync.engine.plan.item_pairs import pair_items
from gitsync.model.fields import ABSENT, FieldPath, get_field
from gitsync.model.objects import Json


def live_places(desired: Desired, live: Json) -> dict[FieldPath, FieldPath]:
    """The path in `live` of each random field that it has."""
    moves: dict[FieldPath, dict[int, int]] = {}
    places = {}
    probe = desired.probes[0] if desired.probes else {}
    for path in desired.unstable:
        place: FieldPath = ()
        for depth, step in enumerate(path):
            if isinstance(step, int):
                if (parent := path[:depth]) not in moves:
                    ones, others = (get_field(body, parent) for body in (desired.body, probe))
                    lives = get_field(live, place)
                    moves[parent] = pair_items(ones, others, lives) if isinstance(lives, list) else {}
                if step not in moves[parent]:
                    break
                step = moves[parent][step]
            place += (step,)
        else:
            if get_field(live, place) is not ABSENT:
                places[path] = place
    return places
