"""`gitsync run`: puts the daemon's parts together, and takes them apart in order."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack

from gitsync import __version__
from gitsync.cluster.api import Api
from gitsync.config.settings import Settings
from gitsync.daemon.cluster_events import ClusterEvents
from gitsync.daemon.configuration import Configuration
from gitsync.daemon.listener import serve_listener
from gitsync.daemon.metrics import Metrics
from gitsync.daemon.roster import Roster
from gitsync.daemon.supervision import keep_running
from gitsync.daemon.wake import Waker
from gitsync.daemon.webhook import webhook_handler
from gitsync.model.events import Event, Listener
from gitsync.notify.notifier import Notifier
from gitsync.state import layout
from gitsync.state.overview import Overview
from gitsync.sync.engine import Engine, open_engine
from gitsync.sync.setup import Setup

# Longer than the election can spend retrying its requests.
STUCK_SECONDS = 300

_log = logging.getLogger(__name__)


async def run_daemon(setup: Setup, log: Listener) -> None:
    """Until cancelled."""
    listeners = [log]

    def emit(event: Event) -> None:
        for listener in listeners:
            listener(event)

    async with open_engine(setup, emit, daemon=True) as engine, AsyncExitStack() as stack:
        await engine.make_state_namespace()
        await asyncio.gather(engine.store.shelf.load(watch=True), engine.leases.load(watch=True))
        daemon = _Daemon(engine)
        events = ClusterEvents(engine.api, engine.store.namespace, daemon.record_uid)
        stack.push_async_callback(lambda: asyncio.gather(events.close(), daemon.notifier.close()))
        listeners += [daemon.metrics, daemon.notifier, events]
        await daemon.serve(stack)
        await engine.lease.acquire()
        _log.info(
            "gitsync %s is running, with its state in namespace %s", __version__, engine.store.namespace
        )
        await daemon.run()


class _Daemon:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._overview = Overview(engine.store.shelf, engine.leases)
        self._roster = Roster(engine, self._overview)
        self._waker = Waker(engine, self._roster)
        self.metrics = Metrics(self._roster.statuses, lambda: bool(self._roster.seats.held))
        self.notifier = Notifier(engine.settings.notifications, self.metrics.on_delivery)

    async def serve(self, stack: AsyncExitStack) -> None:
        engine, settings = self._engine, self._engine.settings
        if settings.listen:
            webhook = webhook_handler(
                lambda: hook.secret if (hook := engine.settings.webhook) else None, self._waker.wake
            )
            listener = serve_listener(
                settings.listen,
                webhook=webhook,
                metrics=self.metrics,
                why_not_alive=self._why_not_alive,
                why_not_ready=self._why_not_ready,
            )
            _log.info("listening on %s", await stack.enter_async_context(listener))
        if settings.dashboard:
            from gitsync.dashboard.server import serve_dashboard

            pages = serve_dashboard(settings.dashboard, self._overview, engine.api, self._api_of)
            _log.info("the dashboard is at %s", await stack.enter_async_context(pages))

    async def run(self) -> None:
        path = self._engine.setup.config_path
        async with asyncio.TaskGroup() as group:
            group.create_task(self._roster.run())
            group.create_task(keep_running(self._waker.relay))
            if path:
                configuration = Configuration(path, self._engine.settings, self._use, self.metrics.on_config)
                group.create_task(keep_running(configuration.follow))

    def record_uid(self, app: str) -> str | None:
        body = self._engine.store.shelf.cached(layout.name_of(layout.APP, app))
        return body["metadata"]["uid"] if body else None

    async def _use(self, settings: Settings) -> None:
        self._engine.settings = settings
        self.notifier.reconfigure(settings.notifications)
        await self._roster.reconcile()

    def _api_of(self, name: str) -> Api | None:
        app = self._engine.loader.known_apps(self._engine.settings.apps).get(name)
        return self._engine.cluster(app.cluster).api if app else None

    def _why_not_alive(self) -> str:
        stuck = time.monotonic() - self._roster.seats.last_tick > STUCK_SECONDS
        return "the election has stopped" if stuck else ""

    def _why_not_ready(self) -> str:
        if not self._engine.lease.valid:
            return "this process has no valid Lease; check its link to the API server"
        return "" if self._engine.store.shelf.loaded else "the state cannot be read"
