"""Finds recorded apps for the commands that show or operate them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gitsync.cli.output import result, say
from gitsync.cli.signals import run_async
from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.model.clock import now
from gitsync.model.errors import UsageError
from gitsync.operations.operation import Operation, user_of
from gitsync.operations.operator import Operator
from gitsync.state.overview import Overview
from gitsync.state.views import AppView

# Ages grow, suspensions end and daemons die without any event.
TICK_SECONDS = 1
SETTLE_SECONDS = 0.05
# A watch reconnects silently for ever, so it alone would show a lost cluster's last state as current.
PROBE_SECONDS = 10


@dataclass(frozen=True)
class Where:
    """The options that say where to look, in their order of precedence after the cluster's."""

    kubeconfig: str | None = None
    context: str | None = None
    state_namespace: str | None = None
    namespace: str | None = None
    config: Path | None = None


class Records:
    def __init__(self, api: Api, overview: Overview, namespace: str | None) -> None:
        self.overview, self.api, self._namespace = overview, api, namespace

    def apps(self) -> list[AppView]:
        return [view for view in self.overview.apps() if self._is_wanted(view)]

    def find(self, name: str) -> AppView | None:
        """Raises UsageError if several namespaces have an app of that name."""
        found = (self.overview.find(name, place) for place in self.overview.places_of(name))
        views = [view for view in found if view and self._is_wanted(view)]
        if len(views) > 1:
            return self.overview.app(name)
        return views[0] if views else None

    def app(self, name: str) -> AppView:
        if view := self.find(name):
            return view
        elsewhere = self.overview.app(name)
        raise UsageError(
            f"app {name} is recorded in {elsewhere.state_namespace}, not in {self._namespace}. Leave out -n"
        )

    def _is_wanted(self, view: AppView) -> bool:
        own = (each.status.target.namespace for each in (view, *view.targets))
        return self._namespace in (None, view.state_namespace, *own)

    async def changes(self) -> AsyncIterator[None]:
        """Yields at once, then at every change and every tick."""
        probed = time.monotonic()
        while True:
            change = self.overview.next_change()
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await change.wait()
            await asyncio.sleep(SETTLE_SECONDS)
            await self.overview.reconnect()
            if time.monotonic() - probed > PROBE_SECONDS:
                await self.api.get("/version")
                probed = time.monotonic()


def operate(where: Where, app: str, choose: Callable[[Operator], Operation]) -> None:
    async def run() -> Operation:
        async with open_records(where) as records:
            view = records.app(app)
            operation = choose(Operator(records.overview, view, await user_of(records.api), now()))
            await operation.carry_out(records.api, view.state_namespace)
            return operation

    operation = run_async(run())
    result(operation.done)
    for note in operation.notes:
        say(note)


@asynccontextmanager
async def open_records(where: Where, *, watch: bool = False) -> AsyncIterator[Records]:
    state_namespace = where.state_namespace
    only = None if state_namespace else where.namespace
    if where.config:
        from gitsync.config.load import load_settings

        configured = load_settings(where.config).state_namespace
        state_namespace = state_namespace or (None if only else configured)
    api = Api(Credentials(where.kubeconfig, where.context))
    try:
        overview = await Overview.open(api, state_namespace, watch=watch, fallback=only or "")
        try:
            yield Records(api, overview, only)
        finally:
            await overview.close()
    finally:
        await api.close()
