"""Exact rules for operators whose status the conventions would misread. The rules are in operators.yaml."""

from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Any

from gitsync.health.conventions import NO_SIGNAL
from gitsync.health.expressions import MissingField, compile_expression
from gitsync.health.reading import because, mapping, type_of
from gitsync.health.rules import own_words
from gitsync.model.objects import Json
from gitsync.model.status import Health, Verdict


def by_operator(body: Json) -> Verdict | None:
    """None leaves the object to the conventions."""
    silent, steps = _known(*type_of(body))
    if silent and not any(mapping(body, "status").values()):
        return NO_SIGNAL
    for step in steps:
        if _applies(step["when"], body):
            return Verdict(
                Health(step["health"]), because(step["say"], own_words(body)), step.get("final", False)
            )
    return None


def _applies(source: str, body: Json) -> bool:
    try:
        return compile_expression(source).holds(body)
    except (MissingField, ValueError):
        # Another version of the operator may shape its status differently.
        return False


@lru_cache(maxsize=1024)
def _known(group: str, kind: str) -> tuple[bool, list[Json]]:
    data, name = catalogue(), f"{group}/{kind}"
    silent = any(fnmatchcase(name, pattern) for pattern in data["silent"])
    return silent, data["rules"].get(name, [])


@cache
def catalogue() -> dict[str, Any]:
    from importlib.resources import files

    import yaml

    data: dict[str, Any] = yaml.load(
        files(__package__).joinpath("operators.yaml").read_bytes(), yaml.CSafeLoader
    )
    return data
