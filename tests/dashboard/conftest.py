"""A module's tests share one browser, and so one event loop."""

import pytest_asyncio

from tests.dashboard.stage import open_stage
from tests.support.browser import chromium, new_page


@pytest_asyncio.fixture(loop_scope="module")
async def stage(cluster, namespace):
    async with open_stage(cluster, namespace) as opened:
        yield opened


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    async with new_page(browser) as opened:
        yield opened
