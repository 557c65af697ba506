"""Finds a value that the API server could not decode. The server does not say where it is."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gitsync.engine.desired import Desired
from gitsync.model.errors import Problem
from gitsync.model.fields import FieldPath, item_steps

_QUANTITY = re.compile(r"[+-]?[\d.]+(?:[numkMGTPE]|[KMGTPE]i|[eE][+-]?\d+)?")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")


class _Fault(NamedTuple):
    said: str
    is_at: Callable[[FieldPath, Any], bool]
    cause: str
    fix: str


def _holds_quantity(path: FieldPath) -> bool:
    return path[-2:-1] in (("limits",), ("requests",), ("hard",)) or path[-1] == "sizeLimit"


def _holds_bytes(path: FieldPath) -> bool:
    return path[0] == "binaryData" or path[-1] == "caBundle"


_FAULTS = (
    _Fault(
        "quantit",
        lambda path, value: _holds_quantity(path) and not _QUANTITY.fullmatch(str(value)),
        "is not a quantity",
        "Write one such as 500m, 2, 128Mi or 1Gi",
    ),
    _Fault(
        "float64",
        lambda path, value: isinstance(value, float) and not _holds_quantity(path),
        "must be a whole number",
        "Round it",
    ),
    _Fault(
        "illegal base64",
        lambda path, value: _holds_bytes(path) and not _BASE64.fullmatch("".join(str(value).split())),
        "is not base64",
        "Encode it",
    ),
)


def unreadable_value(message: str, desired: Desired) -> Problem:
    for fault in (each for each in _FAULTS if each.said in message):
        if path := next((path for path, value in _leaves(desired.body) if fault.is_at(path, value)), None):
            return desired.problem(fault.cause, fault.fix, path)
    detail = "" if desired.sensitive else f": {message.rpartition(f'Kind={desired.id.kind}: ')[2]}"
    return desired.problem(f"the API server cannot read it{detail}", "Check the types of its values")


def _leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else zip(item_steps(value), value, strict=True)
        for step, item in pairs:
            yield from _leaves(item, (*path, step))
    else:
        yield path, value
