from dataclasses import replace

from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.model.objects import ObjectId
from gitsync.state.client import StateClient
from gitsync.state.inventory import Entry
from gitsync.state.store import Store

WEB = ObjectId("apps", "Deployment", "shop", "web")


def entries(count, digest="d"):
    return {
        WEB._replace(name=f"web-{n}"): Entry("v1", "deployments", f"uid-{n}", digest) for n in range(count)
    }


def new_store(client):
    """As another process would see the same state."""
    return Store(StateClient(client.api, CONFIG_MAPS, client.namespace))


async def put(client, app="shop", **changes):
    store = new_store(client)
    previous = await store.read(app)
    return await store.write(previous, replace(previous, **changes))
