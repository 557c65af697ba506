"""Records written to a real cluster, and a dashboard that reads them."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime

import aiohttp
import orjson

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.config.settings import Dashboard
from gitsync.dashboard.server import serve_dashboard
from gitsync.model.commit import Commit
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, SyncStatus
from gitsync.state.client import StateClient
from gitsync.state.inventory import Entry
from gitsync.state.overview import Overview
from gitsync.state.record import Record, Status, Target
from gitsync.state.store import Store

COMMIT = Commit("a1b2c3d4e5" * 4, "gitsync tests", "Raise the replicas")


class Stage:
    def __init__(self, cluster, namespace, http):
        self.cluster, self.namespace, self.http = cluster, namespace, http
        self.api = Api(Credentials(str(cluster.kubeconfig)))
        self.store = Store(StateClient(self.api, CONFIG_MAPS, namespace))
        self.url = None

    async def record(self, name, inventory=None, verdicts=None, store=None, **status):
        """Synced and healthy, unless `status` says otherwise."""
        store = store or self.store
        usual = {
            "target": Target(repo="https://git.example.com/deploy.git", namespace=self.namespace),
            "commit": COMMIT,
            "healthy_revision": COMMIT.revision,
            "sync": SyncStatus.SYNCED,
            "health": Health.HEALTHY,
            "since": datetime(2026, 1, 1, tzinfo=UTC),
        }
        record = Record(name, Status(**usual | status), inventory=inventory or {}, verdicts=verdicts or {})
        await store.write(await store.read(name), record)

    @asynccontextmanager
    async def dashboard(self, api=None, api_for=None, everywhere=False, sources=None, **settings):
        api = api or self.api
        async with AsyncExitStack() as stack:
            overview = await Overview.open(api, None if everywhere else self.namespace, watch=True)
            stack.push_async_callback(overview.close)
            settings = Dashboard.model_validate({"listen": "127.0.0.1:0"} | settings)
            self.url = await stack.enter_async_context(
                serve_dashboard(settings, overview, api, api_for, sources)
            )
            yield self.url

    async def get(self, path, method="GET", **options):
        async with self.http.request(method, self.url + path, **options) as response:
            return response.status, await response.text()

    async def shows(self, path, text):
        return text in (await self.get(path))[1]

    @asynccontextmanager
    async def stream(self, path="/events"):
        """Yields a function that waits for the next message."""
        async with self.http.get(self.url + path, read_bufsize=2**23) as response:

            async def next_message():
                return orjson.loads((await response.content.readuntil(b"\n\n")).removeprefix(b"data: "))

            yield next_message

    def id(self, kind, name, group=""):
        return ObjectId(group, kind, self.namespace, name)

    def apply(self, body):
        """The inventory of the applied object."""
        live = self.cluster.apply(body | {"metadata": body["metadata"] | {"namespace": self.namespace}})
        return {ObjectId.of(live): Entry("v1", live["kind"].lower() + "s", live["metadata"]["uid"])}


@asynccontextmanager
async def open_stage(cluster, namespace):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        stage = Stage(cluster, namespace, http)
        try:
            yield stage
        finally:
            await stage.api.close()


def pod_template(name, tag, **spec):
    container = {"name": name, "image": f"registry.example.com/{name}:{tag}"}
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}


def deployment(name, tag="1.0", replicas=1):
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name, tag),
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
