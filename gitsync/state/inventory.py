"""The list of objects that an app applied. Nothing outside it is ever pruned."""

import hashlib
import zlib
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import orjson

from gitsync.model.objects import ObjectId

# Even with names of the greatest length and a run's message of 400 bytes each, this many fit a ConfigMap.
ENTRIES_PER_CHUNK = 1200

RunOutcome = Literal["started", "succeeded", "failed"]


class Origin(StrEnum):
    """How an object came into the inventory."""

    UNKNOWN = ""
    MADE = "made"  # created, or taken over whole
    FOUND = "found"  # another tool made it
    STRAY = "stray"  # it had the app's marks, though the inventory lacked it


class PruneCandidate(NamedTuple):
    """Git no longer has the object."""

    revision: str  # the one that dropped it
    # held: waits for approval. cleared: passed the guards or was approved. kept: pruning is off.
    state: Literal["held", "cleared", "kept"]
    late: bool  # may still be serving, so it goes only once the app is ready


class Run(NamedTuple):
    """A Job or hook has run, and must not run again for the same `key`."""

    key: str
    outcome: RunOutcome
    message: str = ""


class Entry(NamedTuple):
    version: str
    plural: str
    uid: str = ""  # empty while the object is only intended
    digest: str = ""  # of what was applied
    fingerprint: str = ""  # of the result
    hook: bool = False
    run: Run | None = None
    reload: str = ""  # digest of the configuration that its pods last started with
    prune: PruneCandidate | None = None
    members: str = ""  # digests of what Git put in its atomic lists and maps
    origin: Origin = Origin.UNKNOWN
    approved: bool = False  # a person has seen what its prune takes along
    recipes: str = ""  # digests of what its generated fields were made from

    @property
    def manifest_digest(self) -> str:
        """`digest` without what the configuration and the cluster add to it."""
        return self.digest.partition("+")[0]


Inventory = Mapping[ObjectId, Entry]


def split(inventory: Inventory) -> list[dict[ObjectId, Entry]]:
    """An entry's chunk follows from its identity alone, so one change rewrites one chunk."""
    count = 1
    while count * ENTRIES_PER_CHUNK < len(inventory):
        count *= 2
    if count == 1:
        return [dict(inventory)]
    chunks: list[dict[ObjectId, Entry]] = [{} for _ in range(count)]
    for object_id, entry in inventory.items():
        spread = hashlib.blake2b("/".join(object_id).encode(), digest_size=4).digest()
        chunks[int.from_bytes(spread) % count][object_id] = entry
    return chunks


def pack(inventory: Inventory) -> bytes:
    rows = [(*key, *entry[:5], _extras(entry[5:])) for key, entry in sorted(inventory.items())]
    return zlib.compress(orjson.dumps([row if row[-1] else row[:-1] for row in rows]), 1)


@lru_cache(maxsize=256)  # Most entries have the same ones.
def _extras(values: tuple[Any, ...]) -> dict[str, Any]:
    names = ("departure" if name == "prune" else name for name in Entry._fields[5:])
    present = ((name, value) for name, value in zip(names, values, strict=True) if value)
    return {
        name: value._asdict() if isinstance(value, Run | PruneCandidate) else value for name, value in present
    }


def unpack(content: bytes) -> dict[ObjectId, Entry]:
    """Raises ValueError if the content is damaged."""
    try:
        return {ObjectId(*row[:4]): _entry(*row[4:]) for row in orjson.loads(zlib.decompress(content))}
    except (zlib.error, TypeError, KeyError, AttributeError) as error:
        raise ValueError("damaged inventory") from error


def _entry(
    version: str, plural: str, uid: str, digest: str, fingerprint: str, extras: dict[str, Any] | None = None
) -> Entry:
    entry = Entry(version, plural, uid, digest, fingerprint)
    if not extras:
        return entry
    return entry._replace(
        hook=extras.get("hook", False),
        run=Run(**extras["run"]) if "run" in extras else None,
        reload=extras.get("reload", ""),
        members=extras.get("members", ""),
        prune=PruneCandidate(**extras["departure"]) if "departure" in extras else None,
        approved=extras.get("approved", False),
        recipes=extras.get("recipes", ""),
        origin=Origin(extras.get("origin", "")),
    )
