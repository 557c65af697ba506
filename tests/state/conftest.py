import pytest

from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.state.client import StateClient
from tests.cluster.conftest import api, connect, proxy  # noqa: F401


@pytest.fixture
async def client(api, namespace):  # noqa: F811
    made = StateClient(api, CONFIG_MAPS, namespace)
    yield made
    await made.close()
