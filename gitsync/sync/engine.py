"""What all syncs of one process share. `sync`, `diff` and the daemon each open one of these."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.cluster.discovery import CONFIG_MAPS, LEASES
from gitsync.cluster.errors import ApiError
from gitsync.cluster.namespaces import create_namespace, is_missing, pod_namespace
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.model.events import Listener
from gitsync.render.renderer import Capabilities
from gitsync.source import urls
from gitsync.state.key import KeyKeeper
from gitsync.state.leases import Liveness, ProcessLease
from gitsync.state.record import Target
from gitsync.state.shelf import Shelf
from gitsync.state.store import Store
from gitsync.sync.digests import digest
from gitsync.sync.load import Loader
from gitsync.sync.prepare.trust import Bounds
from gitsync.sync.setup import Setup
from gitsync.sync.view.bells import Bells
from gitsync.sync.view.cluster import ClusterView


@dataclass(frozen=True)
class Destination:
    """Where an app's objects go, and as whom."""

    cluster: ClusterView
    api: Api
    target: Target
    bounds: Bounds


class Engine:
    def __init__(
        self, setup: Setup, api: Api, loader: Loader, namespace: str, emit: Listener, daemon: bool
    ) -> None:
        self.setup, self.settings = setup, setup.settings
        self.api, self.loader, self.emit, self.daemon = api, loader, emit, daemon
        self.store = Store(Shelf(api, CONFIG_MAPS, namespace))
        self.leases = Shelf(api.urgent(), LEASES, namespace)
        self.lease = ProcessLease(self.leases, self.settings.lease_duration, daemon=daemon)
        self.liveness = Liveness(self.leases)
        self.key = KeyKeeper(api, namespace)
        self.bells = Bells()
        self.configured_in = digest(str(setup.config_path.absolute())) if setup.config_path else ""
        self._clusters: dict[ClusterRef | None, ClusterView] = {}
        self._capabilities: dict[ClusterView, tuple[int, Capabilities]] = {}
        self._many_apps = daemon
        self._pod_namespace = pod_namespace() if daemon else None
        self._state_namespace_made, self._state_namespace_lock = False, asyncio.Lock()
        loader.state_namespace = namespace

    async def select(self, names: Sequence[str]) -> list[App]:
        apps = await self.loader.select(self.settings.apps, names)
        self._many_apps = self._many_apps or len({app.namespace for app in apps}) > 1
        return apps

    def cluster(self, ref: ClusterRef | None) -> ClusterView:
        if ref not in self._clusters:
            api = Api(Credentials(ref.kubeconfig or self.setup.kubeconfig, ref.context)) if ref else self.api
            self._clusters[ref] = ClusterView(
                api, self.store.namespace, self.bells, wide=self._many_apps, watching=self.daemon
            )
        return self._clusters[ref]

    async def destination(self, app: App) -> Destination:
        cluster = self.cluster(app.cluster)
        namespace = app.namespace or await cluster.api.default_namespace()
        user = None
        if app.service_account:
            home, _, name = app.service_account.rpartition("/")
            user = f"system:serviceaccount:{home or namespace}:{name}"
        server = await cluster.api.server()
        target = Target(
            repo=urls.display(app.repo),
            source=source_of(app),
            ref=app.ref,
            path=app.path,
            namespace=namespace,
            values=() if self.configured_in else app.helm.values_files,
            cluster="" if server == await self.api.server() else server,
            cluster_ref=app.cluster and app.cluster.model_dump(),
            service_account=user,
        )
        own = (None, None) if target.cluster else (self.store.namespace, self._pod_namespace)
        return Destination(cluster, cluster.api.acting_as(user), target, Bounds.of(app, namespace, *own))

    def lost_destination(self, app: App, recorded: Target) -> Destination:
        """For recording that another cluster's credentials cannot be read."""
        cluster = self.cluster(app.cluster)
        known = Target(repo=urls.display(app.repo), source=source_of(app), ref=app.ref, path=app.path)
        target = recorded if recorded.source else known
        bounds = Bounds.of(app, target.namespace, None, None)
        return Destination(cluster, cluster.api, target.but(cluster=target.cluster or "unknown"), bounds)

    async def capabilities(self, app: App) -> Capabilities:
        """For charts: the cluster's true version and APIs."""
        cluster = self.cluster(app.cluster)
        await cluster.discovery.refresh(max_age=60)
        version, known = await cluster.discovery.server_version(), self._capabilities.get(cluster)
        if known is None or known[0] != cluster.discovery.generation or known[1].version != version:
            served = cluster.discovery.resources()
            apis = {each.api_version for each in served} | {
                f"{each.api_version}/{each.kind}" for each in served
            }
            unavailable = cluster.discovery.unavailable
            known = self._capabilities[cluster] = (
                cluster.discovery.generation,
                Capabilities(version, unavailable | apis, unavailable),
            )
        return known[1]

    async def make_state_namespace(self) -> None:
        """Where we may not, the first write of state says what is missing."""
        async with self._state_namespace_lock:
            if not self._state_namespace_made:
                with suppress(ApiError):
                    if await is_missing(self.api, self.store.namespace):
                        await create_namespace(self.api, self.store.namespace)
                self._state_namespace_made = True

    async def close_unused_watches(self, seconds: float) -> None:
        await asyncio.gather(*(cluster.close_unused(seconds) for cluster in self._clusters.values()))

    async def close(self) -> None:
        await asyncio.gather(*(cluster.close() for cluster in self._clusters.values()))
        await self.lease.close()
        await asyncio.gather(self.store.shelf.close(), self.leases.close())
        await asyncio.gather(*(cluster.api.close() for ref, cluster in self._clusters.items() if ref))


def source_of(app: App) -> str:
    return "-" if app.repo == "-" else urls.canonical(app.repo)


@asynccontextmanager
async def open_engine(setup: Setup, listener: Listener, *, daemon: bool = False) -> AsyncIterator[Engine]:
    async with AsyncExitStack() as stack:
        api = Api(Credentials(setup.kubeconfig, setup.context))
        stack.push_async_callback(api.close)
        loader = Loader(listener, setup.stdin)
        stack.push_async_callback(loader.close)
        if not daemon and len(setup.settings.apps) == 1:
            loader.prefetch(setup.settings.apps[0])
        default = await api.default_namespace()
        namespace = setup.state_namespace or setup.settings.state_namespace or default
        engine = Engine(setup, api, loader, namespace, listener, daemon)
        stack.push_async_callback(engine.close)
        yield engine
