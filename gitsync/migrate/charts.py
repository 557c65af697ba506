"""Charts that come from a chart repository rather than from Git."""

import re

from gitsync.migrate.outcome import Draft
from gitsync.migrate.resource import Part

_EXACT = re.compile(r"v?\d+\.\d+\.\d+(?:[-+][\w.+-]+)?")


def exact_version(draft: Draft, part: Part, key: str, wanted: str, running: object) -> str:
    """A range becomes the version that is running, where the resource records it."""
    if _EXACT.fullmatch(wanted):
        return wanted
    if isinstance(running, str) and _EXACT.fullmatch(running):
        part.explain(key, f"gitsync follows no range of versions, so the chart is pinned at {running}")
        return running
    draft.doubt(part, key, "gitsync follows no range of versions; set helm.version to the one that runs")
    return "0.0.0"


def without_git(draft: Draft) -> None:
    draft.set(repo=".")
    draft.resource.notes.append("the chart needs no Git repository, so `repo` is the configuration's folder")
