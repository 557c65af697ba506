"""Lines up the items of a list in Git with those of the live list."""

from collections.abc import Collection, Mapping
from typing import Any


def contains(live: Any, stated: Any) -> bool:
    """Whether `live` is `stated` with things added. The server leaves out empty values."""
    if isinstance(stated, dict) and isinstance(live, dict):
        return all(contains(live.get(key), value) for key, value in stated.items())
    if isinstance(stated, list) and isinstance(live, list):
        rest = iter(live)
        return all(any(contains(each, item) for each in rest) for item in stated)
    return bool(live == stated or not (live or stated))


def pair_up(stated: list[Any], live: list[Any]) -> dict[int, int]:
    """From positions in `live` to positions in `stated`. Equal items pair first."""
    pairs: dict[int, int] = {}
    for fits in (lambda one, other: one == other, contains):
        free = [index for index in range(len(live)) if index not in pairs]
        for index in sorted(set(range(len(stated))) - set(pairs.values())):
            if (found := next((each for each in free if fits(live[each], stated[index])), None)) is not None:
                pairs[found] = index
                free.remove(found)
    return pairs


def interleave(
    stated: list[Any], live: list[Any], pairs: Mapping[int, int], staying: Collection[int]
) -> list[Any]:
    """Git's items in Git's order. A live item that stays is first if it was, or before its old follower."""
    leading = next((index for index in range(len(live)) if index not in staying), 0)
    before: dict[int, list[Any]] = {0: live[:leading]}
    waiting: list[Any] = []
    for index in range(leading, len(live)):
        if index in staying:
            waiting.append(live[index])
        elif index in pairs:
            before.setdefault(pairs[index], []).extend(waiting)
            waiting = []
    if not stated:
        return before[0] + waiting
    return [each for index, item in enumerate(stated) for each in (*before.get(index, ()), item)] + waiting
