"""Exact rules for operators whose status the conventions would misread. The rules are in operators.yaml."""

from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import NamedTuple

from gitsync.health.conventions import NO_SIGNAL, by_convention
from gitsync.health.expressions import MissingField, compile_expression
from gitsync.health.reading import because, mapping, type_of
from gitsync.health.rules import own_words
from gitsync.health.schema import KindHints
from gitsync.model.objects import Json
from gitsync.model.status import Health, Verdict


class _Known(NamedTuple):
    silent: bool
    usually_silent: bool
    rules: list[Json]


def by_operator(body: Json, hints: KindHints | None) -> Verdict | None:
    """None leaves the object to the conventions."""
    known = _known("/".join(type_of(body)))
    if (known.silent or (known.usually_silent and hints is None)) and not any(
        mapping(body, "status").values()
    ):
        return NO_SIGNAL
    for rule in known.rules:
        if _applies(rule["when"], body):
            return Verdict(Health(rule["health"]), because(rule["say"], own_words(body)))
    # Whatever else its status holds, no condition is on its way.
    return by_convention(body, KindHints()) if known.silent else None


def _applies(source: str, body: Json) -> bool:
    try:
        return compile_expression(source).holds(body)
    except (MissingField, ValueError):
        # Another version of the operator may shape its status differently.
        return False


@lru_cache(maxsize=1024)
def _known(name: str) -> _Known:
    def among(patterns: list[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    data = catalogue()
    rules = [rule for rule in data["rules"] if among(rule["kinds"])]
    return _Known(among(data["silent"]), among(data["usuallySilent"]), rules)


@cache
def catalogue() -> Json:
    from importlib.resources import files

    import yaml

    data: Json = yaml.load(files("gitsync.health").joinpath("operators.yaml").read_bytes(), yaml.CSafeLoader)
    return data
