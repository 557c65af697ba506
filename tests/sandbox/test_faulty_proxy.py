"""Fault tests prove something only if the proxy really does what it counts."""

import ssl
from contextlib import contextmanager

import httpx
import orjson
import pytest

from tests.support.faulty_proxy import Fault, FaultyProxy

WATCH = {"watch": "true", "fieldSelector": "metadata.name=a"}


@pytest.fixture
def proxied(sandbox, namespace):
    @contextmanager
    def connect(**options):
        with (
            FaultyProxy(sandbox, **options) as proxy,
            httpx.Client(
                base_url=f"{proxy.server}/api/v1/namespaces/{namespace}",
                headers={"Authorization": f"Bearer {sandbox.token}"},
                verify=ssl.create_default_context(cafile=sandbox.ca_file),
                trust_env=False,
                timeout=30,
            ) as client,
        ):
            yield proxy, client

    return connect


def create(client, **options):
    return client.post("/configmaps", json={"metadata": {"name": "a"}}, **options)


def test_kubectl_works_through_its_kubeconfig(cluster, namespace):
    with FaultyProxy(cluster.sandbox) as proxy:
        cluster.kubectl(f"--kubeconfig={proxy.kubeconfig}", "-n", namespace, "create", "configmap", "a")
    assert cluster.get("ConfigMap", "a", namespace)
    assert [request.method for request in proxy.requests if request.is_write] == ["POST"]


def test_a_watch_streams_until_it_is_expired(proxied):
    with proxied() as (proxy, client), client.stream("GET", "/configmaps", params=WATCH) as watch:
        events = map(orjson.loads, watch.iter_lines())
        create(client)
        assert next(events)["type"] == "ADDED"
        proxy.expire_watches()
        assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]


@pytest.mark.parametrize(
    ("sort", "status", "retry_after"),
    [(Fault.THROTTLE, 429, "1"), (Fault.SERVER_ERROR, 500, None), (Fault.EXPIRED_WATCH, 410, None)],
)
def test_it_answers_with_errors(proxied, sort, status, retry_after):
    with proxied(rate=1, sorts=[sort]) as (proxy, client):
        response = client.get("/configmaps", params=WATCH)
    assert (response.status_code, response.headers.get("Retry-After")) == (status, retry_after)
    assert proxy.faults == {sort: 1}


def test_a_watch_can_expire_inside_a_200(proxied):
    with proxied(rate=1, sorts=[Fault.EXPIRED_WATCH_EVENT]) as (_, client):
        assert client.get("/configmaps").json()["kind"] == "ConfigMapList"
        response = client.get("/configmaps", params=WATCH)
    assert (response.status_code, response.json()["object"]["code"]) == (200, 410)


@pytest.mark.parametrize(("sort", "written"), [(Fault.RESET, False), (Fault.LOST_REPLY, True)])
def test_a_broken_connection_may_or_may_not_have_written(proxied, cluster, namespace, sort, written):
    broken = (httpx.ReadError, httpx.RemoteProtocolError)
    with proxied(rate=1, sorts=[sort]) as (_, client), pytest.raises(broken):
        create(client)
    assert bool(cluster.get("ConfigMap", "a", namespace)) == written


def test_a_stall_outlasts_the_client(proxied):
    with (
        proxied(rate=1, sorts=[Fault.STALL], stall_seconds=600) as (_, client),
        pytest.raises(httpx.ReadTimeout),
    ):
        create(client, timeout=httpx.Timeout(30, read=0.2))


def test_the_seed_decides_which_requests_fail(proxied):
    def statuses(seed):
        with proxied(rate=0.5, seed=seed, sorts=[Fault.THROTTLE, Fault.SERVER_ERROR]) as (_, client):
            return [client.get("/configmaps").status_code for _ in range(20)]

    first = statuses(1)
    assert set(first) == {200, 429, 500}
    assert first == statuses(1) != statuses(2)


def test_hooks_deny_a_request_and_see_the_outcome_of_another(proxied):
    seen = []
    with proxied(
        before=lambda request: 403 if request.number == 1 else None,
        after=lambda request, status: seen.append((request.number, status)),
    ) as (_, client):
        assert create(client).json()["reason"] == "Forbidden"
        assert create(client).status_code == 201
    assert seen == [(2, 201)]
