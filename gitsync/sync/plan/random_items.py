"""Finds a chart's random fields in the live object, though Git may have moved them within a list."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from gitsync.model.fields import ABSENT, FieldPath, get_field
from gitsync.model.objects import Json
from gitsync.sync.desired import Desired
from gitsync.sync.plan.random_text import could_render_as


def live_places(desired: Desired, live: Json) -> dict[FieldPath, FieldPath]:
    """The path in `live` of each random field that it has."""
    moves: dict[FieldPath, dict[int, int]] = {}
    places = {}
    for path in desired.unstable:
        place: FieldPath = ()
        for depth, step in enumerate(path):
            if isinstance(step, int):
                if (parent := path[:depth]) not in moves:
                    ones, others = (get_field(body, parent) for body in (desired.body, desired.redrawn))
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


def pair_items(ones: Sequence[Any], others: Sequence[Any], lives: Sequence[Any]) -> dict[int, int]:
    """For each index of a list that was rendered twice, that of the same item in the live list."""
    pairs, free = {-1: -1}, set(range(len(lives)))

    def take(index: int, among: Iterable[int]) -> None:
        for at in among:
            if index not in pairs and at in free and _fits(ones[index], others[index], lives[at]):
                pairs[index] = at
                free.remove(at)

    def take_nearest(index: int) -> None:
        expected = pairs.get(index - 1, index - 1) + 1
        take(index, [expected])
        if index not in pairs:
            take(index, sorted(free, key=lambda at: abs(at - expected)))

    drawn = [index for index, item in enumerate(ones) if item != others[index]]
    for index in sorted(set(range(len(ones))).difference(drawn)):
        take_nearest(index)
    # Before any search, or a new `--token X` would take the value that follows the live `--password`.
    for index in drawn:
        take(index, [pairs[index - 1] + 1] if index - 1 in pairs else [])
    for index in drawn:
        take_nearest(index)
    # What is left between the same neighbours was changed in place, by Git or by hand.
    for (start, live_start), (end, live_end) in pairwise(sorted([*pairs.items(), (len(ones), len(lives))])):
        in_place = end - start == live_end - live_start
        for index, at in zip(range(start + 1, end), range(live_start + 1, len(lives)), strict=False):
            if at in free and (in_place or _fits(ones[index], others[index], lives[at], any_length=True)):
                pairs[index] = at
                free.remove(at)
    del pairs[-1]
    return pairs


def _fits(one: Any, other: Any, live: Any, any_length: bool = False) -> bool:
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        # The live item may also have defaults.
        return isinstance(live, dict) and all(
            _fits(value, other[key], live.get(key), any_length) for key, value in one.items()
        )
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        same_size = isinstance(live, list) and len(live) == len(one)
        return same_size and all(_fits(*each, any_length) for each in zip(one, other, live, strict=True))
    if one == other:
        return bool(live == one)
    if isinstance(one, str) and isinstance(other, str) and isinstance(live, str):
        # Draws are of one length, or as near to it as two certificates.
        near = any_length or abs(len(live) - len(one)) <= len(one) // 10
        return near and could_render_as(one, other, live)
    return type(live) is type(one)
