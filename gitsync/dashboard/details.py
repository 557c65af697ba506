"""One object in depth, with the user's own rights: what Git wants, how it differs, Events and logs."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import EVENTS, PODS
from gitsync.cluster.errors import ApiError
from gitsync.dashboard.actions import Asked, Session
from gitsync.dashboard.markup import macro
from gitsync.model.changes import Change
from gitsync.model.errors import GitsyncError
from gitsync.model.masks import Masks
from gitsync.model.objects import Json, ObjectId, dig
from gitsync.model.redact import mask, masking
from gitsync.state.views import AppView

MAX_EVENTS = 30
MAX_CONTAINERS = 8
LOG_LINES, LOG_BYTES = 200, 100_000
# It may have a repository to fetch and a chart to render.
GIT_SECONDS = 120


class Wanted(NamedTuple):
    """An object at the commit that its app last tried. With no YAML, Git does not have it."""

    yaml: str
    where: str
    changes: tuple[Change, ...]
    doubt: str = ""  # why the difference is not known


class Sources(NamedTuple):
    """What a page cannot do by itself. Each raises GitsyncError."""

    wanted: Callable[[AppView, ObjectId], Awaitable[Wanted]]
    cluster_of: Callable[[AppView], Api]
    # Masks the values of a pod's Secrets. False if some may not be read.
    protect_secrets_of: Callable[[Api, Json], Awaitable[bool]]


class _Object(Asked):
    group: str
    kind: str
    namespace: str
    name: str

    @property
    def id(self) -> ObjectId:
        return ObjectId(self.group, self.kind, self.namespace, self.name)


class Log(NamedTuple):
    title: str
    text: str
    trouble: str = ""


class Details:
    def __init__(self, session: Session, sources: Sources) -> None:
        self._session, self._sources = session, sources

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/ui/wanted", self._session.handler(_Object, self._wanted, GIT_SECONDS)),
            web.post("/api/ui/events", self._session.handler(_Object, self._events)),
            web.post("/api/ui/logs", self._session.handler(_Object, self._logs)),
        ]

    async def _wanted(self, asked: _Object) -> Json:
        view = await self._session.current(asked)
        return {"html": macro("dialogs.html", "wanted", await self._sources.wanted(view, asked.id), view)}

    async def _events(self, asked: _Object) -> Json:
        api = self._sources.cluster_of(await self._session.current(asked))
        about = {"kind": asked.kind, "name": asked.name}
        selector = ",".join(f"involvedObject.{key}={_escaped(text)}" for key, text in about.items())
        try:
            found = await api.items(EVENTS.path(asked.namespace or "default"), {"fieldSelector": selector})
        except ApiError as error:
            raise GitsyncError(f"Events are not shown: {error}") from None
        newest = sorted(found, key=_last_seen, reverse=True)[:MAX_EVENTS]
        return {"html": macro("dialogs.html", "events", [(_last_seen(each), each) for each in newest])}

    async def _logs(self, asked: _Object) -> Json:
        api, path = (
            self._sources.cluster_of(await self._session.current(asked)),
            PODS.path(asked.namespace, asked.name),
        )
        with masking(Masks()):
            try:
                pod = await api.get(path)
            except ApiError as error:
                raise GitsyncError(f"Logs are not shown: {error}") from None
            is_masked = False
            with suppress(GitsyncError):
                is_masked = await self._sources.protect_secrets_of(api, pod)
            logs = [await _log(api, path, *each) for each in _containers(pod)[:MAX_CONTAINERS]]
        return {"html": macro("dialogs.html", "logs", logs, is_masked)}


def _containers(pod: Json) -> list[tuple[str, bool]]:
    """Each name, and whether its earlier run is meant: that is the one which tells why it has crashed."""
    restarted = {
        each["name"]
        for field in ("containerStatuses", "initContainerStatuses")
        for each in dig(pod, "status", field) or ()
        if each.get("restartCount") and not dig(each, "state", "waiting")
    }
    names = [
        each["name"] for field in ("containers", "initContainers") for each in pod["spec"].get(field) or ()
    ]
    return [(name, is_earlier) for name in names for is_earlier in (False, True)[: 1 + (name in restarted)]]


async def _log(api: Api, pod: str, container: str, is_earlier: bool) -> Log:
    title = f"{container}, before its last restart" if is_earlier else container
    query = {"container": container, "previous": str(is_earlier).lower(), "tailLines": str(LOG_LINES)}
    try:
        text = await api.text(f"{pod}/log", query | {"limitBytes": str(LOG_BYTES)})
    except ApiError as error:
        return Log(title, "", mask(str(error)))
    # A line that is cut short may hold half a secret.
    return Log(title, mask(text.rpartition("\n")[0] if len(text.encode()) >= LOG_BYTES else text))


def _last_seen(event: Json) -> str:
    times = (event.get("lastTimestamp"), dig(event, "series", "lastObservedTime"), event.get("eventTime"))
    return str(next(filter(None, times), event["metadata"]["creationTimestamp"]))


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
