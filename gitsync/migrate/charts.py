"""Ranges of versions, and charts that come from a chart repository rather than from Git."""

from gitsync.migrate.outcome import Draft
from gitsync.migrate.resource import Part
from gitsync.model.versions import check_range


def checked_range(draft: Draft, part: Part, key: str, wanted: str) -> str:
    """Or an exact version. Both tools read it as gitsync does."""
    try:
        check_range(wanted)
    except ValueError as error:
        draft.doubt(part, key, str(error))
        return "0.0.0"
    return wanted


def without_git(draft: Draft) -> None:
    draft.set(repo=".")
    draft.resource.notes.append("the chart needs no Git repository, so `repo` is the configuration's folder")
