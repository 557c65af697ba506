import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.daemon import cluster_events
from gitsync.daemon.cluster_events import ClusterEvents
from gitsync.model.events import AlertKind
from gitsync.model.redact import protect
from gitsync.state import layout
from tests.daemon.test_logs import DRIFT, FINISHED, STARTED
from tests.support.faulty_proxy import Fault, FaultyProxy
from tests.support.waiting import async_eventually

RBAC = Path(__file__).parents[2] / "deploy/base/rbac.yaml"


@pytest.fixture(autouse=True)
def _patient_close(monkeypatch):
    """Tests count what is posted while closing, which a slow server would cut short."""
    monkeypatch.setattr(cluster_events, "CLOSE_SECONDS", 60)


@asynccontextmanager
async def posting(kubeconfig, namespace, uid=None):
    api = Api(Credentials(str(kubeconfig)))
    await api.get("/version")
    events = ClusterEvents(api, namespace, lambda _: uid)
    try:
        yield events
    finally:
        await events.close()
        await api.close()


def install_rights(cluster, namespace):
    cluster.kubectl("apply", "-n", namespace, "-f", RBAC)
    review = {"user": f"system:serviceaccount:{namespace}:gitsync"}
    review["resourceAttributes"] = {"namespace": namespace, "verb": "create", "resource": "events"}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return async_eventually(
        lambda: cluster.request("POST", path, json={"spec": review}).json()["status"]["allowed"]
    )


async def test_kubectl_describes_syncs_and_alerts_posted_with_the_installed_rights(cluster, namespace):
    await install_rights(cluster, namespace)
    record = cluster.create(layout.config_map(layout.APP, "shop", namespace, {}))["metadata"]
    protect("event-secret")
    async with posting(cluster.kubeconfig_for(namespace, "gitsync"), namespace, record["uid"]) as events:
        for event in (STARTED, replace(FINISHED, written={}), FINISHED, DRIFT):
            events(event)
        events(replace(DRIFT, kind=AlertKind.FAILED, message="event-secret \udcff" + "é" * 5000))
        events(replace(DRIFT, kind=AlertKind.LEFT_BEHIND))
    posted = cluster.list("Event", namespace)
    assert [(each["type"], each["reason"]) for each in posted] == [
        ("Normal", "SyncHealthy"),
        ("Warning", "Drift"),
        ("Warning", "Failed"),
        ("Normal", "LeftBehind"),
    ]
    assert posted[2]["message"].startswith("Failed at a1b2c3d. *** ?é")
    assert len(posted[2]["message"].encode()) <= 1024
    described = cluster.kubectl("describe", "configmap", "-n", namespace, record["name"])
    assert "Deployment shop/web (spec.replicas by kubectl)" in described


async def test_a_refusal_is_reported_once_and_events_resume_with_the_right(
    cluster, namespace, caplog, monkeypatch
):
    async with posting(cluster.kubeconfig_for(namespace, "gitsync"), namespace) as events:
        mark = cluster.mark()
        for _ in range(20):
            events(DRIFT)
        await async_eventually(lambda: caplog.messages)
        events(DRIFT)
    assert [each.code for each in cluster.requests_since(mark) if each.resource == "events"] == [403]
    (message,) = caplog.messages
    assert f"Cannot record Events in namespace {namespace}" in message

    monkeypatch.setattr(cluster_events, "REFUSAL_SECONDS", 0)
    async with posting(cluster.kubeconfig_for(namespace, "gitsync"), namespace) as events:
        events(DRIFT)
        await async_eventually(lambda: len(caplog.messages) == 2)
        await install_rights(cluster, namespace)
        events(DRIFT)
    assert len(cluster.list("Event", namespace)) == 1


async def test_a_flood_keeps_the_newest_and_the_warnings_each_posted_once(
    cluster, namespace, monkeypatch, caplog
):
    monkeypatch.setattr(cluster_events, "MAX_QUEUED", 2)
    with FaultyProxy(
        cluster.sandbox, before=lambda it: Fault.LOST_REPLY if it.number == 2 else None
    ) as proxy:
        async with posting(proxy.kubeconfig, namespace) as events:
            events(DRIFT)
            for number in range(1000):
                events(replace(FINISHED, app=f"app-{number}"))
    names = sorted(each["involvedObject"]["name"] for each in cluster.list("Event", namespace))
    assert names == ["gitsync-app-app-998", "gitsync-app-app-999", "gitsync-app-shop"]
    assert (proxy.faults[Fault.LOST_REPLY], caplog.messages) == (1, [])


async def test_closing_does_not_wait_for_a_silent_server(cluster, namespace, monkeypatch):
    monkeypatch.setattr(cluster_events, "CLOSE_SECONDS", 0.05)
    with FaultyProxy(cluster.sandbox, sorts=[Fault.STALL], stall_seconds=600) as proxy:
        async with asyncio.timeout(20), posting(proxy.kubeconfig, namespace) as events:
            proxy.rate = 1
            events(DRIFT)
            await async_eventually(lambda: proxy.faults)
    assert asyncio.all_tasks() == {asyncio.current_task()}
