"""Takes a push to the sources that it concerns, on this replica or another."""

import secrets

from gitsync.config.app import App
from gitsync.controller.manager import Manager
from gitsync.controller.queue import WorkQueue
from gitsync.daemon.webhook import Push, short_ref
from gitsync.engine.digests import digest
from gitsync.engine.runtime import Runtime, source_of
from gitsync.model.objects import ObjectId
from gitsync.state import layout

PAUSE_SECONDS = 0.1
_NAME = layout.name_of(layout.WAKE)


class Relay:
    """Replicas share one ConfigMap with a key for each source. A new value means: poll it."""

    def __init__(self, runtime: Runtime, manager: Manager) -> None:
        self._runtime, self._client, self._manager = runtime, runtime.store.client, manager
        self._seen = self._values()
        self._unsent = WorkQueue(self._send)
        self._client.listeners.append(self._state_changed)

    def wake(self, push: Push) -> None:
        apps = (*self._runtime.settings.apps, *self._manager.polling.sources.values())
        by_source = {(app.repo, app.ref): app for app in apps}
        keys = {_key(app) for app in by_source.values() if _concerns(push, app)}
        self._wake_here(keys)
        election = self._manager.election
        for key in keys if len(election.held) < election.count else ():
            self._unsent.add(key, PAUSE_SECONDS)

    async def close(self) -> None:
        await self._unsent.close()

    async def _send(self, key: str) -> None:
        value = self._seen[key] = secrets.token_hex(8)
        body = layout.config_map(layout.WAKE, "", self._client.namespace, {key: value})
        await self._client.apply(body, f"gitsync-{key}")

    def _state_changed(self, key: ObjectId) -> None:
        if key.name == _NAME:
            values, seen = self._values(), self._seen
            self._seen = values
            self._wake_here({source for source, value in values.items() if seen.get(source) != value})

    def _wake_here(self, keys: set[str]) -> None:
        for source, app in self._manager.polling.sources.items():
            if _key(app) in keys:
                self._manager.polling.wake(source)

    def _values(self) -> dict[str, str]:
        return dict((self._client.cached(_NAME) or {}).get("data") or {})


def _key(app: App) -> str:
    return digest([source_of(app), app.ref])


def _concerns(push: Push, app: App) -> bool:
    """Which branch HEAD is, only the remote knows."""
    any_ref = not push.refs or app.ref in (None, "HEAD")
    return source_of(app) in push.repos and (any_ref or short_ref(app.ref or "") in push.refs)
