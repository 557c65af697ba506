import pytest

from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.state.shelf import Shelf
from tests.cluster.conftest import api, connect, proxy  # noqa: F401


@pytest.fixture
async def shelf(api, namespace):  # noqa: F811
    made = Shelf(api, CONFIG_MAPS, namespace)
    yield made
    await made.close()
