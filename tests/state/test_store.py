import asyncio
import base64
import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.model import marks
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import Commit
from gitsync.model.errors import StateError
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.source.objects import MAX_SUBJECT
from gitsync.state import encoding
from gitsync.state.client import Conflict, StateClient, StateForbidden
from gitsync.state.inventory import Entry, PruneCandidate, Run
from gitsync.state.record import Attempt, Claim, Drift, Hold, Record, Status
from gitsync.state.requests import Trigger, put_request
from gitsync.state.store import Store
from tests.cluster.helpers import in_turn
from tests.state.helpers import WEB, entries, new_store, put
from tests.support.faulty_proxy import Fault
from tests.support.waiting import async_eventually

NOW = datetime.now(UTC)
RECORD = "gitsync-app-shop"
CHUNKED = entries(2500)


def chunks_in(cluster, namespace):
    return {each["metadata"]["name"] for each in cluster.list("ConfigMap", namespace, marks.INVENTORY_OF)}


def crowded_status(keys, text):
    commit = Commit("a" * 40, text()[:MAX_SUBJECT], text()[:MAX_SUBJECT])
    fields = tuple(FieldChange(text(), text(), text(), "m" * 128) for _ in range(20))
    changes = tuple(Change(key, Action.UPDATE, fields, text(), note=text()) for key in keys[:100])
    return Status(
        commit=commit,
        message=text(),
        causes=tuple((key, text()) for key in keys[:100]),
        contested=tuple(keys),
        notices=(text(),) * 100,
        pending=changes,
        hold=Hold(id="1", reason=text(), since=NOW),
        drift=tuple(Drift(change=change, seen=NOW, reverted=True) for change in changes),
        history=(Attempt(commit=commit, started=NOW, message=text()),) * 100,
    )


async def test_a_record_reads_back_whole_and_an_unchanged_one_costs_no_write(cluster, client):
    entry = Entry(
        "v1", "jobs", "u", "d", "f", True, Run("k", "failed", "oom"), "r", PruneCandidate("a", "held", True)
    )
    written = await put(
        client,
        status=crowded_status([WEB], lambda: "naïve"),
        claim=Claim(holder="me", epoch=2),
        inventory=entries(3) | {WEB: entry},
        verdicts={WEB: Verdict(Health.DEGRADED, "crashed", final=True)},
    )
    store = new_store(client)
    assert await store.read_all() == [written]
    assert written.held() == [WEB]
    mark = cluster.mark()
    await store.write(written, replace(written))
    assert [each for each in cluster.requests_since(mark) if each.user_agent.startswith("gitsync/")] == []


@pytest.mark.parametrize("count", [1200, 10_000])
async def test_long_names_with_long_errors_always_fit(client, count):
    chance = random.Random(1)

    def noise(length):
        return base64.b32encode(chance.randbytes(length // 8 * 5 + 5)).decode().lower()[:length]

    def hexadecimal(length):
        return chance.randbytes(length // 2).hex()

    def error():
        return base64.b64encode(chance.randbytes(300)).decode()

    keys = [ObjectId("batch", "Job", noise(63), noise(253)) for _ in range(count)]
    inventory = {
        key: Entry(
            "v1", "jobs", hexadecimal(36), hexadecimal(28), hexadecimal(20), run=Run("k", "failed", error())
        )
        for key in keys
    }
    verdicts = dict.fromkeys(keys, Verdict(Health.DEGRADED, error(), final=True))
    # Quotes and control characters grow in JSON; a file's name that is not UTF-8 leaves surrogates.
    status = crowded_status(keys, lambda: '"\x01\\' * 20_000).but(message="bad\udcffname")
    await put(client, status=status, inventory=inventory, verdicts=verdicts)
    record = await new_store(client).read("shop")
    assert record.inventory == inventory
    assert [it.health for it in record.verdicts.values()] == [Health.DEGRADED] * count
    assert record.status.message == "bad?name"


async def test_one_change_rewrites_one_chunk_and_nothing_is_left_over(cluster, namespace, client):
    await put(client, inventory=CHUNKED)
    before = chunks_in(cluster, namespace)
    await put(client, inventory=CHUNKED | entries(1, "changed"))
    after = chunks_in(cluster, namespace)
    assert (len(before), len(before - after), len(after - before)) == (4, 1, 1)
    await put(client, inventory=entries(1))
    assert chunks_in(cluster, namespace) == set()
    await put_request(client, "shop", "trigger", Trigger())
    await new_store(client).delete(await put(client, inventory=CHUNKED))
    assert cluster.list("ConfigMap", namespace, marks.RECORD) == []


async def test_of_racing_writers_one_wins_and_the_losers_chunks_are_swept(cluster, namespace, client):
    for round_ in range(2):
        previous = await new_store(client).read("shop")
        rivals = [replace(previous, inventory=entries(1300, f"{round_}-{number}")) for number in range(4)]
        results = await asyncio.gather(
            *(new_store(client).write(previous, rival) for rival in rivals), return_exceptions=True
        )
        (winner,) = (result for result in results if not isinstance(result, Conflict))
        assert await new_store(client).read("shop") == winner
    with pytest.raises(Conflict):
        await new_store(client).delete(previous)
    last = await put(client, inventory=entries(1300))
    assert chunks_in(cluster, namespace) == set(encoding.chunk_names(last.stored))
    cluster.delete("ConfigMap", RECORD, namespace)
    with pytest.raises(Conflict):
        await new_store(client).write(last, replace(last, claim=Claim(epoch=1)))


async def test_a_lost_reply_is_no_conflict_and_a_failed_commit_changes_nothing(namespace, proxy, connect):
    client = StateClient(connect(proxy.kubeconfig), CONFIG_MAPS, namespace)
    for inventory in (entries(1), CHUNKED):
        proxy.before = in_turn(*[Fault.LOST_REPLY] * 2, when=lambda request: request.is_write)
        await put(client, inventory=inventory)
    proxy.before = lambda request: 403 if request.method == "PUT" else None
    with pytest.raises(StateForbidden, match=f"not allowed to write configmaps in namespace {namespace}"):
        await put(client, inventory=entries(2500, "changed"))
    assert (await new_store(client).read("shop")).inventory == CHUNKED


@pytest.mark.parametrize("fresh", [False, True])
async def test_chunks_replaced_during_a_read_are_not_damage(client, proxy, connect, fresh):
    await put(client, inventory=CHUNKED)
    loop, newer = asyncio.get_running_loop(), entries(2500, "newer")

    def write_meanwhile(request, _):
        if request.number == 1:
            asyncio.run_coroutine_threadsafe(put(client, inventory=newer), loop).result()

    proxy.after = write_meanwhile
    record = await Store(StateClient(connect(proxy.kubeconfig), CONFIG_MAPS, client.namespace)).read(
        "shop", fresh=fresh
    )
    assert not record.damaged
    assert record.inventory == newer


@pytest.mark.parametrize("harm", ["missing chunk", "swapped chunk", "status", "health"])
async def test_damage_is_never_read_as_a_smaller_inventory(cluster, namespace, client, harm):
    first, second, *_ = encoding.chunk_names((await put(client, inventory=CHUNKED)).stored)
    if harm.endswith("chunk"):
        cluster.delete("ConfigMap", first, namespace)
    if harm == "swapped chunk":
        other = cluster.get("ConfigMap", second, namespace)
        cluster.create(
            other
            | {"metadata": {"name": first, "namespace": namespace, "labels": other["metadata"]["labels"]}}
        )
    patches = {"status": {"data": {"status": "{"}}, "health": {"binaryData": {"health": "AAAA"}}}
    cluster.patch("ConfigMap", RECORD, namespace, patches.get(harm, {}))

    await put(client, claim=Claim(holder="me", epoch=9))
    record = await new_store(client).read("shop")
    assert (record.damaged, record.inventory, record.status.health) == (True, {}, Health.UNKNOWN)
    rebuilt = await put(client, inventory=CHUNKED, damaged=False)
    assert await new_store(client).read("shop") == rebuilt
    assert chunks_in(cluster, namespace) == set(encoding.chunk_names(rebuilt.stored))


async def test_a_running_daemon_notices_that_a_chunk_was_deleted(cluster, namespace, client):
    await client.load(watch=True)
    store = Store(client)
    record = await store.write(Record("shop"), Record("shop", inventory=CHUNKED))
    lost = encoding.chunk_names(record.stored)[0]
    cluster.delete("ConfigMap", lost, namespace)
    await async_eventually(lambda: not client.cached(lost))
    assert (await store.read("shop")).damaged


async def test_a_newer_format_is_refused_untouched(cluster, namespace, client):
    old = await put(client)
    await put_request(client, "shop", "trigger", Trigger())
    names = (RECORD, "gitsync-requests-shop")
    newer = [cluster.patch("ConfigMap", name, namespace, {"data": {"format": "2"}}) for name in names]
    for operation in (put(client), put_request(client, "shop", "trigger", None)):
        with pytest.raises(StateError, match=r"format 2, written by a newer gitsync.*Upgrade"):
            await operation
    with pytest.raises(Conflict):
        await new_store(client).write(old, replace(old, inventory=entries(1)))
    assert [cluster.get("ConfigMap", name, namespace) for name in names] == newer


async def test_a_missing_state_namespace_is_named(api):
    with pytest.raises(StateError, match="namespace nowhere, where gitsync keeps its state, does not exist"):
        await put(StateClient(api, CONFIG_MAPS, "nowhere"))
