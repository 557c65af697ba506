"""What controllers add to an atomic list or map, such as a canary's key in a Service's selector.

The server records one owner for the whole field, so it cannot say which members came from Git. Short digests
of them, kept in the inventory, tell a controller's addition from a member that Git has since dropped.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from gitsync.cluster import managed_fields
from gitsync.cluster.managed_fields import OwnedPath, field_path
from gitsync.engine.plan.lists import interleave, pair_up
from gitsync.model.fields import ABSENT, get_field, with_field
from gitsync.model.objects import Json

DIGEST_LENGTH = 5
# For one object, so that a chunk of the inventory always fits its ConfigMap.
MAX_DIGESTS = 100

Fact = tuple[Any, ...]


@dataclass(frozen=True)
class Memory:
    """Facts about the last write. `seal` keys the digests of an object that holds secrets."""

    digests: frozenset[str]
    seal: Callable[[str], str]

    @classmethod
    def read(cls, stored: str, seal: Callable[[str], str]) -> "Memory":
        starts = range(0, len(stored), DIGEST_LENGTH)
        return cls(frozenset(stored[start : start + DIGEST_LENGTH] for start in starts), seal)

    def digest(self, fact: Fact) -> str:
        sealed = self.seal(_text(fact)).encode()
        return base64.b64encode(hashlib.blake2b(sealed, digest_size=6).digest()).decode()[:DIGEST_LENGTH]

    def __contains__(self, fact: Fact) -> bool:
        return self.digest(fact) in self.digests


def remember(stated: Json, sent: Json, stored: Json, seal: Callable[[str], str]) -> str:
    """`sent` is `stated` with the additions, and `stored` is what the server made of it."""
    fields = []
    for path in _atomic_fields(stored):
        ours, whole, result = (get_field(each, field_path(path)) for each in (stated, sent, stored))
        if whole is not ABSENT:
            fields.append((ours == whole, len(path), path, {path, *_facts(path, ours, whole, result)}))
    blank, digests = Memory(frozenset(), seal), set[str]()
    # Fields with additions first, then those nearest the top: a selector before each variable's reference.
    for *_, facts in sorted(fields):
        if len(digests) + len(facts) <= MAX_DIGESTS:
            digests.update(map(blank.digest, facts))
    return "".join(sorted(digests))


def with_additions(
    body: Json, live: Json, memory: Memory, previous: Json, is_controller: Callable[[str], bool]
) -> tuple[Json, set[OwnedPath]]:
    """The body to apply, and the fields that Git has dropped and of which nothing stays.

    `previous` is the manifest that was last applied, or empty. It stands in where nothing is remembered.
    """
    shared = {
        path
        for entry in managed_fields.entries(live)
        if not managed_fields.is_ours(entry) and is_controller(entry.get("manager", ""))
        for path in managed_fields.paths_of(entry)
    }
    dropped = set()
    for path in _atomic_fields(live):
        place, known = field_path(path), memory
        if path not in memory:
            if path not in shared or (before := get_field(previous, place)) is ABSENT:
                continue
            known = Memory(frozenset(map(memory.digest, _facts(path, before, before, before))), memory.seal)
        stated, current = get_field(body, place), get_field(live, place)
        if stated not in (ABSENT, None):
            if (merged := _merged(path, stated, current, known, path in shared)) != stated:
                body = with_field(body, place, merged)
        elif (
            isinstance(current, list)
            and get_field(body, place[:-1]) is not ABSENT
            and (rest := _merged(path, [], current, known, path in shared))
        ):
            body = with_field(body, place, rest)
        elif path in shared:
            dropped.add(path)
    return body, dropped


def _atomic_fields(live: Json) -> list[OwnedPath]:
    """The lists and maps inside which nobody owns anything."""
    owned = managed_fields.owned_paths(managed_fields.merged(managed_fields.entries(live)), leaves_only=True)
    return [
        path
        for path in owned
        if path[0] != "f:status"
        and path[-1].startswith("f:")
        and isinstance(value := get_field(live, field_path(path)), dict | list)
        and value
    ]


def _facts(path: Fact, stated: Any, sent: Any, stored: Any) -> Iterator[Fact]:
    if isinstance(stored, dict) and isinstance(sent, dict):
        stated = stated if isinstance(stated, dict) else {}
        for key, value in stored.items():
            if key in sent and key not in stated:
                yield "added", *path, key
            else:
                yield "ours", *path, key
                yield from _facts((*path, key), stated.get(key), sent.get(key), value)
    elif isinstance(stored, list) and isinstance(sent, list):
        stated = stated if isinstance(stated, list) else []
        extra = Counter(map(_text, sent)) - Counter(map(_text, stated))
        pairs, count = pair_up(stated, stored) if extra else {}, 0
        for index, name in enumerate(_names(stored)):
            if extra[name[0]] and index not in pairs:
                yield "added", *path, *name
                continue
            count += 1
            yield "ours", *path, *name
            if extra[name[0]] and stored[index] != stated[pairs[index]]:
                yield "grown", *path, *name
        yield from (("ours", *path, *name) for name in _names(stated))
        yield "count", *path, count


def _merged(path: Fact, stated: Any, live: Any, memory: Memory, shared: bool) -> Any:
    """`shared` says that a controller made the last change to the field."""
    if isinstance(stated, list) and isinstance(live, list):
        return _merged_list(path, stated, live, memory, shared)
    if not (isinstance(stated, dict) and isinstance(live, dict)):
        return stated
    added = {
        key: value
        for key, value in live.items()
        if ("added", *path, key) in memory or (shared and ("ours", *path, key) not in memory)
    }
    return added | {
        key: _merged((*path, key), value, live.get(key), memory, shared)
        if ("ours", *path, key) in memory
        else value
        for key, value in stated.items()
    }


def _merged_list(path: Fact, stated: list[Any], live: list[Any], memory: Memory, shared: bool) -> list[Any]:
    pairs, names = pair_up(stated, live), _names(live)
    was_stated = [("ours", *path, *name) in memory for name in _names(stated)]
    ours = {index for index, name in enumerate(names) if ("ours", *path, *name) in memory}
    # An item that is new in Git may happen to be a part of a controller's.
    pairs = {
        at: twin for at, twin in pairs.items() if was_stated[twin] or at in ours or live[at] == stated[twin]
    }
    items, accounted = list(stated), set(ours)
    for index, twin in pairs.items():
        if was_stated[twin]:
            accounted.add(index)
            if ("grown", *path, *names[index]) in memory or (shared and index not in ours):
                items[twin] = live[index]
    # Where one of Git's items is missing, a new one may be that item with another value.
    only_added_to = shared and any(("count", *path, count) in memory for count in range(len(accounted) + 1))
    staying = {
        index
        for index, name in enumerate(names)
        if index not in pairs and (("added", *path, *name) in memory or (only_added_to and index not in ours))
    }
    return interleave(items, live, pairs, staying)


def _names(items: list[Any]) -> list[tuple[str, int]]:
    """Equal items are numbered, as in `--set a --set b`."""
    seen: Counter[str] = Counter()
    names = []
    for text in map(_text, items):
        names.append((text, seen[text]))
        seen[text] += 1
    return names


def _text(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
