import asyncio
from contextlib import asynccontextmanager

import pytest

from gitsync.cluster import api as api_module
from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.cluster.errors import ApiError
from gitsync.cluster.informer import Informer
from gitsync.cluster.shared_informers import SharedInformers
from gitsync.model.objects import dig
from tests.cluster.helpers import config_map, in_turn
from tests.support.faulty_proxy import Fault
from tests.support.waiting import async_eventually


def value_of(body):
    return dig(body, "data", "value")


@asynccontextmanager
async def informing(api, namespace, keep=value_of):
    changes = []
    informer = Informer(
        api, CONFIG_MAPS, namespace, {}, keep, lambda key, *it: changes.append((key.name, *it[:2]))
    )
    await informer.refresh()
    try:
        yield informer, changes
    finally:
        await informer.close()


def holding(informer, **values):
    return async_eventually(lambda: {key.name: value for key, value in informer.all().items()} == values)


async def test_each_change_is_heard_once_and_our_own_write_is_never_undone(cluster, namespace, api):
    large = "x" * 900_000
    cluster.apply(config_map(namespace, "a", value="1"))
    async with informing(api, namespace) as (informer, changes):
        cluster.apply(config_map(namespace, "a", value="2"))
        informer.note(cluster.apply(config_map(namespace, "a", value="3")))
        informer.follow()
        cluster.delete("ConfigMap", "a", namespace)
        cluster.apply(config_map(namespace, "b", value=large))
        await holding(informer, b=large)
    assert changes == [("a", None, "1"), ("a", "1", "3"), ("a", "3", None), ("b", None, large)]


@pytest.mark.parametrize(
    "fault", [Fault.EXPIRED_WATCH, Fault.EXPIRED_WATCH_EVENT, Fault.RESET, Fault.SERVER_ERROR]
)
async def test_what_changed_during_a_broken_watch_is_caught_up(cluster, namespace, proxy, connect, fault):
    for name in ("same", "changed", "deleted"):
        cluster.apply(config_map(namespace, name, value="1"))
    proxy.before = in_turn(fault, fault, when=lambda request: request.is_watch)
    async with informing(connect(proxy.kubeconfig), namespace) as (informer, changes):
        changes.clear()
        cluster.apply(config_map(namespace, "changed", value="2"))
        cluster.delete("ConfigMap", "deleted", namespace)
        informer.follow()
        await holding(informer, same="1", changed="2")
        cluster.apply(config_map(namespace, "new", value="1"))
        await holding(informer, same="1", changed="2", new="1")
    assert sorted(changes) == [("changed", "1", "2"), ("deleted", "1", None), ("new", None, "1")]


async def test_a_list_whose_next_page_has_expired_starts_again(
    cluster, namespace, proxy, connect, monkeypatch
):
    monkeypatch.setattr(api_module, "PAGE_SIZE", 2)
    for name in "abcde":
        cluster.apply(config_map(namespace, name, value="1"))
    proxy.before = in_turn(410, when=lambda request: "continue" in request.query)
    async with informing(connect(proxy.kubeconfig), namespace) as (_, changes):
        assert changes == [(name, None, "1") for name in "abcde"]
    assert sum("continue" not in request.query for request in proxy.requests) == 2


async def test_a_refused_watch_is_lost_and_reports_no_deletion(cluster, namespace, proxy, connect):
    cluster.apply(config_map(namespace, "a", value="1"))
    async with informing(connect(proxy.kubeconfig), namespace) as (informer, changes):
        proxy.before = lambda _: 403
        informer.follow()
        await async_eventually(lambda: informer.lost)
    assert changes == [("a", None, "1"), ("a", "1", "1")]


async def test_a_fault_in_its_reader_does_not_leave_a_stale_informer_trusted(cluster, namespace, api, caplog):
    async with informing(api, namespace, keep=lambda body: int(value_of(body) or 0)) as (informer, _):
        informer.follow()
        cluster.apply(config_map(namespace, "a", value="no number"))
        await async_eventually(lambda: informer.lost)
    assert "configmaps" in caplog.text


async def test_a_watch_outlives_a_restart_of_the_api_server(fresh_cluster, connect):
    api = connect(fresh_cluster.kubeconfig)
    for name in "ab":
        fresh_cluster.apply(config_map("default", name, value="1"))
    async with informing(api, "default") as (informer, changes):
        informer.follow()
        fresh_cluster.apply(config_map("default", "a", value="2"))
        await holding(informer, a="2", b="1")
        await asyncio.to_thread(fresh_cluster.sandbox.restart_api_server)
        await api.send("DELETE", CONFIG_MAPS.path("default", "a"))
        await holding(informer, b="1")
        assert not informer.lost
    assert changes[2:] == [("a", "1", "2"), ("a", "2", None)]


async def test_apps_share_one_list_and_a_tenant_falls_back_to_its_namespace(namespace, proxy, connect):
    api, everywhere = connect(proxy.kubeconfig), CONFIG_MAPS.path()
    proxy.before = lambda request: 403 if request.path == everywhere else None
    informers = SharedInformers(api, {}, value_of, print, wide=True, watching=False)
    assert (
        len(set(await asyncio.gather(*(informers.open(CONFIG_MAPS, namespace, api) for _ in range(20))))) == 1
    )
    assert [request.path for request in proxy.requests] == [everywhere, CONFIG_MAPS.path(namespace)]
    with pytest.raises(ApiError, match="forbidden"):
        await informers.open_as_app(CONFIG_MAPS, namespace, api.acting_as("nobody"))
    await informers.close()
