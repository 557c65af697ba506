"""Puts a commit's problems in the order of its files."""

from collections.abc import Iterable

from gitsync.engine.validate.explain import CREATE_NAMESPACE
from gitsync.model.errors import ManifestError, Problem


def report(problems: Iterable[Problem]) -> ManifestError:
    """A missing namespace is named once, however many objects it stops."""
    distinct: dict[object, Problem] = {}
    for each in sorted(problems, key=_place):
        distinct.setdefault(each.cause if each.fix == CREATE_NAMESPACE else each, each)
    return ManifestError(list(distinct.values()))


def _place(problem: Problem) -> tuple[str, int, str]:
    file, _, line = problem.where.rpartition(":")
    return (file, int(line), str(problem)) if line.isdecimal() else (problem.where, 0, str(problem))
