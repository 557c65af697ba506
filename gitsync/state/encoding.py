"""A record as ConfigMaps, and back. It always fits, whatever went wrong with the app."""

import base64
import dataclasses
import hashlib
import zlib
from collections.abc import Mapping
from itertools import accumulate

import orjson

from gitsync.model import marks
from gitsync.model.changes import Change
from gitsync.model.objects import Json, ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.state import inventory, layout
from gitsync.state.client import has_other_writer
from gitsync.state.inventory import Entry
from gitsync.state.record import Claim, Record, Status, Waiting

MAX_HISTORY = 20
MAX_DRIFT = 20
MAX_LISTED = 50
MAX_RELEASED = 1000
MAX_SETTINGS_BYTES = 128 * 2**10
MAX_FIELDS = 8
MAX_DETAILED = 20
MAX_DELETED = 10
MAX_MESSAGES = 100
# What the fullest status leaves of a ConfigMap's 1 MiB, with room to spare.
MAX_INLINE_BYTES = 256 * 2**10

_LETTERS = {health: health.value[0] for health in Health}
_HEALTHS = {letter: health for health, letter in _LETTERS.items()}
_FINE = Verdict(Health.HEALTHY)


def clip(text: str, limit: int) -> str:
    """Valid UTF-8 that takes at most `limit` bytes, even once it is escaped in JSON."""
    text = text[: limit + 1].encode(errors="replace").decode()
    if _size_in_json(text) <= limit:
        return text
    while (size := _size_in_json(text)) > limit - 3:
        text = text[: len(text) * (limit - 3) // size]
    return text + "..."


def _size_in_json(text: str) -> int:
    return len(orjson.dumps(text)) - 2


def clip_message(text: str) -> str:
    return clip(text, 8000)


def fit(status: Status) -> Status:
    waiting = status.waiting and fit_waiting(status.waiting)
    return status.but(
        message=clip_message(status.message),
        causes=tuple((key, clip(cause, 600)) for key, cause in status.causes[:MAX_LISTED]),
        contested=status.contested[:MAX_LISTED],
        settings=_within(status.settings, MAX_SETTINGS_BYTES),
        released=status.released[:MAX_RELEASED],
        notices=tuple(clip(notice, 500) for notice in status.notices[:MAX_HISTORY]),
        waiting=waiting,
        queued=status.queued[: 2 * MAX_LISTED],
        pending=tuple(map(fit_change, status.pending[:MAX_LISTED])),
        hold=status.hold and status.hold.but(reason=clip(status.hold.reason, 2000)),
        drift=tuple(each.but(change=fit_change(each.change)) for each in status.drift[:MAX_DRIFT]),
        history=tuple(
            each.but(message=clip(each.message, 600), deleted=each.deleted[:MAX_DELETED])
            for each in status.history[:MAX_HISTORY]
        ),
    )


def fit_waiting(waiting: Waiting) -> Waiting:
    """Past the first few, only the objects are named."""
    changes = waiting.changes and (
        *map(fit_change, waiting.changes[:MAX_DETAILED]),
        *(_without_fields(each) for each in waiting.changes[MAX_DETAILED:MAX_LISTED]),
    )
    more = waiting.more + len((waiting.changes or ())[MAX_LISTED:])
    return waiting.but(
        changes=changes, more=more, error=clip(waiting.error, 2000), because=clip(waiting.because, 600)
    )


def _without_fields(change: Change) -> Change:
    return dataclasses.replace(
        change, fields=(), where="", note="", more_fields=change.more_fields + len(change.fields)
    )


def _within(settings: dict[str, str], size: int) -> dict[str, str]:
    totals = accumulate(map(len, settings.values()))
    return {name: text for (name, text), total in zip(settings.items(), totals, strict=True) if total <= size}


def fit_change(change: Change) -> Change:
    fields = tuple(
        dataclasses.replace(
            each,
            path=clip(each.path, 150),
            old=each.old and clip(each.old, 100),
            new=each.new and clip(each.new, 100),
        )
        for each in (field.focused(100) for field in change.fields[:MAX_FIELDS])
    )
    return dataclasses.replace(
        change,
        more_fields=change.more_fields + len(change.fields[MAX_FIELDS:]),
        fields=fields,
        where=clip(change.where, 300),
        note=clip(change.note, 400),
    )


def encode(record: Record, namespace: str, previous: Record) -> tuple[Json, list[Json]]:
    """The record's ConfigMap, and the chunks that must exist before it is written."""
    order = sorted(record.inventory)
    body = layout.config_map(
        layout.APP,
        record.name,
        namespace,
        {
            "status": record.status.model_dump_json(by_alias=True, exclude_defaults=True),
            "claim": record.claim.model_dump_json(),
            "messages": orjson.dumps(_messages(record, order)).decode(),
        },
    )
    if previous.stored:  # A copy that a backup tool restores has another.
        body["data"]["uid"] = previous.stored["metadata"]["uid"]
    letters = "".join(_LETTERS[record.verdicts.get(key, _FINE).health] for key in order)
    body["binaryData"] = {"health": _text(zlib.compress(letters.encode()))}
    if previous.stored and record.inventory == previous.inventory and record.damaged == previous.damaged:
        # A damaged inventory is carried over as it is, so that it still reads as damaged.
        for section, key in (("binaryData", "inventory"), ("data", "chunks")):
            if key in (previous.stored.get(section) or {}):
                body[section][key] = previous.stored[section][key]
        return body, []
    parts = [inventory.pack(part) for part in inventory.split(record.inventory)]
    if len(parts) == 1 and len(parts[0]) <= MAX_INLINE_BYTES:
        body["binaryData"]["inventory"] = _text(parts[0])
        return body, []
    return body, _chunk(body, parts, previous)


def _messages(record: Record, order: list[ObjectId]) -> list[tuple[int, str, bool]]:
    spoken = [(index, verdict) for index, key in enumerate(order) if (verdict := record.verdicts.get(key))]
    spoken.sort(key=lambda pair: (pair[1].ready, pair[1].health is not Health.DEGRADED))
    return [(index, clip(verdict.message, 600), verdict.final) for index, verdict in spoken[:MAX_MESSAGES]]


def _chunk(body: Json, parts: list[bytes], previous: Record) -> list[Json]:
    # A new chunk's name ends in the version it replaces. No name returns, so cleaning up old
    # chunks can never remove one that a later writer has just come to rely on.
    version = previous.stored["metadata"]["resourceVersion"] if previous.stored else "0"
    intact = [] if previous.damaged else chunk_names(previous.stored)
    existing = {name.split("-")[-2]: name for name in intact}
    names, created = [], []
    for part in parts:
        digest = _digest(part)
        suffix = f"{previous.name}-{digest}-{version}"
        names.append(existing.get(digest) or layout.name_of(layout.INVENTORY, suffix))
        if digest not in existing:
            chunk = layout.config_map(layout.INVENTORY, suffix, body["metadata"]["namespace"], {})
            chunk["metadata"]["labels"][marks.INVENTORY_OF] = previous.name
            created.append(chunk | {"immutable": True, "binaryData": {"inventory": _text(part)}})
    body["data"]["chunks"] = " ".join(names)
    return created


def chunk_names(body: Json | None) -> list[str]:
    return layout.data_of(body).get("chunks", "").split() if body else []


def decode(body: Json, chunks: Mapping[str, Json]) -> Record:
    """Raises StateError for a newer format. Damage gives a record that says it is damaged."""
    data, name = layout.data_of(body), layout.sort_of(body["metadata"]["name"])[1]
    try:
        status, claim = Status.model_validate_json(data["status"]), Claim.model_validate_json(data["claim"])
    except (KeyError, ValueError):
        return Record(name, damaged=True, stored=body)
    try:
        entries = _inventory(body, chunks)
        is_copy = "uid" in data and data["uid"] != body["metadata"].get("uid")
        verdicts = _verdicts(body, sorted(entries))
        return Record(
            name, status, claim, entries, verdicts, restored=is_copy or has_other_writer(body), stored=body
        )
    except (KeyError, IndexError, TypeError, ValueError, zlib.error):
        return Record(name, status.but(health=Health.UNKNOWN), claim, damaged=True, stored=body)


def _inventory(body: Json, chunks: Mapping[str, Json]) -> dict[ObjectId, Entry]:
    if not (names := chunk_names(body)):
        return inventory.unpack(_bytes(body, "inventory"))
    entries: dict[ObjectId, Entry] = {}
    for name in names:
        content = _bytes(chunks[name], "inventory")
        if _digest(content) != name.split("-")[-2]:
            raise ValueError(f"{name} does not hold what its name says")
        entries |= inventory.unpack(content)
    return entries


def _verdicts(body: Json, order: list[ObjectId]) -> dict[ObjectId, Verdict]:
    healths = [_HEALTHS[letter] for letter in zlib.decompress(_bytes(body, "health")).decode()]
    verdicts = {
        key: Verdict(health)
        for key, health in zip(order, healths, strict=True)
        if health is not Health.HEALTHY
    }
    for index, message, final in orjson.loads(body["data"]["messages"]):
        verdicts[order[index]] = Verdict(healths[index], message, final)
    return verdicts


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _bytes(body: Json, key: str) -> bytes:
    return base64.b64decode(body["binaryData"][key])
