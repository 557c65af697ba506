"""The demo as a newcomer meets it: its sandbox, daemon and dashboard, and the commands it suggests."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support.browser import new_page, open_live
from tests.support.cli import running

pytestmark = pytest.mark.asyncio(loop_scope="module")

RED, GREEN = "rgb(192, 33, 47)", "rgb(18, 117, 63)"


def follow_suggestion(demo, heading):
    paragraphs = demo.out.split("\n\n")
    script = [
        next(each for each in paragraphs if each.startswith(start)).partition("\n")[2]
        for start in ("In another terminal", heading)
    ]
    done = subprocess.run(["sh", "-ec", "\n".join(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


async def test_a_pushed_bad_image_turns_its_app_red_and_the_fix_turns_it_green(browser, page):
    with running("demo") as demo:
        demo.expect("Ctrl-C ends the demo", timeout=180)
        url = re.search(r"Dashboard: (\S+)", demo.out)[1]
        async with new_page(browser) as detail:
            await open_live(page, url)
            await open_live(detail, f"{url}apps/shop")
            loads = []
            for each in (page, detail):
                each.on("load", lambda loaded: loads.append(loaded.url))
            row, pods = page.locator("[data-app=shop]"), detail.locator(".node:has(.kind:text-is('Pod'))")
            await expect(row.locator(".icon")).to_have_css("color", GREEN)
            await expect(page.locator("#daemon")).to_have_text("Daemon running")

            follow_suggestion(demo, "Push a bad image")
            await expect(row.locator(".icon")).to_have_css("color", RED)
            await expect(row).to_contain_text(re.compile(r"Degraded.*Try a new image.*:missing", re.S))
            await expect(row.locator(".cause")).to_contain_text("ImagePullBackOff")
            await expect(pods.filter(has_text="ImagePullBackOff")).to_be_visible()

            follow_suggestion(demo, "Push the fix")
            await expect(row).to_contain_text(re.compile(r"Healthy.*Synced.*Revert", re.S))
            await expect(row.locator(".icon")).to_have_css("color", GREEN)
            await expect(row.locator(".cause")).to_have_count(0)
            await expect(pods.locator(".badge")).to_have_text(["Healthy"] * 3)
            outcomes = ["healthy", "superseded", "healthy", "healthy"]
            await expect(detail.locator("#timeline .outcome")).to_have_text(outcomes)
            assert loads == []

        follow_suggestion(demo, "Look at the app")
        follow_suggestion(demo, "Change the cluster by hand")
        demo.expect("Reverted a change to Deployment shop/web")
        assert demo.finish(signal.SIGINT).code == 0
        assert not Path(re.search(r"  cd (\S+)", demo.out)[1]).exists()
