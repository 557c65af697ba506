"""Takes a push to the pollers that it concerns, on this replica or another."""

import asyncio
import secrets

from gitsync.config.app import App
from gitsync.daemon.roster import Roster
from gitsync.daemon.webhook import Push, short_ref
from gitsync.model.objects import ObjectId
from gitsync.state import layout
from gitsync.sync.digests import digest
from gitsync.sync.engine import Engine, source_of
from gitsync.sync.view.bells import Bell

PAUSE_SECONDS = 0.1
_NAME = layout.name_of(layout.WAKE)


class Waker:
    """Replicas share one ConfigMap with a key for each source. A new value means: poll it."""

    def __init__(self, engine: Engine, roster: Roster) -> None:
        self._engine, self._shelf, self._roster = engine, engine.store.shelf, roster
        self._seen = self._values()
        self._unsent: set[str] = set()
        self._bell = Bell()
        self._shelf.listeners.append(self._state_changed)

    def wake(self, push: Push) -> None:
        by_source = {(app.repo, app.ref): app for app in self._engine.settings.apps}
        keys = {_key(app) for app in by_source.values() if _concerns(push, app)}
        self._wake_here(keys)
        if len(self._roster.seats.held) < self._roster.seats.count:
            self._unsent |= keys
            self._bell.ring()

    async def relay(self) -> None:
        while True:
            rings = self._bell.rings
            for key in list(self._unsent):
                self._unsent.discard(key)
                value = self._seen[key] = secrets.token_hex(8)
                try:
                    await self._shelf.apply(
                        layout.config_map(layout.WAKE, "", self._shelf.namespace, {key: value}),
                        f"gitsync-{key}",
                    )
                except BaseException:
                    self._unsent.add(key)
                    raise
            await asyncio.sleep(PAUSE_SECONDS)
            await self._bell.wait(rings, None)

    def _state_changed(self, key: ObjectId) -> None:
        if key.name == _NAME:
            values, seen = self._values(), self._seen
            self._seen = values
            self._wake_here({source for source, value in values.items() if seen.get(source) != value})

    def _wake_here(self, keys: set[str]) -> None:
        for poller in self._roster.pollers:
            if _key(poller.app) in keys:
                poller.wake()

    def _values(self) -> dict[str, str]:
        return dict((self._shelf.cached(_NAME) or {}).get("data") or {})


def _key(app: App) -> str:
    return digest([source_of(app), app.ref])


def _concerns(push: Push, app: App) -> bool:
    """Which branch HEAD is, only the remote knows."""
    any_ref = not push.refs or app.ref in (None, "HEAD")
    return source_of(app) in push.repos and (any_ref or short_ref(app.ref or "") in push.refs)
