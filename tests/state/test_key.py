import asyncio

from gitsync.state.key import KeyKeeper, differs


async def test_processes_agree_on_one_key_and_a_new_key_reports_no_change(cluster, namespace, api):
    assert await KeyKeeper(api, namespace).get(create=False) is None
    assert cluster.list("Secret", namespace) == []
    keys = await asyncio.gather(*(KeyKeeper(api, namespace).get(create=True) for _ in range(5)))
    (sealed,) = {key.seal("one") for key in keys}
    assert differs(sealed, keys[0].seal("two"))
    assert not differs(sealed, sealed)
    assert not differs("", sealed)

    cluster.delete("Secret", "gitsync-key", namespace)
    resealed = (await KeyKeeper(api, namespace).get(create=True)).seal("one")
    assert resealed != sealed
    assert not differs(sealed, resealed)


async def test_a_caller_who_may_not_read_it_goes_without_and_asks_once(namespace, proxy, connect):
    keeper = KeyKeeper(connect(proxy.kubeconfig).acting_as("nobody"), namespace)
    assert [await keeper.get(create=True) for _ in range(3)] == [None] * 3
    assert len(proxy.requests) == 1
