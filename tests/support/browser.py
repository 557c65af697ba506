"""Headless Chromium, driven by Playwright. It is the one on PATH: nothing is downloaded."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.programs import need

# The browser talks to the pages under test and to nothing else.
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 30_000


@asynccontextmanager
async def chromium():
    program = need("chromium", "chromium-browser")
    expect.set_options(timeout=PATIENCE_MS)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser


@asynccontextmanager
async def new_page(browser, **options):
    """Fails the test if a script throws, or the page does what its security policy forbids."""
    faults = []

    def hear(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async with await browser.new_context(**options) as context:
        page = await context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", hear)
        yield page
    assert not faults


async def open_live(page, url):
    await page.goto(url)
    await expect(page.locator("#connection")).to_have_text("Live")
