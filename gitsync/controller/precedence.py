"""Keeps a command from putting an older commit over one that another process has recorded."""

from gitsync.apps.tips import Tips
from gitsync.config.app import App
from gitsync.config.names import is_artifact
from gitsync.controller.decide import SUPERSEDED
from gitsync.model.commit import short
from gitsync.model.errors import SourceError
from gitsync.state.record import Status


async def why_overtaken(tips: Tips, app: App, recorded: Status, first_seen: str) -> str:
    """Empty if our commit may replace the recorded one. Where history cannot tell, it asks the source."""
    ours = None if app.is_placed else tips.of(app).snapshot  # Its stage keeps the order.
    if not (
        ours and (ours.parents or is_artifact(app.repo)) and recorded.commit
    ):  # A directory has no history.
        return ""
    theirs = recorded.commit.revision
    is_news, is_behind_us = theirs != first_seen, ours.contains(theirs)
    if theirs == ours.commit.revision or (is_behind_us and not is_news):
        return ""
    if is_news and not is_behind_us and recorded.target.ref != app.followed:
        return SUPERSEDED
    try:
        tip = await tips.sources.fetch(app)
    except SourceError as error:
        # Not a failure of the app, which would be recorded against the other commit.
        return f"cannot tell whether {short(theirs)}, the recorded commit, is newer: {error}"
    ours_is_withdrawn = not tip.contains(ours.commit.revision)
    return (
        SUPERSEDED if (is_news and ours_is_withdrawn) or (tip.contains(theirs) and not is_behind_us) else ""
    )
