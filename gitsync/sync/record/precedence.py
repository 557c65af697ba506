"""Keeps a sync from putting an older commit over one that another process has recorded."""

from gitsync.model.commit import short
from gitsync.model.errors import SourceError
from gitsync.sync.round import Round, Superseded


async def verify_precedence(round: Round, seen_on_record: str) -> None:
    """Raises Superseded unless the round's commit may replace the recorded one."""
    rollout, recorded = round.rollout, round.before
    assert rollout
    if not (rollout.commit.revision and recorded.commit) or rollout.rollback:
        return
    if rollout.lost_claim and recorded.render != rollout.render:
        raise Superseded
    theirs = recorded.commit.revision
    if theirs == rollout.commit.revision:
        return
    is_news = theirs != seen_on_record
    # A daemon loses nothing by giving way: it polls, and comes back.
    gives_way = is_news if round.engine.daemon else await _is_later(round, theirs, is_news)
    if gives_way:
        raise Superseded


async def _is_later(round: Round, theirs: str, is_news: bool) -> bool:
    """Asks the source again where our own history cannot tell. `is_news`: recorded since we began."""
    loader, app = round.engine.loader, round.app
    ours = await loader.fetch(app)
    is_behind_us = ours.contains(theirs)
    if not ours.parents or (is_behind_us and not is_news):  # A directory has no history.
        return False
    if is_news and not is_behind_us and round.before.target.ref != app.ref:
        return True
    try:
        tip = await loader.sources.fetch(app)
    except SourceError as error:
        # Not a failure of the app, which would be recorded against the other commit.
        raise Superseded(
            f"cannot tell whether {short(theirs)}, the recorded commit, is newer: {error}"
        ) from None
    ours_is_withdrawn = not tip.contains(ours.commit.revision)
    return (is_news and ours_is_withdrawn) or (tip.contains(theirs) and not is_behind_us)
