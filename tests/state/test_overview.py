import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from gitsync.cluster.discovery import CONFIG_MAPS, LEASES
from gitsync.model.commit import Commit
from gitsync.model.errors import UsageError
from gitsync.model.status import Health, SyncStatus
from gitsync.state import encoding
from gitsync.state.client import StateClient, StateForbidden
from gitsync.state.overview import Overview
from gitsync.state.record import Status, Target
from gitsync.state.requests import Suspension, put_request
from gitsync.state.tips import Tip, write_tip
from tests.state.helpers import entries, put
from tests.state.test_leases import holding
from tests.support.waiting import async_eventually

FIRST, SECOND, THIRD = ("a" * 40, "b" * 40, "c" * 40)
HEALTHY = Status(
    target=Target(source="host/repo"),
    daemon=True,
    commit=Commit(FIRST),
    healthy_revision=FIRST,
    sync=SyncStatus.SYNCED,
    health=Health.HEALTHY,
)
TIP = Tip(
    source="host/repo",
    commit=Commit(THIRD),
    parents={THIRD: (SECOND,), SECOND: (FIRST,)},
    unchanged={FIRST: ("shop", "failed", "elsewhere")},
)


@asynccontextmanager
async def opened(*arguments, **options):
    overview = await Overview.open(*arguments, **options)
    try:
        yield overview
    finally:
        await overview.close()


async def test_only_apps_that_a_commit_left_unchanged_inherit_it(cluster, client):
    statuses = {
        "shop": HEALTHY,
        "changed": HEALTHY,
        "failed": HEALTHY.but(healthy_revision=None, health=Health.DEGRADED),
        "elsewhere": HEALTHY.but(target=Target(source="host/repo", ref="next")),
    }
    for app, status in statuses.items():
        await put(client, app, status=status)
    await write_tip(client, TIP, "leader")
    mark = cluster.mark()
    await write_tip(client, TIP, "leader")
    async with opened(client.api, client.namespace) as overview:
        assert {
            view.name: (view.revision, overview.is_healthy_at(view, SECOND[:7])) for view in overview.apps()
        } == {
            "shop": (THIRD, True),
            "changed": (FIRST, False),
            "failed": (THIRD, False),
            "elsewhere": (FIRST, False),
        }
    ours = [each.verb for each in cluster.requests_since(mark) if each.user_agent.startswith("gitsync/")]
    assert ours == ["get", "list", "list"]


async def test_a_watching_overview_follows_records_requests_and_the_daemon(client):
    async with opened(client.api, client.namespace, watch=True) as overview:
        assert overview.daemon([]) == "none"
        change = overview.next_change()
        await put(client, status=HEALTHY, inventory=entries(2500))
        async with asyncio.timeout(20):
            await change.wait()
        (view,) = await async_eventually(overview.apps)
        assert (view.ok, len(view.as_json()["objects"]), overview.daemon([view])) == (True, 2500, "down")
        async with holding(client.api, client.namespace, 600):
            await async_eventually(lambda: overview.daemon([view]) == "running")
        await async_eventually(lambda: overview.daemon([view]) == "down")
        await write_tip(client, TIP, "leader")
        await put_request(client, "shop", "suspend", Suspension(since=datetime.now(UTC), reason="incident"))
        await async_eventually(lambda: overview.app("shop").status.sync is SyncStatus.SUSPENDED)
        assert (overview.app("shop").status.message, overview.app("shop").revision) == (
            "suspended: incident",
            THIRD,
        )
        with pytest.raises(UsageError, match="Did you mean shop"):
            overview.app("shopp")


async def test_an_unreadable_app_is_never_healthy_and_hides_no_other(cluster, namespace, client):
    for app in ("fine", "newer"):
        await put(client, app, status=HEALTHY)
    damaged = await put(client, "damaged", status=HEALTHY, inventory=entries(1300))
    cluster.delete("ConfigMap", encoding.chunk_names(damaged.stored)[0], namespace)
    cluster.patch("ConfigMap", "gitsync-app-newer", namespace, {"data": {"format": "2"}})
    async with opened(client.api, namespace) as overview:
        assert [view.name for view in overview.apps() if view.ok] == ["fine"]
        assert "cannot be read whole" in overview.app("damaged").status.message
        assert "Upgrade gitsync" in overview.app("newer").status.message


async def test_it_looks_everywhere_or_else_where_it_may(cluster, namespace, client, proxy, connect):
    app = f"twin-{namespace}"
    for place in (client, StateClient(client.api, CONFIG_MAPS, cluster.new_namespace())):
        await put(place, app)
    async with opened(client.api, None) as overview:
        with pytest.raises(UsageError, match="Choose one with --state-namespace"):
            overview.app(app)
    for resource in (CONFIG_MAPS, LEASES):
        proxy.before = lambda request, denied=resource: 403 if request.path == denied.path() else None
        async with opened(connect(proxy.kubeconfig), None, fallback=namespace) as overview:
            assert overview.names() == [(app, namespace)]
    with pytest.raises(StateForbidden, match=f"not allowed to read configmaps in namespace {namespace}"):
        await Overview.open(client.api.acting_as("nobody"), namespace)


async def test_reconnecting_opens_one_watch_and_drops_what_went_meanwhile(cluster, client, proxy, connect):
    await put(client, status=HEALTHY)
    await write_tip(client, TIP, "leader")
    watched = StateClient(connect(proxy.kubeconfig), CONFIG_MAPS, client.namespace)
    await watched.load(watch=False)
    overview = Overview(watched, StateClient(client.api, LEASES, client.namespace))
    assert overview.app("shop").revision == THIRD
    await watched.close()
    (tip,) = await client.of_sort("repo")
    await client.delete(tip["metadata"]["name"])
    await asyncio.gather(overview.reconnect(), overview.reconnect())
    revision = overview.app("shop").revision
    await overview.close()
    assert (revision, asyncio.all_tasks()) == (FIRST, {asyncio.current_task()})


async def test_a_shelf_that_was_only_listed_can_start_to_watch(client):
    await client.load(watch=False)
    await client.load(watch=True)
    await put(client)
    await async_eventually(lambda: client.cached("gitsync-app-shop"))
