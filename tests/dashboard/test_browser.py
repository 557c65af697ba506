"""The pages in headless Chromium."""

import asyncio
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from gitsync.cluster.discovery import LEASES
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import Commit
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.state.client import StateClient
from gitsync.state.inventory import Entry, PruneCandidate
from gitsync.state.leases import ProcessLease
from gitsync.state.record import Attempt, Drift, Hold, Target
from tests.dashboard.stage import COMMIT, deployment
from tests.support.browser import open_live

pytestmark = pytest.mark.asyncio(loop_scope="module")


def names(page):
    return page.locator("#rows > li:not([hidden]) .who b")


async def record_everything(stage, text):
    """An app with every section, and `text` wherever Git or the cluster has a say."""
    web, now = stage.id("Deployment", "web", "apps"), datetime.now(UTC) - timedelta(minutes=5)
    commit, held = Commit("c" * 40, text, text), Entry("v1", "x", prune=PruneCandidate("a", "held", False))
    change = Change(web, Action.UPDATE, (FieldChange("spec.replicas", "5", text, "kubectl-scale"),), text)
    steps = {"fetch": 0.25, "wait": 65}
    await stage.record(
        "shop",
        {web: Entry("v1", "deployments"), stage.id("ClusterRole", text): held},
        {web: Verdict(Health.DEGRADED, text)},
        health=Health.DEGRADED,
        message=f"{text} `{text}`",
        target=Target(repo=text, ref=text, path=text),
        commit=commit,
        notices=(text,),
        daemon=True,
        pending=(change,),
        hold=Hold(id="1", reason=text, since=now),
        drift=(Drift(change=change, seen=now, reverted=True),),
        history=(Attempt(commit=commit, started=now, outcome=Outcome.FAILED, message=text, steps=steps),),
    )


async def test_problems_come_first_however_the_apps_change(stage, page):
    chance = random.Random(7)
    order = [Health.DEGRADED, Health.UNKNOWN, Health.PROGRESSING, Health.HEALTHY]
    apps = {}
    async with stage.dashboard() as url:
        await open_live(page, url)
        await expect(page.locator("h1")).to_have_text("No apps yet")
        for _ in range(6):
            changed = {f"app-{number}": chance.choice(order) for number in chance.sample(range(15), 6)}
            await asyncio.gather(*(stage.record(name, health=health) for name, health in changed.items()))
            apps |= changed
            del apps[gone := chance.choice(sorted(apps))]
            await stage.store.delete(await stage.store.read(gone))
            await expect(names(page)).to_have_text(
                sorted(apps, key=lambda name: (order.index(apps[name]), name))
            )
        failing = list(apps.values()).count(Health.DEGRADED)
        await expect(page).to_have_title(re.compile(f"{failing} of {len(apps)} apps (is|are) failing"))


async def test_search_and_focus_survive_updates_and_the_keyboard_opens_an_app(stage, page):
    for name in ("billing", "shop-eu", "shop-us"):
        await stage.record(name)
    async with stage.dashboard() as url:
        await open_live(page, url)
        await page.keyboard.type("/SHOP")
        await expect(names(page)).to_have_text(["shop-eu", "shop-us"])
        await stage.record("billing", sync=SyncStatus.FAILED)
        await expect(page.locator("h1")).to_contain_text("1 of 3 apps is failing")
        await expect(names(page)).to_have_text(["shop-eu", "shop-us"])
        await expect(page.locator("#search")).to_be_focused()
        for key in ("ArrowDown", "j", "k", "j"):
            await page.keyboard.press(key)
        await stage.record("shop-us", health=Health.DEGRADED)
        await expect(names(page)).to_have_text(["shop-us", "shop-eu"])
        await expect(page.locator("[data-app=shop-us] a")).to_be_focused()
        await expect(page.locator(":focus")).to_have_css("outline-style", "solid")
        await page.keyboard.press("Enter")
        await expect(page.locator("h1")).to_have_text("shop-us")
        await page.go_back()
        await expect(names(page)).to_have_text(["shop-us", "shop-eu"])
        await page.keyboard.press("Escape")
        await page.click("#only-failing")
        await expect(names(page)).to_have_text(["billing", "shop-us"])


async def test_folds_and_focus_in_the_tree_survive_a_rollout(stage, page):
    await stage.record("shop", stage.apply(deployment("api")) | stage.apply(deployment("web")))
    async with stage.dashboard() as url:
        await open_live(page, f"{url}/apps/shop")
        api, web = page.locator("#rows > li > details").first, page.locator("#rows > li > details").last
        await expect(page.locator(".node", has_text="Running and ready")).to_have_count(2)
        for key in ("j", "ArrowLeft", "j", "j", "j"):
            await page.keyboard.press(key)
        await expect(page.locator(":focus")).to_contain_text("Pod web-")
        for name in ("api", "web"):
            stage.apply(deployment(name, "missing"))
        await expect(api).to_contain_text("ImagePullBackOff")
        await expect(web.get_by_text("ImagePullBackOff")).to_be_visible()
        await expect(api).to_have_js_property("open", False)
        await expect(page.locator(":focus")).to_contain_text("Running and ready")

        stage.apply(deployment("web", "missing", replicas=0))
        await expect(page.locator(":focus")).to_contain_text("Deployment web")
        await page.keyboard.type("/pod api")
        await expect(page.locator("#rows > li")).to_have_count(1)
        await page.keyboard.press("Escape")
        await expect(page.locator("#rows > li")).to_have_count(2)
        await expect(api).to_have_js_property("open", False)


async def test_an_unknown_app_is_one_line_and_fills_in_once_it_is_recorded(stage, page):
    async with stage.dashboard() as url:
        await open_live(page, f"{url}/apps/shop")
        await expect(page.locator("#missing")).to_have_text(
            "There is no app named shop. gitsync status lists the apps"
        )
        await record_everything(stage, "two")
        await expect(page.locator("#hold")).to_contain_text(
            f"gitsync approve shop --state-namespace {stage.namespace}"
        )
        await expect(page.locator("#pending")).to_contain_text(
            re.compile(r"will update.*spec.replicas.*5.*two", re.S)
        )
        await expect(page.locator("#drift")).to_contain_text("Changed by kubectl-scale, seen 5m ago")
        await expect(page.locator(".steps tr")).to_have_text(["fetch 250ms", "wait 1m5s"])
        await expect(page.locator("#rows .badge")).to_have_text(["Degraded", "Held"])


async def test_text_from_git_stays_text_and_nothing_comes_from_outside(stage, page):
    text = '"></title></a><marquee>&amp;{{7*7}}'
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    async with stage.dashboard() as url:
        for path in ("/", "/apps/shop"):
            await stage.record("shop", commit=COMMIT)
            await open_live(page, url + path)
            await expect(page.locator("main")).to_contain_text(COMMIT.subject)
            await record_everything(stage, text)
            for _ in ("as an update", "as a page"):
                await expect(page.locator("main code", has_text=text)).to_have_count(1)
                await expect(page.locator("marquee")).to_have_count(0)
                await page.reload()
        await page.goto(f"{url}/apps/<marquee>?q={text}")
        await expect(page.locator("#missing")).to_contain_text("named <marquee>.")
        await expect(page.locator("marquee")).to_have_count(0)
    assert [address for address in asked if not address.startswith(f"{url}/")] == []


async def test_long_text_fits_a_phone_and_the_theme_follows_the_system_until_it_is_chosen(stage, page):
    await record_everything(stage, "long" * 30)
    await page.set_viewport_size({"width": 360, "height": 700})
    body, light, dark = page.locator("body"), "rgb(245, 246, 248)", "rgb(14, 17, 22)"
    async with stage.dashboard() as url:
        for path in ("/", "/apps/shop"):
            await open_live(page, url + path)
            widths = (
                "[document.documentElement, ...document.querySelectorAll('.card')].map(e => e.scrollWidth)"
            )
            assert max(await page.evaluate(widths)) <= 360
        await expect(body).to_have_css("background-color", light)
        await page.emulate_media(color_scheme="dark")
        await expect(body).to_have_css("background-color", dark)
        await page.keyboard.press("t")
        await page.reload()
        await expect(body).to_have_css("background-color", light)


async def test_a_dead_daemon_and_a_lost_connection_are_said_plainly(stage, page):
    lease = ProcessLease(StateClient(stage.api, LEASES, stage.namespace), 15, daemon=True)
    await lease.acquire()
    await stage.record("shop", daemon=True)
    async with stage.dashboard() as url:
        await open_live(page, url)
        await expect(page.locator("#daemon")).to_have_text("Daemon running")
        await expect(page.locator("h1")).to_have_text("The app is healthy", use_inner_text=True)
        await lease.close()
        await expect(page.locator("#alarm")).to_contain_text("The daemon is down.")
        await expect(page.locator("h1")).to_have_text(
            "The app was healthy when last seen", use_inner_text=True
        )
    await expect(page.get_by_text("This page is not live.")).to_be_visible()

    await stage.store.delete(await stage.store.read("shop"))
    await stage.record("billing")
    async with stage.dashboard(listen=url.removeprefix("http://")):
        await expect(names(page)).to_have_text(["billing"])
        await expect(page.locator(".alarm:visible")).to_have_count(0)
