"""What a CRD says about the health of its resources."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gitsync.health.reading import count, entries, mapping, text
from gitsync.health.rules import Rule, rule_from_annotations
from gitsync.health.vocabulary import ENDINGS, SUMMARIES, Tone, tone_of, words
from gitsync.model.objects import Json

_CONDITION_PATH = re.compile(r"""\.status\.conditions\[\?\(\s*@\.type\s*==\s*['"]([^'"]+)['"]\s*\)\]\.\w+""")
_FIELD_PATH = re.compile(r"\.status((?:\.[\w-]+)+)")
_STATE_NAMES = ("phase", "state", "status", "health")
_PROSE = frozenset({"message", "reason", "description", "error", "errors"})


class StateField(NamedTuple):
    """A field of the status in which the author says how an object is."""

    path: tuple[str, ...]
    # It is printed as Ready or the like, not merely as a state.
    is_summary: bool = False
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class KindHints:
    # The schema has `status.conditions` itself, so a resource without any has not been looked at yet.
    declares_conditions: bool = False
    rule: Rule | None = None
    # The types of the conditions that must be true.
    awaited: tuple[str, ...] = ()
    fields: tuple[StateField, ...] = ()


def hints_from_crd(crd: Json, version: str) -> KindHints:
    """A version that the CRD does not list is read as its stored one."""
    versions = entries(crd, "spec", "versions")
    named = [each for each in versions if each.get("name") == version]
    chosen = next(iter(named or [each for each in versions if each.get("storage")]), None)
    status = mapping(chosen, "schema", "openAPIV3Schema", "properties", "status")
    return hints_from(status, entries(chosen, "additionalPrinterColumns"), rule_from_annotations(crd))


def hints_from(status: Json, columns: list[Json], rule: Rule | None = None) -> KindHints:
    """`status` is the schema of the status, and `columns` are the printer columns."""
    types = _enum(mapping(status, "properties", "conditions", "items", "properties", "type"))
    # Columns that only `-o wide` prints are details, unless there are no others.
    usual = [each for each in columns if not count(each, "priority")]
    awaited = _awaited(usual) or _awaited(columns) or (("Ready",) if "Ready" in types else ())
    fields = {field.path: field for field in (*_enumerated(status), *_printed(status, usual))}
    return KindHints("conditions" in mapping(status, "properties"), rule, awaited, tuple(fields.values()))


def columns_from_table(status: Json, definitions: list[Json]) -> list[Json]:
    """Printer columns, from the head of a Table. It gives the path of a column that has no description."""
    return [each | {"jsonPath": _path_of(each, mapping(status, "properties"))} for each in definitions]


def _path_of(column: Json, fields: Json) -> str:
    if path := text(column, "description").partition("(in JSONPath format): ")[2]:
        return path
    name = text(column, "name")
    if name.lower() in fields:
        return f".status.{name.lower()}"
    rivals = any(name.lower() in words(str(field)) for field in fields)
    if _is_summary(name) and "conditions" in fields and column.get("type") == "string" and not rivals:
        return f".status.conditions[?(@.type=='{name.capitalize()}')].status"
    return ""


def _awaited(columns: list[Json]) -> tuple[str, ...]:
    shown = [
        (text(each, "name"), found[1])
        for each in columns
        if (found := _CONDITION_PATH.search(text(each, "jsonPath"))) and tone_of(found[1]) is not Tone.BAD
    ]
    summaries = [type_ for name, type_ in shown if _is_summary(name) or _is_summary(type_)]
    # Without a summary, a column may as well show something that should be false.
    goals = [
        type_
        for name, type_ in shown
        if tone_of(type_) is Tone.GOOD or (tone_of(type_) is None and name.lower() in _STATE_NAMES)
    ]
    return tuple(dict.fromkeys(summaries or goals))


def _printed(status: Json, columns: list[Json]) -> Iterator[StateField]:
    for column in columns:
        name, found = text(column, "name"), _FIELD_PATH.fullmatch(text(column, "jsonPath"))
        if found and column.get("type") != "date" and (_is_summary(name) or name.lower() in _STATE_NAMES):
            path = tuple(found[1][1:].split("."))
            schema = mapping(status, *(step for key in path for step in ("properties", key)))
            if _PROSE.isdisjoint(words(path[-1])):
                yield StateField(path, _is_summary(name), _enum(schema))


def _enumerated(status: Json) -> Iterator[StateField]:
    for name in _STATE_NAMES:
        if values := _enum(mapping(status, "properties", name)):
            yield StateField((name,), values=values)


def _is_summary(name: str) -> bool:
    return name.capitalize() in SUMMARIES | ENDINGS


def _enum(schema: Json) -> tuple[str, ...]:
    values = schema.get("enum")
    return (
        tuple(each for each in values if each and isinstance(each, str)) if isinstance(values, list) else ()
    )
