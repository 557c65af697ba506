"""What each generated field of an object is made from, as the inventory keeps it. Pure."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gitsync.engine.digests import digest
from gitsync.model.fields import FieldPath, format_path, get_field, is_within
from gitsync.model.objects import Json
from gitsync.state.key import DigestKey

_PLACE = 4  # characters of a field's digest that stand for its place
_POD_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_CHECKSUM = re.compile("[0-9a-f]{32}")


class Recipe(Enum):
    SAME = auto()
    CHANGED = auto()
    UNKNOWN = auto()


class Compared(NamedTuple):
    recipe: str
    state: Recipe
    was_at: FieldPath | None = None  # where it was applied, if no other field has its recipe


def sealed(plain: str, key: DigestKey | None) -> str:
    """Without the key it is slow and short instead, since a change must never go unseen."""
    if key:
        return key.seal(plain)
    return "slow:" + hashlib.scrypt(plain.encode(), salt=b"gitsync", n=2**13, r=8, p=1, dklen=4).hex()


def of_fields(probe: Json, paths: Sequence[FieldPath], release: int, key: DigestKey | None) -> str:
    """The key's id, then for each path a digest of its place, one of its recipe, and its indexes."""
    fields, key_id = [], ""
    for path in paths:
        recipe = get_field(probe, path)
        # A chart puts a draw or the time there to restart its pods at each upgrade.
        is_restarter = is_within(path, _POD_ANNOTATIONS) and not _CHECKSUM.search(str(recipe))
        key_id, _, text = sealed(digest([recipe, release if is_restarter else 0]), key).partition(":")
        place = digest(format_path(tuple(0 if isinstance(step, int) else step for step in path)))
        indexes = "".join(f".{step}" for step in path if isinstance(step, int))
        fields.append(place[:_PLACE] + text[:8] + indexes)
    return f"{key_id}:{' '.join(fields)}"


def compare(recorded: str, current: str, paths: Sequence[FieldPath]) -> Iterator[Compared]:
    """For each field of `current`. An item of a list may have moved within it."""
    (old_key, _, old), (key, _, new) = recorded.partition(":"), current.partition(":")
    known = defaultdict[str, list[list[str]]](list)
    for name, *indexes in (each.split(".") for each in (old.split() if old_key == key else ())):
        known[name].append(indexes)
    places, names = {name[:_PLACE] for name in known}, [each.partition(".")[0] for each in new.split()]
    uses = Counter(names)
    for name, path in zip(names, paths, strict=True):
        if name not in known:
            yield Compared(name, Recipe.CHANGED if name[:_PLACE] in places else Recipe.UNKNOWN)
        elif len(known[name]) == uses[name] == 1:
            earlier = iter(known[name][0])
            yield Compared(
                name,
                Recipe.SAME,
                tuple(int(next(earlier)) if isinstance(step, int) else step for step in path),
            )
        else:
            yield Compared(name, Recipe.SAME)
