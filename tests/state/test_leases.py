from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from gitsync.cluster.discovery import LEASES
from gitsync.state.client import StateClient
from gitsync.state.leases import LeaseLost, Liveness, ProcessLease, is_overdue
from tests.cluster.helpers import in_turn
from tests.support.faulty_proxy import Fault
from tests.support.waiting import async_eventually


@asynccontextmanager
async def holding(api, namespace, seconds):
    lease = ProcessLease(StateClient(api, LEASES, namespace), seconds, daemon=True)
    await lease.acquire()
    try:
        yield lease
    finally:
        await lease.close()


def test_all_who_ask_in_the_same_second_agree_on_whether_a_lease_is_overdue():
    lease = {"spec": {"renewTime": "1970-01-01T00:00:00.020000Z", "leaseDurationSeconds": 6}}
    assert [is_overdue(lease, now) for now in (9.0, 9.01, 9.03, 9.99, 10.0)] == [False] * 4 + [True]


async def test_a_renewal_outlives_a_lost_reply_and_closing_frees_the_claim(
    api, namespace, proxy, connect, monkeypatch
):
    # With the clock stopped, only a mishandled reply can end the term.
    monkeypatch.setattr("gitsync.state.leases.time", SimpleNamespace(monotonic=lambda: 1.0))
    others = Liveness(StateClient(api, LEASES, namespace))
    proxy.before = in_turn(Fault.LOST_REPLY, Fault.LOST_REPLY, when=lambda request: request.method == "PUT")
    async with holding(connect(proxy.kubeconfig), namespace, 3) as lease:
        holder, guard = lease.holder, lease.guard()
        await async_eventually(lambda: sum(request.method == "PUT" for request in proxy.requests) >= 4)
        guard()
        assert await others.is_alive(holder)
    assert not await others.is_alive(holder)
    with pytest.raises(LeaseLost):
        guard()


async def test_a_process_cut_off_stops_before_it_is_judged_dead_and_returns_as_another(
    api, namespace, proxy, connect
):
    others = Liveness(StateClient(api, LEASES, namespace))
    async with holding(connect(proxy.kubeconfig), namespace, 1) as lease:
        proxy.before = lambda _: Fault.RESET
        holder, guard = lease.holder, lease.guard()

        async def judged_dead():
            dead = not await others.is_alive(holder)
            assert not (dead and lease.valid)
            return dead

        await async_eventually(judged_dead)
        proxy.before = None
        await async_eventually(lambda: lease.valid)
        await async_eventually(lambda: others.is_alive(lease.holder))  # So short a term may lapse again.
        assert not await others.is_alive(holder)
        with pytest.raises(LeaseLost):
            guard()


async def test_a_deleted_lease_ends_the_term(cluster, api, namespace):
    async with holding(api, namespace, 2) as lease:
        holder, guard = lease.holder, lease.guard()
        cluster.delete("Lease", holder.partition("/")[0], namespace)
        (again,) = await async_eventually(lambda: cluster.list("Lease", namespace))
        assert again["spec"]["holderIdentity"] != holder
        with pytest.raises(LeaseLost):
            guard()


async def test_a_long_dead_holder_costs_no_wait_and_a_stale_copy_kills_nobody(cluster, api, namespace):
    stale = StateClient(api, LEASES, namespace)
    await stale.load(watch=False)
    async with holding(api, namespace, 600) as lease:
        assert await Liveness(stale).is_alive(lease.holder)
        long_ago = {"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}}
        cluster.patch("Lease", lease.holder.partition("/")[0], namespace, long_ago)
        assert not await Liveness(StateClient(api, LEASES, namespace)).is_alive(lease.holder)
