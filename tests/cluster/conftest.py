import pytest

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from tests.support.faulty_proxy import FaultyProxy


@pytest.fixture
async def connect():
    """Makes an Api from a kubeconfig, and closes it afterwards."""
    made = []

    def make(kubeconfig=None, context=None):
        made.append(Api(Credentials(kubeconfig and str(kubeconfig), context)))
        return made[-1]

    yield make
    for api in made:
        await api.close()


@pytest.fixture
def api(connect, cluster):
    return connect(cluster.kubeconfig)


@pytest.fixture
def proxy(sandbox):
    with FaultyProxy(sandbox) as running:
        yield running
