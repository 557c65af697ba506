"""`gitsync run`: puts the daemon's parts together, and takes them apart in order."""

import asyncio
import logging
from contextlib import AsyncExitStack

from gitsync import __version__
from gitsync.cluster.api import Api
from gitsync.config.base import SecretRef
from gitsync.config.settings import Settings
from gitsync.controller.family import parents_of
from gitsync.controller.manager import Manager
from gitsync.controller.queue import WorkQueue
from gitsync.daemon.cluster_events import ClusterEvents
from gitsync.daemon.configuration import Configuration
from gitsync.daemon.images import ImageUpdates
from gitsync.daemon.listener import serve_listener
from gitsync.daemon.metrics import Metrics
from gitsync.daemon.relay import Relay
from gitsync.daemon.webhook import webhook_handler
from gitsync.engine.runtime import Runtime, open_runtime
from gitsync.engine.setup import Setup
from gitsync.model import marks
from gitsync.model.clock import now
from gitsync.model.commit import Commit
from gitsync.model.events import Alert, AlertKind, Event, Listener
from gitsync.model.redact import redact
from gitsync.notify.lasting import lasting_alerts
from gitsync.notify.notifier import Notifier
from gitsync.state import layout
from gitsync.state.encoding import clip
from gitsync.state.overview import Overview

# In place of an app's name, in an alert.
_CONFIGURATION = "configuration"

_log = logging.getLogger(__name__)


async def run_daemon(setup: Setup, log: Listener) -> None:
    """Until cancelled."""
    listeners = [log]

    def emit(event: Event) -> None:
        for listener in listeners:
            listener(event)

    async with open_runtime(setup, emit, daemon=True) as runtime, AsyncExitStack() as stack:
        await runtime.make_state_namespace()
        await asyncio.gather(runtime.store.client.load(watch=True), runtime.leases.load(watch=True))
        daemon = _Daemon(runtime)
        events = ClusterEvents(runtime.api, runtime.store.namespace, daemon.record_uid)
        stack.push_async_callback(lambda: asyncio.gather(events.close(), daemon.notifier.close()))
        listeners += [daemon.metrics, daemon.notifier, events]
        await daemon.serve(stack)
        await runtime.lease.note(marks.LOOKING_SINCE, now().isoformat())
        await runtime.lease.acquire()
        _log.info(
            "gitsync %s is running, with its state in namespace %s", __version__, runtime.store.namespace
        )
        await daemon.run()


class _Daemon:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._overview = Overview(runtime.store.client, runtime.leases)
        self._manager = Manager(runtime, self._overview)
        self._refusal: list[Alert] = []
        self._relay = Relay(runtime, self._manager)
        self.metrics = Metrics(self._manager.statuses, lambda: bool(self._manager.election.held))
        settings = runtime.settings
        dashboard = (settings.dashboard and settings.dashboard.url) or ""
        self.notifier = Notifier(settings.notifications, self.metrics.on_delivery, dashboard, self._lasting)
        self._images = ImageUpdates(runtime, self._manager.election, self.metrics, self._relay.wake)
        self._manager.trees_moved = self._configure_listeners

    async def serve(self, stack: AsyncExitStack) -> None:
        runtime, settings = self._runtime, self._runtime.settings
        if settings.listen:
            webhook = webhook_handler(self._webhook_secrets, self._relay.wake)
            listener = serve_listener(
                settings.listen,
                webhook=webhook,
                metrics=self.metrics,
                why_not_alive=self._manager.why_stuck,
                why_not_ready=self._why_not_ready,
            )
            _log.info("listening on %s", await stack.enter_async_context(listener))
        if settings.dashboard:
            from gitsync.dashboard.server import serve_dashboard

            pages = serve_dashboard(settings.dashboard, self._overview, runtime.api, self._api_of)
            _log.info("the dashboard is at %s", await stack.enter_async_context(pages))

    async def run(self) -> None:
        watchers = WorkQueue[Configuration](Configuration.follow)
        if path := self._runtime.setup.config_path:
            watchers.add(Configuration(path, self._runtime.settings, self._use, self._refused))
        self._images.start()
        try:
            await self._manager.run()
        finally:
            await asyncio.gather(watchers.close(), self._relay.close(), self._images.close())

    def record_uid(self, app: str) -> str | None:
        body = self._runtime.store.client.cached(layout.name_of(layout.APP, app))
        return body["metadata"]["uid"] if body else None

    async def _use(self, settings: Settings) -> None:
        self._runtime.settings = settings
        self._runtime.tips.charts.mirrors.become(self._runtime.setup.mirrors_with(settings))
        self._configure_listeners()
        self._manager.configure()
        await self._manager.assign()

    async def _refused(self, cause: str) -> None:
        """With no cause, the file is good again."""
        self.metrics.on_config(not cause)
        await self._runtime.lease.note(marks.REFUSED, clip(redact(cause), 2000))
        text = f"it is refused, and the one before keeps running: {cause}" if cause else "it is loaded again"
        alert = Alert(
            AlertKind.FAILED if cause else AlertKind.RECOVERED, _CONFIGURATION, "", Commit(""), text, now()
        )
        self._refusal = [alert] if cause else []
        if 0 in self._manager.election.held:
            self._runtime.emit(alert)

    def _configure_listeners(self) -> None:
        self._images.configure()
        trees = self._runtime.registry.trees
        declared = trees.listeners.notifications if trees else ()
        self.notifier.reconfigure([*self._runtime.settings.notifications, *declared])

    def _lasting(self) -> dict[str, list[Alert]]:
        runtime, found = self._runtime, dict[str, list[Alert]]()
        for name, status in self._manager.statuses().items():
            if app := runtime.registry.apps.get(name):
                found[name] = lasting_alerts(name, status, parents_of(runtime, app))
        # Its targets speak for themselves. A fleet fails only where it cannot tell its newest revision.
        for name, fleet in runtime.registry.fleets.by_name.items():
            view = self._manager.election.covers(name) and self._overview.find(name, runtime.store.namespace)
            if view and view.progress:
                parents = parents_of(runtime, fleet.app)
                found[name] = lasting_alerts(name, view.record.status, parents) if view.progress.error else []
        own = {_CONFIGURATION: self._refusal} if 0 in self._manager.election.held else {}
        return self._images.lasting() | own | found

    def _webhook_secrets(self) -> list[SecretRef]:
        hook, trees = self._runtime.settings.webhook, self._runtime.registry.trees
        return [*([hook.secret] if hook else ()), *(trees.listeners.webhook_secrets if trees else ())]

    def _api_of(self, name: str) -> Api | None:
        app = self._runtime.registry.apps.get(name)
        return self._runtime.cluster(app.cluster).api if app else None

    def _why_not_ready(self) -> str:
        if not self._runtime.lease.valid:
            return "this process has no valid Lease; check its link to the API server"
        return "" if self._runtime.store.client.loaded else "the state cannot be read"
