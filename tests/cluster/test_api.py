import asyncio
import time
from contextlib import aclosing

import pytest

from gitsync.cluster import api as api_module
from gitsync.cluster import writes
from gitsync.cluster.discovery import CONFIG_MAPS, Discovery
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.cluster.schemas import Schemas
from gitsync.model.errors import ClusterUnreachable
from gitsync.model.objects import ObjectId
from tests.cluster.helpers import config_map, in_turn
from tests.support.faulty_proxy import Fault, FaultyProxy


async def test_a_write_survives_each_passing_fault(cluster, namespace, proxy, connect, monkeypatch):
    api = connect(proxy.kubeconfig)
    await api.get("/version")
    monkeypatch.setattr(api_module, "REQUEST_SECONDS", 0.5)
    proxy.stall_seconds = 600
    proxy.before = in_turn(Fault.SERVER_ERROR, Fault.RESET, Fault.STALL, Fault.LOST_REPLY)
    reply = await writes.apply(api, CONFIG_MAPS, config_map(namespace, "one", key="value"))
    assert reply.body["metadata"]["uid"] == cluster.get("ConfigMap", "one", namespace)["metadata"]["uid"]
    assert proxy.faults.total() == 4


async def test_a_throttled_request_waits_as_long_as_it_is_told(proxy, connect):
    arrivals, throttle = [], in_turn(Fault.THROTTLE)
    proxy.before = lambda request: arrivals.append(time.monotonic()) or throttle(request)
    assert "gitVersion" in await connect(proxy.kubeconfig).get("/version")
    first, second = arrivals
    assert second - first >= 1


async def test_retries_end_and_final_refusals_get_none(namespace, proxy, connect):
    api = connect(proxy.kubeconfig)
    with pytest.raises(ApiError) as misspelt:
        await writes.apply(api, CONFIG_MAPS, config_map(namespace, "one") | {"dta": {}})
    assert misspelt.value.breaks_schema
    assert await api.find(CONFIG_MAPS.path(namespace, "one")) is None
    with pytest.raises(ApiError, match='User "nobody" cannot list'):
        await api.acting_as("nobody").items(CONFIG_MAPS.path(namespace))
    assert len(proxy.requests) == 3
    proxy.before = lambda _: 503
    with pytest.raises(ApiError, match="Service Unavailable"):
        await api.send("GET", "/version", attempts=2)
    assert len(proxy.requests) == 5


async def test_closing_the_connections_ends_a_watch(cluster, namespace, api):
    async with aclosing(api.watch(CONFIG_MAPS.path(namespace), {}, "0")) as events, asyncio.timeout(30):
        await anext(events)  # The cluster's certificate authority.
        waiting = asyncio.ensure_future(anext(events))
        await api.close()
        with pytest.raises(ClusterUnreachable):
            await waiting


async def test_a_server_that_is_gone_is_named(sandbox, connect):
    with FaultyProxy(sandbox) as proxy:
        api = connect(proxy.kubeconfig)
    with pytest.raises(
        ClusterUnreachable, match=f"cannot reach the cluster at {proxy.server}: connection refused"
    ):
        await api.get("/version")


async def test_a_guard_stops_a_retry_but_not_reads_or_dry_runs(cluster, namespace, proxy, connect):
    def guard():
        if proxy.faults:
            raise LookupError

    api, body = connect(proxy.kubeconfig).guarded(guard), config_map(namespace, "one")
    proxy.before = in_turn(Fault.SERVER_ERROR)
    with pytest.raises(LookupError):
        await writes.apply(api, CONFIG_MAPS, body)
    assert (await writes.apply(api, CONFIG_MAPS, body, dry_run=True)).code == 201
    await writes.try_create(api, CONFIG_MAPS, body)
    assert await api.find(CONFIG_MAPS.path(namespace, "one")) is None


async def test_a_delete_takes_only_the_object_that_was_meant(cluster, namespace, api):
    stored = cluster.create(config_map(namespace, "one"))
    key, uid = ObjectId.of(stored), stored["metadata"]["uid"]
    cluster.patch("ConfigMap", "one", namespace, {"metadata": {"finalizers": ["example.com/wait"]}})
    for stale in (["another-uid"], [uid, stored["metadata"]["resourceVersion"]]):
        with pytest.raises(ApiError, match=r"Precondition failed|precondition"):
            await writes.delete(api, CONFIG_MAPS, key, *stale)
    assert "deletionTimestamp" in (await writes.delete(api, CONFIG_MAPS, key, uid))["metadata"]
    await writes.json_patch(api, CONFIG_MAPS, key, [{"op": "remove", "path": "/metadata/finalizers"}])
    assert await writes.delete(api, CONFIG_MAPS, key, uid) is None


async def test_a_fingerprint_moves_only_with_our_own_fields(cluster, namespace, api):
    discovery = Discovery(api)
    await discovery.refresh()
    services = discovery.find("", "Service")
    metadata = {"name": "web", "namespace": namespace}
    body = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
    ours = LiveObject(
        (await writes.apply(api, services, body | {"spec": {"ports": [{"port": 80, "name": "a"}]}})).body
    )
    labelled = LiveObject(cluster.patch("Service", "web", namespace, {"metadata": {"labels": {"a": "b"}}}))
    renamed = LiveObject(
        cluster.patch("Service", "web", namespace, {"spec": {"ports": [{"port": 80, "name": "b"}]}})
    )
    assert ours.fingerprint == labelled.fingerprint != renamed.fingerprint
    assert (labelled.applied_by_us, labelled.managers) == (True, ("kubectl-patch",))


async def test_discovery_and_schemas_describe_the_served_kinds(api):
    discovery = Discovery(api)
    await discovery.refresh()
    await discovery.refresh()
    assert discovery.generation == 1
    assert discovery.find("", "ConfigMap") == CONFIG_MAPS
    assert discovery.find("apps", "Nothing") is None
    assert discovery.find("autoscaling", "HorizontalPodAutoscaler", "v2beta1").version == "v2"
    schema = await Schemas(api).of(discovery.find("apps", "Deployment"))
    containers = schema.at(("spec", "template", "spec", "containers"))
    assert containers.is_list
    assert "image" in containers.fields()
