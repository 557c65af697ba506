"""The versions of an app that its worker needs: the tip, a pinned commit, and the last one applied."""

from contextlib import suppress

from gitsync.config.app import App
from gitsync.daemon.follower import Sighting
from gitsync.model.changes import Change
from gitsync.model.errors import GitsyncError
from gitsync.state.record import Status
from gitsync.sync.back_off import BackOff
from gitsync.sync.engine import Engine
from gitsync.sync.pipeline import AppSync
from gitsync.sync.prepare.revision import Revision
from gitsync.sync.preview import preview_revision
from gitsync.sync.setup import SyncOptions

Found = tuple[Revision | None, GitsyncError | None]


class Versions:
    """A failure is remembered until its retry is due, since every event of the app comes through here."""

    def __init__(self, engine: Engine, sync: AppSync) -> None:
        self._engine, self._sync = engine, sync
        self._failures: dict[str, tuple[object, GitsyncError]] = {}
        self._applied: Revision | None = None
        self._applied_retry = BackOff()
        self._previewed: tuple[object, tuple[Change, ...]] = None, ()

    @property
    def app(self) -> App:
        return self._sync.app

    async def at_tip(self, sighting: Sighting, *, remember_failure: bool) -> Found:
        """Both at once where the last fetch failed: drift is still repaired from the commit before it."""
        if sighting.render is None or sighting.snapshot is None:
            return None, sighting.error
        if error := self._known_failure("tip", sighting):
            return None, sighting.error or error
        try:
            return await self._sync.revisions.at(self.app, sighting.snapshot), sighting.error
        except GitsyncError as error:
            if remember_failure:
                self._failures["tip"] = sighting, error
            return None, sighting.error or error

    async def at_pin(self, revision: str) -> Found:
        if error := self._known_failure("pin", revision):
            return None, error
        try:
            return await self._at(revision), None
        except GitsyncError as error:
            self._failures["pin"] = revision, error
            return None, error

    def note(self, wanted: Revision | None, status: Status) -> None:
        if wanted and wanted.desired.digest == status.applied_render:
            self._applied = wanted

    async def for_repairs(self, wanted: Revision | None, status: Status) -> list[Revision]:
        self.note(wanted, status)
        known = self._applied
        is_right = known and (
            known.desired.digest == status.applied_render
            or known.commit.revision == status.applied_revision
            or not status.applied_render
        )
        if not is_right and status.applied_revision and not self._applied_retry.seconds_left:
            try:
                self._applied = await self._at(status.applied_revision)
            except GitsyncError:
                self._applied_retry.failed()
        return [each for each in (wanted, self._applied) if each]

    async def changes_of(self, waiting: Revision | None) -> tuple[Change, ...]:
        """What it will do once it is let in. What is wrong with it is told then."""
        if waiting and self._previewed[0] is not waiting.desired:
            changes: tuple[Change, ...] = ()
            with suppress(GitsyncError):
                changes = (await preview_revision(self._engine, self.app, waiting, SyncOptions())).changes
            self._previewed = waiting.desired, tuple(each for each in changes if not each.drift)
        return self._previewed[1] if waiting else ()

    async def _at(self, revision: str) -> Revision:
        snapshot = await self._engine.loader.sources.at(self.app, revision)
        return await self._sync.revisions.at(self.app, snapshot)

    def _known_failure(self, which: str, about: object) -> GitsyncError | None:
        subject, error = self._failures.get(which, (None, None))
        same = subject is about or (isinstance(about, str) and subject == about)
        return error if same and self._sync.retry.seconds_left else None
