"""One app's syncs. Each call is a round: read the record, work, judge health, record whatever happened."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from gitsync.config.app import App
from gitsync.model.changes import Change
from gitsync.model.commit import Commit
from gitsync.model.errors import ClusterUnreachable, GitsyncError, StateError, UsageError
from gitsync.model.events import SyncFinished
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.state.record import Record
from gitsync.state.shelf import Conflict
from gitsync.sync import tend
from gitsync.sync.apply.write import StartOver
from gitsync.sync.back_off import BackOff
from gitsync.sync.drift import Drifts
from gitsync.sync.engine import Engine
from gitsync.sync.plan.rebuild import is_in_doubt
from gitsync.sync.prepare.revision import DISCOVERY_SECONDS, Revision, Revisions
from gitsync.sync.record import conclusion
from gitsync.sync.record.alerts import note_transitions
from gitsync.sync.record.history import continued_by, with_attempt
from gitsync.sync.record.ledger import PROGRESS_SECONDS, Ledger, read_unclaimed
from gitsync.sync.record.precedence import verify_precedence
from gitsync.sync.record.target import verify_target
from gitsync.sync.roll_out import roll_out
from gitsync.sync.rollout import Rollout
from gitsync.sync.round import Round, Superseded
from gitsync.sync.setup import SyncOptions
from gitsync.sync.wait.pod_causes import with_events
from gitsync.sync.wait.verdicts import judge, wanted_objects

MAX_RESTARTS = 10
RELEASE_SECONDS = 5


class AppSync:
    """Its methods raise only where nothing can be recorded: StateError, UsageError, ClusterUnreachable."""

    def __init__(self, engine: Engine, app: App) -> None:
        self._engine, self.app = engine, app
        self.revisions = Revisions(engine)
        self.interrupted: Callable[[], bool] = lambda: False
        self.approved_hold = ""
        self.seen_on_record = ""  # the revision that was recorded when the source was read
        self.amendments: dict[str, Any] = {}  # to the status, saved with the next round
        self.rollout: Rollout | None = None
        self.result: SyncFinished | None = None
        self.look_again_in: float | None = None
        self.doubts_inventory = False
        self.retry = BackOff()
        self._drifts = Drifts()
        self._record: Record | None = None
        self._saved_at = float("-inf")

    async def roll_out(
        self, revision: Revision, options: SyncOptions, steps: dict[str, float] | None = None
    ) -> None:
        rollout = self._begin(revision.commit, revision.desired.digest, options)
        rollout.include(steps or {})

        async def work(round: Round) -> None:
            await verify_precedence(round, self.seen_on_record)
            current = await self.revisions.at(self.app, revision.snapshot)
            rollout.render = current.desired.digest
            await roll_out(round, current, self._drifts, self.approved_hold)
            # What pods restart for may have been written after them.
            if any(each.reload for each in round.ledger.inventory.values()):
                round.restarts_due.clear()
                await tend.repair(round, [current], self._drifts, hands_off=False)

        await self._run(work, replace(options, wait=rollout.wait))

    async def fail(self, commit: Commit | None, error: GitsyncError, options: SyncOptions) -> None:
        """Records a commit that could not be fetched or rendered."""
        self._begin(commit or Commit(""), "", options)

        async def work(round: Round) -> None:
            await verify_precedence(round, self.seen_on_record)
            conclusion.note_start(round)
            raise error

        await self._run(work, options)

    async def tend(
        self,
        revisions: Sequence[Revision],
        *,
        hands_off: bool = False,
        postponed: str = "",
        pending: Sequence[Change] = (),
    ) -> None:
        """`postponed` says why a newer commit, with these `pending` changes, is not applied yet."""

        async def work(round: Round) -> None:
            status = round.ledger.status
            if self.rollout and status.render != self.rollout.render:
                raise Superseded
            round.postponed, round.pending = postponed, list(pending)
            if round.ledger.stored.stored is None:
                round.ledger.status = status.but(target=round.target, daemon=self._engine.daemon)
            await tend.repair(round, revisions, self._drifts, hands_off)
            self.doubts_inventory = (
                bool(revisions)
                and not (self.result or self.rollout)
                and is_in_doubt(round, revisions[0].desired)
            )
            if self.doubts_inventory and not (hands_off or postponed or status.sync is SyncStatus.FAILED):
                round.look_again(0)
            if not hands_off and not postponed:
                await tend.prune_the_rest(round, revisions, self.approved_hold)

        await self._run(work, SyncOptions(), tending=True)

    def _begin(self, commit: Commit, render: str, options: SyncOptions) -> Rollout:
        if self.rollout:
            unfinished = (SyncStatus.OUT_OF_SYNC, Health.PROGRESSING, str(Superseded()))
            self._finish(self.rollout.result(self.app, Outcome.SUPERSEDED, *unfinished, {}))
        timeout = options.timeout or self.app.timeout
        self.rollout = Rollout(commit, render, timeout, options.wait and self.app.wait, options.rollback)
        self.result, self.doubts_inventory = None, False
        return self.rollout

    def _finish(self, result: SyncFinished) -> None:
        self.rollout, self.result = None, result
        self._engine.emit(result)

    async def _run(
        self, work: Callable[[Round], Awaitable[None]], options: SyncOptions, tending: bool = False
    ) -> None:
        for restarts in range(MAX_RESTARTS):
            round = await self._open(options, fresh=restarts > 0)
            try:
                return await self._complete(round, work, tending)
            except Conflict:
                round.cluster.follow()  # Whoever wrote the record may have written objects too.
            except StartOver:
                pass
            finally:
                await self._close(round)
        raise StateError(f"the record of app {self.app.name} keeps changing. Is another gitsync syncing it?")

    async def _open(self, options: SyncOptions, fresh: bool) -> Round:
        engine, app = self._engine, self.app
        record = self._record
        if record is None or fresh or engine.daemon:
            record = await read_unclaimed(engine, app.name, options.timeout or app.timeout, fresh=fresh)
        if record.stored is None:
            await engine.make_state_namespace()
        try:
            destination = await engine.destination(app)
        except GitsyncError:
            if not (engine.daemon and app.cluster):
                raise
            destination = engine.lost_destination(app, record.status.target)
        if not engine.daemon and not options.adopt and self._record is None:
            verify_target(record, destination.target, configured=bool(engine.configured_in))
        round = Round(engine, app, destination, Ledger(engine, record, self._saved_at), options)
        round.ledger.status = record.status.but(**self.amendments)
        round.rollout, round.interrupted = self.rollout, self.interrupted
        if self.rollout:
            self.rollout.start_countdown()
        return round

    async def _complete(self, round: Round, work: Callable[[Round], Awaitable[None]], tending: bool) -> None:
        ledger = round.ledger
        try:
            await work(round)
        except Superseded as error:
            await self._give_way(round, error)
            return
        except GitsyncError as error:
            if isinstance(error, StateError) or (
                isinstance(error, ClusterUnreachable) and not round.target.cluster
            ):
                raise
            if not (tending and ledger.status.sync is SyncStatus.FAILED):
                self._note_failure(round, error)
        if not tending:
            ledger.status = ledger.status.but(notices=tuple(round.notices))

        if round.rollout:
            round.rollout.is_late = not round.rollout.seconds_left
        unready = await self._judge(round)
        if round.rollout is None and not unready:
            round.rollout = self._late_success(round)
        result = conclusion.conclude(round, unready)
        note_transitions(round, result, unready)
        if ledger.has_news() or ledger.is_due() or result:
            await ledger.release()
        elif (ledger.status.message, ledger.verdicts) != (round.before.message, ledger.stored.verdicts):
            round.look_again(PROGRESS_SECONDS)
        self.amendments = {}
        if ledger.status.is_applied:
            self.retry.reset()
        if result:
            self._finish(result)
        round.send_alerts()

    async def _judge(self, round: Round) -> dict[ObjectId, Verdict]:
        try:
            if round.ledger.inventory:
                await round.cluster.discovery.refresh(max_age=DISCOVERY_SECONDS)
            await round.open_live()
            unready = await judge(round, wanted_objects(round))
        except (ClusterUnreachable, UsageError):
            if not round.target.cluster:
                raise
            unknown = Verdict(Health.UNKNOWN, "Its cluster cannot be reached")
            unready = dict.fromkeys(wanted_objects(round), unknown)
            round.ledger.verdicts.update(unready)
            return unready
        if unready and round.rollout and round.rollout.wait and round.rollout.is_late:
            return await with_events(round, unready)
        return unready

    def _late_success(self, round: Round) -> Rollout | None:
        """An attempt that ended unready, or held, is taken up again once nothing is amiss."""
        status = round.ledger.status
        settled = all(each.ready for each in round.ledger.verdicts.values())
        if not (status.commit and status.history and status.is_applied and settled and not status.hold):
            return None
        last = status.history[0]
        rollout = Rollout(status.commit, status.render, 0, rollback=last.rollback, steps=dict(last.steps))
        if continued_by(status.history, rollout) is None:
            return None
        rollout.continue_from(last)
        return rollout

    def _note_failure(self, round: Round, error: GitsyncError) -> None:
        pause, ledger = self.retry.failed(), round.ledger
        if round.options.adopt and ledger.inventory and not ledger.claimed:
            ledger.status = ledger.status.but(target=round.before.target)  # It has not moved.
        # What fails before any write is retried too, but a new commit is its likely cure.
        announced = self._engine.daemon and round.ledger.claimed
        conclusion.note_failure(
            round, error, datetime.now(UTC) + timedelta(seconds=pause) if announced else None
        )

    async def _give_way(self, round: Round, error: Superseded) -> None:
        ledger, rollout = round.ledger, round.rollout
        if ledger.claimed:
            if rollout:
                history = with_attempt(ledger.status.history, rollout, Outcome.SUPERSEDED)
                ledger.status = ledger.status.but(history=history)
            await ledger.release()
            round.send_alerts()
        if rollout:
            self._finish(conclusion.result_of(round, Outcome.SUPERSEDED, str(error), {}))

    async def _close(self, round: Round) -> None:
        round.close()
        if round.ledger.claimed:
            with suppress(GitsyncError, TimeoutError):  # Else the claim lapses with our Lease.
                async with asyncio.timeout(RELEASE_SECONDS):
                    await round.ledger.release()
        if round.ledger.claimed and round.rollout:
            round.rollout.lost_claim = True
        self._record, self._saved_at = round.ledger.stored, round.ledger.saved_at
        self.look_again_in = round.look_again_in
