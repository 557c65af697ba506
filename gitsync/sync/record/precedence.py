"""Keeps a sync from putting an older commit over one that another process recorded meanwhile."""

from gitsync.state.record import Status
from gitsync.sync.record.ledger import Ledger
from gitsync.sync.rollout import Rollout
from gitsync.sync.round import Round, Superseded


class Precedence:
    def __init__(self) -> None:
        # What was on record before we read the source, or our own since. Our commit is no older than that.
        self.known_render = ""
        self._rollout: Rollout | None = None
        self._lost_claim = False

    def is_news(self, recorded: Status, our_render: str) -> bool:
        return recorded.commit is not None and recorded.render not in (self.known_render, our_render)

    async def verify(self, round: Round) -> None:
        """Raises Superseded unless the round's commit may replace the recorded one."""
        rollout = round.rollout
        assert rollout
        if rollout is not self._rollout:
            self._rollout, self._lost_claim = rollout, False
        if not (rollout.commit.revision and self.is_news(round.before, rollout.render)):
            return
        if self._lost_claim or await _has_moved(round, rollout.commit.revision):
            raise Superseded

    def note_end_of_round(self, ledger: Ledger) -> None:
        self._lost_claim |= ledger.claimed  # It could not be released.
        if self._rollout and ledger.stored.status.render == self._rollout.render:
            self.known_render = self._rollout.render


async def _has_moved(round: Round, revision: str) -> bool:
    """A force push can undo any order among commits, so only the source can tell which one counts."""
    if round.app.repo == "-":
        return False
    return (await round.engine.loader.sources.fetch(round.app)).commit.revision != revision
