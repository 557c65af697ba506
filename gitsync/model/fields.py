"""Paths to fields: `spec.containers[name=web].image`, `metadata.labels["a.b/c"]`, `spec.rules[*].host`."""

import enum
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


class _Marker(enum.Enum):
    ABSENT = "absent"
    EVERY = "*"


ABSENT = _Marker.ABSENT
EVERY = _Marker.EVERY


@dataclass(frozen=True, slots=True)
class Item:
    """The list item whose keys have these values."""

    keys: tuple[tuple[str, Any], ...]

    def matches(self, value: Any) -> bool:
        # A port's protocol is one of its keys, yet manifests leave it to the default.
        return isinstance(value, dict) and all(
            str(value.get(key, "TCP" if key == "protocol" else ABSENT)) == str(wanted)
            for key, wanted in self.keys
        )


@dataclass(frozen=True, slots=True)
class Member:
    """The item of a list of scalars that has this value."""

    value: Any

    def matches(self, value: Any) -> bool:
        return bool(value == self.value)


Step = str | int | Item | Member | _Marker
FieldPath = tuple[Step, ...]

_PLAIN = re.compile(r"[\w$-]+\Z")
_STEP = re.compile(r"""\.?(?P<name>[^.\[\]]+)|\.?\[(?P<inside>"(?:[^"\\]|\\.)*"|'[^']*'|[^\]]+)\]""")


def parse_path(text: str) -> FieldPath:
    """Reads a dotted path or a JSON pointer. Raises ValueError."""
    if text.startswith("/"):
        parts = (part.replace("~1", "/").replace("~0", "~") for part in text[1:].split("/"))
        return tuple(int(part) if part.isdecimal() else EVERY if part == "*" else part for part in parts)
    steps: list[Step] = []
    position = 0
    while position < len(text) or not steps:
        match = _STEP.match(text, position)
        if not match:
            raise ValueError(f"{text!r} is not a field path such as spec.containers[name=web].image")
        position = match.end()
        name = match["name"]
        steps.append(_bracket_step(match["inside"]) if name is None else EVERY if name == "*" else name)
    return tuple(steps)


def _bracket_step(inside: str) -> Step:
    if inside.startswith('"'):
        return str(json.loads(inside))
    if inside == "*":
        return EVERY
    if inside.isdecimal():
        return int(inside)
    if "=" in inside and not inside.startswith("'"):
        pairs = (pair.partition("=") for pair in inside.split(","))
        return Item(tuple((key, value.strip('"')) for key, _, value in pairs))
    return inside.strip("'")


def format_path(path: FieldPath) -> str:
    return "".join(map(_format_step, path)).removeprefix(".")


def _format_step(step: Step) -> str:
    match step:
        case str():
            return f".{step}" if _PLAIN.match(step) else f"[{json.dumps(step, ensure_ascii=False)}]"
        case Item():
            return "[" + ",".join(f"{key}={value}" for key, value in step.keys) + "]"
        case Member():
            return f"[{json.dumps(step.value)}]"
        case int():
            return f"[{step}]"
    return "[*]"


def _slot(container: Any, step: Step) -> str | int | None:
    """The key or index that `step` names in `container`, if it is there."""
    if isinstance(container, dict):
        return str(step) if isinstance(step, str | int) and str(step) in container else None
    if not isinstance(container, list):
        return None
    if isinstance(step, int):
        return step if step < len(container) else None
    if isinstance(step, Item | Member):
        return next((index for index, item in enumerate(container) if step.matches(item)), None)
    return None


def get_field(value: Any, path: FieldPath) -> Any:
    """The value at `path`, or ABSENT."""
    for step in path:
        slot = _slot(value, step)
        if slot is None:
            return ABSENT
        value = value[slot]
    return value


def with_field(value: Any, path: FieldPath, new: Any) -> Any:
    """A copy of `value` with `new` at `path`; ABSENT removes the field. Untouched parts are shared."""
    if not path:
        return new
    step, rest = path[0], path[1:]
    slot = _slot(value, step)
    if slot is None:
        return value if new is ABSENT else _with_new_slot(value, step, rest, new)
    copy = value.copy()
    if new is ABSENT and not rest:
        del copy[slot]
    else:
        copy[slot] = with_field(value[slot], rest, new)
    return copy


def _with_new_slot(value: Any, step: Step, rest: FieldPath, new: Any) -> Any:
    if isinstance(step, str):
        return {**(value if isinstance(value, dict) else {}), step: with_field(None, rest, new)}
    seed = dict(step.keys) if isinstance(step, Item) else None
    return [*(value if isinstance(value, list) else []), with_field(seed, rest, new)]


def expand(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    """The paths that exist in `value` and match `path`, which may hold `*`."""
    if not path:
        yield ()
        return
    steps: list[Step] = [path[0]]
    if path[0] is EVERY:
        steps = list(value) if isinstance(value, dict) else item_steps(value)
    for step in steps:
        if (slot := _slot(value, step)) is not None:
            yield from ((step, *rest) for rest in expand(value[slot], path[1:]))


def item_steps(items: Any) -> list[Step]:
    """A step for each item of a list: by name where names tell them apart, else by position."""
    if not isinstance(items, list):
        return []
    names = [item.get("name") if isinstance(item, dict) else None for item in items]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return [Item((("name", name),)) for name in names]
    return list(range(len(items)))


def differing_paths(one: Any, other: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """A map or list whose keys or items are not the same ones differs as a whole."""
    if one == other:
        return
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key, value in one.items():
            yield from differing_paths(value, other[key], (*path, key))
    elif isinstance(one, list) and isinstance(other, list) and item_steps(one) == item_steps(other):
        for step, item, twin in zip(item_steps(one), one, other, strict=True):
            yield from differing_paths(item, twin, (*path, step))
    elif path:
        yield path


def position_of(value: Any, path: FieldPath) -> FieldPath | None:
    """`path` as plain keys and indexes, so that two spellings of one field compare equal."""
    slots: list[Step] = []
    for step in path:
        slot = _slot(value, step)
        if slot is None:
            return None
        slots.append(slot)
        value = value[slot]
    return tuple(slots)


def is_within(path: FieldPath, parent: FieldPath) -> bool:
    return path[: len(parent)] == parent


def merged(base: Any, over: Any) -> Any:
    """Maps merge at every depth. Anything else is replaced."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}
