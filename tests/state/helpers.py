from dataclasses import replace

from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.model.objects import ObjectId
from gitsync.state.inventory import Entry
from gitsync.state.shelf import Shelf
from gitsync.state.store import Store

WEB = ObjectId("apps", "Deployment", "shop", "web")


def entries(count, digest="d"):
    return {
        WEB._replace(name=f"web-{n}"): Entry("v1", "deployments", f"uid-{n}", digest) for n in range(count)
    }


def new_store(shelf):
    """As another process would see the same state."""
    return Store(Shelf(shelf.api, CONFIG_MAPS, shelf.namespace))


async def put(shelf, app="shop", **changes):
    store = new_store(shelf)
    previous = await store.read(app)
    return await store.write(previous, replace(previous, **changes))
