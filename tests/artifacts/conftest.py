import pytest

from tests.source.conftest import cache, events, sources  # noqa: F401
from tests.support.gitea import Gitea
from tests.support.registry import Publisher, StandInRegistry


@pytest.fixture(scope="session")
def publisher(tmp_path_factory):
    with Gitea() as gitea:
        yield Publisher(gitea, tmp_path_factory.mktemp("publisher"))


@pytest.fixture
def registry():
    with StandInRegistry() as running:
        yield running
