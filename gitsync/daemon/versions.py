"""The versions of an app that its worker needs: the tip, a pinned commit, and the last one applied."""

from gitsync.daemon.follower import Sighting
from gitsync.model.errors import GitsyncError
from gitsync.state.record import Status
from gitsync.sync.back_off import BackOff
from gitsync.sync.engine import Engine
from gitsync.sync.pipeline import AppSync
from gitsync.sync.prepare.revision import Revision

Found = tuple[Revision | None, GitsyncError | None]


class Versions:
    """A failure is remembered until its retry is due, since every event of the app comes through here."""

    def __init__(self, engine: Engine, sync: AppSync) -> None:
        self._sources, self._sync = engine.loader.sources, sync
        self._failures: dict[str, tuple[object, GitsyncError]] = {}
        self._applied: Revision | None = None
        self._applied_retry = BackOff()

    async def at_tip(self, sighting: Sighting) -> Found:
        """Both at once where the last fetch failed: drift is still repaired from the commit before it."""
        if sighting.render is None or sighting.snapshot is None:
            return None, sighting.error
        if error := self._known_failure("tip", sighting):
            return None, sighting.error or error
        try:
            return await self._sync.revisions.at(self._sync.app, sighting.snapshot), sighting.error
        except GitsyncError as error:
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

    async def _at(self, revision: str) -> Revision:
        return await self._sync.revisions.at(self._sync.app, await self._sources.at(self._sync.app, revision))

    def _known_failure(self, which: str, about: object) -> GitsyncError | None:
        subject, error = self._failures.get(which, (None, None))
        same = subject is about or (isinstance(about, str) and subject == about)
        return error if same and self._sync.retry.seconds_left else None
