"""The terminal, its JSON, the API, the pages and the metrics, held against each other over every state."""

import asyncio
import itertools
import os
import signal
from collections import Counter
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import orjson
import pytest
from playwright.async_api import expect
from prometheus_client.parser import text_string_to_metric_families

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.cluster.discovery import CONFIG_MAPS, LEASES
from gitsync.daemon.metrics import Metrics
from gitsync.dashboard import link
from gitsync.model import marks
from gitsync.model.commit import Commit
from gitsync.model.status import Health, SyncStatus, Verdict
from gitsync.state.client import StateClient
from gitsync.state.inventory import Entry, PruneCandidate
from gitsync.state.leases import ProcessLease
from gitsync.state.overview import Overview
from gitsync.state.record import AutomaticPin, Hold, Lineage, Waiting
from gitsync.state.requests import Approval, Pin, Suspension, put_request
from gitsync.state.store import Store
from tests.dashboard.stage import deployment, open_stage
from tests.dashboard.test_browser import names
from tests.support.browser import open_live
from tests.support.cli import gitsync
from tests.support.silence import TcpProxy
from tests.support.waiting import async_eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

NOW = datetime.now(UTC)
REQUESTS = {
    "plain": {},
    "suspended": {"suspend": Suspension(since=NOW, by="admin")},
    "asked": {
        "suspend": Suspension(since=NOW),
        "pin": Pin(revision="b" * 40, by="admin"),
        "approve": Approval(hold="1", by="admin"),
    },
}
READ_ROWS = """() => [...document.querySelectorAll("#rows > li")].map((row) => [
  row.dataset.app, row.dataset.tone,
  row.querySelector(".sync").textContent, row.querySelector(".health").textContent,
  [...row.querySelectorAll(".cause")].map((each) => each.textContent)])"""


async def living_daemon(stack, api, namespace):
    lease = ProcessLease(StateClient(api, LEASES, namespace), 60, daemon=True)
    await lease.acquire()
    stack.push_async_callback(lease.close)
    return lease


async def record_every_state(stage):
    web, data = stage.id("Deployment", "web", "apps"), stage.id("PersistentVolumeClaim", "data")
    recorded = [each for each in SyncStatus if each is not SyncStatus.SUSPENDED]
    for sync, health, asked in itertools.product(recorded, Health, REQUESTS):
        name, inventory, status = (
            f"{sync}-{health}-{asked}".lower(),
            {web: Entry("v1", "deployments", "uid")},
            {},
        )
        if sync is SyncStatus.HELD:
            inventory[data] = Entry("v1", "x", "uid", prune=PruneCandidate("a", "held", False))
            status = {"hold": Hold(id="1", reason="it takes a volume", since=NOW)}
        elif sync is SyncStatus.FAILED:
            status = {"message": "the render failed"}
        elif sync is SyncStatus.OUT_OF_SYNC:
            status = {
                "waiting": Waiting(commit=Commit("d" * 40, "tests", "Wait"), because="no window is open")
            }
        else:
            status = {"pin": AutomaticPin(revision="b" * 40, failed_revision="c" * 40, failed_render="x")}
        verdicts = {web: Verdict(health, "its pods say so")}
        await stage.record(name, inventory, verdicts, sync=sync, health=health, daemon=True, **status)
        for sort, request in REQUESTS[asked].items():
            await put_request(stage.store.client, name, sort, request)


async def test_all_surfaces_tell_the_same_of_every_state(stage, page, cluster):
    await record_every_state(stage)
    where = ("--state-namespace", stage.namespace)
    async with AsyncExitStack() as stack:
        await living_daemon(stack, stage.api, stage.namespace)
        url = await stack.enter_async_context(stage.dashboard())
        listing, text = (gitsync("status", *where, *more, cluster=cluster) for more in (("-o", "json"), ()))
        apps = {each["name"]: each for each in listing.json["apps"]}
        assert (len(apps), orjson.loads((await stage.get("/api/v1/apps"))[1])) == (60, listing.json)

        views = (await Overview.open(stage.api, stage.namespace)).apps()
        scraped = Metrics(lambda: {each.name: each.status for each in views}, bool).render().decode()
        gauges = {
            (each.name, *each.labels.values())
            for family in text_string_to_metric_families(scraped)
            for each in family.samples
        }
        blocks = {each.split()[0]: each for each in text.out.replace("\n  ", " ").splitlines() if each}
        await open_live(page, url)
        rows = await page.evaluate(READ_ROWS)
        assert [row[0] for row in rows] == [name for name in blocks if name in apps]
        for name, tone, sync, health, lines in rows:
            app = apps[name]
            assert (tone, sync, health) == (app["state"], app["sync"], app["health"])
            assert {("gitsync_app_sync", name, sync), ("gitsync_app_health", name, health)} <= gauges
            assert blocks[name].split()[1:3] == [sync, health]
            assert all(each in blocks[name] for each in (*app["causes"], *app["conditions"], app["next"]))
            assert lines == [*([] if tone == "healthy" else app["causes"][:1]), *app["conditions"]]
            assert (tone == "failing") == (health == "Degraded" or name.startswith("failed"))
            assert tone != "failing" or app["causes"]
            detail = (await stage.get(f"/apps/{name}"))[1]
            assert app["next"] in detail.replace("<code>", "`").replace("</code>", "`")
        for field in ("sync", "health"):
            for word, count in Counter(each[field] for each in apps.values()).items():
                await expect(page.locator(f"#{field}-{word} b")).to_have_text(str(count))
        await page.click("#sync-Held")
        await page.click("#health-Degraded")
        await expect(names(page)).to_have_text(["held-degraded-plain"])

    asked = apps["held-healthy-asked"]
    assert asked["conditions"][1:] == [
        "A rollback to bbbbbbb was requested by admin. It waits until it is resumed",
        "The prune was approved by admin. It waits until it is resumed",
    ]
    assert "--keep-pin" in asked["next"]
    assert "rollback" not in apps["synced-degraded-plain"]["next"]


async def test_children_stand_under_their_parent_which_shows_the_worst(stage, page):
    def child_of(parent):
        return Lineage(parent=parent, root="root", kind="App", name="any")

    await stage.record("a-neighbour", health=Health.PROGRESSING)
    await stage.record("root", children=2)
    await asyncio.gather(*(stage.record(name, lineage=child_of("root")) for name in ("db", "team")))
    await stage.record("web", lineage=child_of("team"))
    async with stage.dashboard() as url:
        await open_live(page, url)
        await expect(names(page)).to_have_text(["a-neighbour", "root", "db", "team", "web"])
        await stage.record("web", lineage=child_of("team"), health=Health.DEGRADED)
        await expect(names(page)).to_have_text(["root", "team", "web", "db", "a-neighbour"])
        await expect(page.locator("[data-app=root]")).to_contain_text("Below it, web is failing")


async def test_search_puts_names_and_states_first_and_finds_all_that_is_shown(stage, page):
    await stage.record("held-up", sync=SyncStatus.FAILED)
    await stage.record("held")
    await stage.record(
        "other", stage.apply(deployment("web", "missing")), commit=Commit("c" * 40, "", "It held")
    )
    async with stage.dashboard() as url:
        await open_live(page, url)
        await page.keyboard.type("/held")
        await expect(names(page)).to_have_text(["held-up", "held"])
        await page.click("#more")
        await expect(names(page)).to_have_text(["held-up", "held", "other"])
        await page.press("#search", "Enter")
        await expect(page.locator("h1")).to_have_text("held")
        await open_live(page, f"{url}/apps/other/?q=ImagePullBackOff")
        await expect(page.locator("#rows > li")).to_have_count(1)
        assert await stage.get("/", "HEAD") == (200, "")


async def test_long_names_differ_and_the_screen_follows_the_focused_row(stage, page):
    long = [f"{'n' * 58}-{end}" for end in "ab"]
    await asyncio.gather(
        *(stage.record(name) for name in (*long, *(f"app-{number}" for number in range(40))))
    )
    async with stage.dashboard() as url:
        await open_live(page, url)
        assert await names(page).last.evaluate(
            "(name) => name.parentElement.scrollWidth <= name.parentElement.clientWidth"
        )
        await page.focus(f"[data-app={long[1]}] a")
        await stage.record(long[1], health=Health.DEGRADED)
        await expect(names(page).first).to_have_text(long[1])
        await expect(page.locator(":focus")).to_be_in_viewport()
        await page.evaluate("""() => { Object.defineProperty(document, "hidden", {value: true});
            document.dispatchEvent(new Event("visibilitychange")); }""")
        assert (await page.title()).startswith("Not live since")


async def test_only_the_apps_that_nobody_vouches_for_are_marked(stage, page, cluster):
    other, prefix = cluster.new_namespace(), stage.namespace
    await stage.record(f"{prefix}-live", daemon=True)
    await stage.record(f"{prefix}-by-hand")
    await stage.record(
        f"{prefix}-orphan", daemon=True, store=Store(StateClient(stage.api, CONFIG_MAPS, other))
    )
    marked = page.locator(f"#rows > li.stale[data-app^={prefix}] .who b")
    async with AsyncExitStack() as stack:
        lease = await living_daemon(stack, stage.api, stage.namespace)
        await open_live(page, await stack.enter_async_context(stage.dashboard(everywhere=True)))
        await expect(marked).to_have_text([f"{prefix}-by-hand", f"{prefix}-orphan"])
        await expect(page.locator("#alarm")).to_contain_text(other)
        await expect(page.locator("#alarm")).not_to_contain_text(prefix)
        await lease.note(marks.LOOKING_SINCE, datetime.now(UTC).isoformat())
        await expect(marked).to_have_count(3)
        shown = gitsync("status", f"{prefix}-live", cluster=cluster)
        assert (shown.code, "has just started" in shown.out) == (1, True)
        await lease.note(marks.LOOKING_SINCE, "")
        await expect(marked).to_have_count(2)


async def test_a_watch_that_died_in_silence_is_found_out(stage, sandbox, monkeypatch):
    for name, seconds in {"CHECK_SECONDS": 0.1, "PATIENCE_SECONDS": 1, "RECORDS_SECONDS": 0}.items():
        monkeypatch.setattr(link, name, seconds)
    await stage.record("shop")
    with TcpProxy(sandbox) as proxy:
        api = Api(Credentials(str(proxy.kubeconfig)))
        async with stage.dashboard(api):
            await async_eventually(lambda: stage.shows("/api/v1/apps", '"Healthy"'))
            proxy.forget_connections()
            await stage.record("shop", health=Health.DEGRADED)
            await async_eventually(lambda: stage.shows("/api/v1/apps", '"Degraded"'))
        await api.close()


async def test_a_frozen_etcd_is_not_blamed_on_the_daemon_nor_served_as_current(
    fresh_cluster, page, monkeypatch
):
    def read(file):
        try:
            return file.read_text()
        except (FileNotFoundError, ProcessLookupError):  # Threads and the browser's processes come and go.
            return ""

    def is_its_etcd(process):
        arguments = read(process / "cmdline").split("\0")
        return arguments[0].endswith("etcd") and str(fresh_cluster.sandbox.directory) in " ".join(arguments)

    monkeypatch.setattr(link, "PATIENCE_SECONDS", 2)
    monkeypatch.setattr(link, "CHECK_SECONDS", 0.1)
    family = [Path(f"/proc/{os.getpid()}")]
    for parent in family:
        with suppress(FileNotFoundError, ProcessLookupError):
            threads = list((parent / "task").iterdir())
            family += (Path("/proc", pid) for each in threads for pid in read(each / "children").split())
    (etcd,) = (int(each.name) for each in family if is_its_etcd(each))
    async with open_stage(fresh_cluster, fresh_cluster.new_namespace()) as stage, AsyncExitStack() as stack:
        await living_daemon(stack, stage.api, stage.namespace)
        await stage.record("shop", daemon=True)
        await open_live(page, await stack.enter_async_context(stage.dashboard()))
        os.kill(etcd, signal.SIGSTOP)
        try:
            await expect(page.locator("#alarm")).to_contain_text("the cluster does not answer")
            assert (await stage.get("/api/v1/apps"))[0] == 503
        finally:
            os.kill(etcd, signal.SIGCONT)
        await expect(page.locator("#alarm")).to_be_hidden()
