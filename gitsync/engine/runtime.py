"""What all reconciles of one process share. `sync`, `diff` and the daemon each open one of these."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from gitsync.apps.registry import Registry
from gitsync.apps.tips import Tips
from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.cluster.discovery import CONFIG_MAPS, LEASES
from gitsync.cluster.errors import ApiError
from gitsync.cluster.namespaces import create_namespace, is_missing, pod_namespace
from gitsync.cluster.versions import why_unsupported
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.engine.context import Context
from gitsync.engine.digests import digest
from gitsync.engine.observe.cluster import ClusterView, Subscriptions
from gitsync.engine.observe.live import LiveView
from gitsync.engine.prepare.trust import Bounds
from gitsync.engine.setup import Setup
from gitsync.engine.to_come import ToCome
from gitsync.model.errors import GitsyncError
from gitsync.model.events import Listener, Notice
from gitsync.render.renderer import Renderer
from gitsync.source import urls
from gitsync.state.client import StateClient
from gitsync.state.key import DigestKey, KeyKeeper
from gitsync.state.leases import Liveness, ProcessLease
from gitsync.state.record import Record, Target
from gitsync.state.store import Store


@dataclass(frozen=True)
class Destination:
    """Where an app's objects go, and as whom."""

    cluster: ClusterView
    api: Api
    target: Target
    bounds: Bounds
    error: GitsyncError | None = None  # it is another cluster, and cannot be used

    @property
    def is_remote(self) -> bool:
        return bool(self.target.cluster or self.error)


class Runtime:
    def __init__(
        self, setup: Setup, api: Api, tips: Tips, namespace: str, emit: Listener, daemon: bool
    ) -> None:
        self.setup, self.settings = setup, setup.settings
        self.api, self.tips, self.emit, self.daemon = api, tips, emit, daemon
        self.registry, self.renderer = Registry(tips, emit, namespace), Renderer(emit, tips.charts)
        self.store = Store(StateClient(api, CONFIG_MAPS, namespace))
        self.leases = StateClient(api.urgent(), LEASES, namespace)
        self.lease = ProcessLease(self.leases, self.settings.lease_duration, daemon=daemon)
        self.liveness = Liveness(self.leases)
        self.subscriptions = Subscriptions()
        self.configured_in = digest(str(setup.config_path.absolute())) if setup.config_path else ""
        self.clusters: dict[ClusterRef | None, ClusterView] = {}
        self.spans_namespaces, self.to_come = daemon, ToCome()
        self._key = KeyKeeper(api, namespace)
        self._pod_namespace = pod_namespace()
        self._state_namespace_made, self._state_namespace_lock = False, asyncio.Lock()
        self.registry.fleets.follows_stages = daemon
        self.registry.configure(self.settings)

    def cluster(self, ref: ClusterRef | None) -> ClusterView:
        if ref not in self.clusters:
            api = Api(Credentials(ref.kubeconfig or self.setup.kubeconfig, ref.context)) if ref else self.api
            self.clusters[ref] = ClusterView(
                api,
                self.store.namespace,
                self.subscriptions,
                wide=self.spans_namespaces,
                watching=self.daemon,
            )
        return self.clusters[ref]

    async def destination(self, app: App) -> Destination:
        cluster = self.cluster(app.cluster)
        default, user = await cluster.api.default_namespace(), None
        namespace = app.namespace or default
        if limits := next((each for each in (*app.limits_above, app.limits) if each.service_account), None):
            home, _, name = (limits.service_account or "").rpartition("/")
            user = f"system:serviceaccount:{home or limits.namespace or default}:{name}"
        server = await cluster.api.server()
        target = Target(
            repo=urls.display(app.repo),
            source=source_of(app),
            ref=app.recorded_ref,
            path=app.path,
            namespace=namespace,
            values=() if self.configured_in else app.helm.values_files,
            cluster="" if server == await self.api.server() else server,
            cluster_ref=app.cluster and app.cluster.model_dump(),
            service_account=user,
        )
        # A pipeline's pod may be told to deploy beside itself.
        pod = (
            self._pod_namespace
            if self.daemon or app.declared or app.namespace != self._pod_namespace
            else None
        )
        own = (None, None) if target.cluster else (self.store.namespace, pod)
        return Destination(cluster, cluster.api.acting_as(user), target, Bounds.of(app, default, *own))

    def unusable_destination(self, app: App, recorded: Target, error: GitsyncError) -> Destination:
        cluster = self.cluster(app.cluster)
        known = Target(
            repo=urls.display(app.repo),
            source=source_of(app),
            ref=app.recorded_ref,
            path=app.path,
            cluster="unknown",
        )
        target = recorded if recorded.source else known
        return Destination(cluster, cluster.api, target, Bounds.of(app, target.namespace, None, None), error)

    def context(
        self,
        app: App,
        destination: Destination,
        key: DigestKey | None,
        notice: Callable[[str], None],
        adopt: bool = False,
        is_outdated: Callable[[], bool] | None = None,
    ) -> Context:
        return Context(
            app=app,
            target=destination.target,
            bounds=destination.bounds,
            is_remote=destination.is_remote,
            unusable=destination.error,
            cluster=destination.cluster,
            api=destination.api,
            live=LiveView(destination.cluster, destination.api, self.store.namespace),
            state_namespace=self.store.namespace,
            hand_managers=tuple(self.settings.hand_managers),
            key=key,
            adopt=adopt,
            is_daemon=self.daemon,
            is_trusted=self.setup.is_trusted,
            notice=notice,
            is_outdated=is_outdated,
            namespaces_to_come=self.to_come.namespaces,
        )

    @property
    def known_key(self) -> DigestKey | None:
        return self._key.known

    async def key(self, *, create: bool) -> DigestKey | None:
        if create:
            await self.make_state_namespace()
        return await self._key.get(create=create)

    async def make_state_namespace(self) -> None:
        """Where we may not, the first write of state says what is missing."""
        async with self._state_namespace_lock:
            if not self._state_namespace_made:
                with suppress(ApiError):
                    if await is_missing(self.api, self.store.namespace):
                        await create_namespace(self.api, self.store.namespace)
                self._state_namespace_made = True

    async def is_claimed(self, record: Record) -> bool:
        """Whether another living process is writing the app's objects."""
        holder = record.claim.holder
        return holder not in ("", self.lease.holder) and await self.liveness.is_alive(holder)

    def has_left(self, record: Record) -> bool:
        """Whether the app has left the configuration."""
        status = record.status
        same_configuration = bool(status.configured_in) and status.configured_in == self.configured_in
        was_ours = status.left_behind or (status.daemon and self.daemon) or same_configuration
        return was_ours and not self.registry.may_have(
            record.name, status.lineage.root if status.lineage else None
        )

    async def close(self) -> None:
        await self.registry.close()
        await asyncio.gather(*(cluster.close() for cluster in self.clusters.values()))
        await self.lease.close()
        await asyncio.gather(self.store.client.close(), self.leases.close())
        await asyncio.gather(*(cluster.api.close() for ref, cluster in self.clusters.items() if ref))


def source_of(app: App) -> str:
    return "-" if app.repo == "-" else urls.canonical(app.repo)


async def _tell_if_too_old(api: Api, listener: Listener) -> None:
    with suppress(GitsyncError):  # The work itself says what is wrong with the cluster.
        version = (await api.send("GET", "/version", attempts=1)).body.get("gitVersion")
        if cause := why_unsupported(str(version)):
            listener(Notice("gitsync", cause))


@asynccontextmanager
async def open_runtime(setup: Setup, listener: Listener, *, daemon: bool = False) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        api = Api(Credentials(setup.kubeconfig, setup.context))
        stack.push_async_callback(api.close)
        tips = Tips(listener, setup.stdin, setup.mirrors_with(setup.settings))
        stack.push_async_callback(tips.close)
        if not daemon and len(setup.settings.apps) == 1 and not setup.settings.apps[0].is_fleet:
            tips.fetch_once(setup.settings.apps[0])  # Git works while the credentials load.
        default = await api.default_namespace()
        namespace = setup.state_namespace or setup.settings.state_namespace or default
        runtime = Runtime(setup, api, tips, namespace, listener, daemon)
        stack.push_async_callback(runtime.close)
        stack.callback(asyncio.create_task(_tell_if_too_old(api, listener)).cancel)
        yield runtime
