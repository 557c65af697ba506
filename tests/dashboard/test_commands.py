"""The dashboard as `gitsync ui` and the daemon serve it."""

import re
import signal

import orjson
import pytest
import yaml
from playwright.async_api import expect

from tests.dashboard.stage import deployment
from tests.support.browser import new_page, open_live
from tests.support.cli import gitsync, running
from tests.support.waiting import async_eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

RED, GREEN = "rgb(192, 33, 47)", "rgb(18, 117, 63)"


async def test_ui_prints_its_address_serves_what_status_prints_and_stops_cleanly(stage, cluster):
    await stage.record("shop", stage.apply(deployment("web")))
    where = ("--state-namespace", stage.namespace)
    with running("ui", "--listen=127.0.0.1:0", "--allow-host=wall.example", *where, cluster=cluster) as ui:
        ui.expect("http://127.0.0.1:")
        stage.url = ui.out.strip()
        _, text = await stage.get("/api/v1/apps", headers={"Host": "wall.example"})
        assert orjson.loads(text) == gitsync("status", "-o", "json", *where, cluster=cluster).json
        async with stage.stream("/events/shop") as next_message:
            await next_message()
            result = ui.finish(signal.SIGTERM)
    assert (result.code, len(result.err.splitlines())) == (0, 1), result.err


async def test_ui_explains_a_missing_kubeconfig_or_a_denial_in_one_line(cluster, namespace, tmp_path):
    for kubeconfig, words in (
        (tmp_path / "absent", "absent"),
        (
            cluster.kubeconfig_for(namespace, "nobody"),
            f"not allowed to read configmaps in namespace {namespace}",
        ),
    ):
        result = gitsync("ui", "--listen=127.0.0.1:0", "--kubeconfig", kubeconfig)
        [line] = result.err.splitlines()
        assert (result.code != 0, result.out, words in line) == (True, "", True), line


async def test_a_pushed_bad_image_turns_its_app_red_and_the_fix_turns_it_green(
    cluster, namespace, repo, tmp_path, browser, page
):
    repo.commit({"web.yaml": deployment("web", "1.0")})
    settings = {
        "stateNamespace": namespace,
        "listen": None,
        "dashboard": {"listen": "127.0.0.1:0"},
        "apps": [{"name": "shop", "repo": repo.url, "namespace": namespace, "interval": "1s"}],
    }
    (config := tmp_path / "gitsync.yaml").write_text(yaml.safe_dump(settings))
    with running("run", "-c", config, cluster=cluster) as daemon:
        url = await async_eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", daemon.out + daemon.err))
        async with new_page(browser) as detail:
            await open_live(page, url[0])
            await open_live(detail, f"{url[0]}/apps/shop")
            loads = []
            for each in (page, detail):
                each.on("load", lambda loaded: loads.append(loaded.url))
            row, pods = page.locator("[data-app=shop]"), detail.locator(".node:has(.kind:text-is('Pod'))")
            await expect(row.locator(".icon")).to_have_css("color", GREEN)
            await expect(page.locator("#daemon")).to_have_text("Daemon running")

            repo.commit({"web.yaml": deployment("web", "missing")}, "Mistype the tag")
            await expect(row.locator(".icon")).to_have_css("color", RED)
            await expect(row).to_contain_text(re.compile(r"Degraded.*Mistype the tag.*web:missing", re.S))
            await expect(pods.filter(has_text="ImagePullBackOff")).to_be_visible()

            repo.commit({"web.yaml": deployment("web", "1.1")}, "Correct the tag")
            await expect(row).to_contain_text(re.compile(r"Healthy.*Synced.*Correct the tag", re.S))
            await expect(row.locator(".icon")).to_have_css("color", GREEN)
            await expect(row.locator(".cause")).to_have_count(0)
            await expect(pods.locator(".badge")).to_have_text(["Healthy"])
            await expect(detail.locator("#timeline .outcome")).to_have_text(
                ["healthy", "superseded", "healthy"]
            )
            await expect(detail.locator(".steps").first).to_contain_text("apply")
            assert loads == []
