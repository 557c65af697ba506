import pytest

from tests.images.helpers import Shop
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


@pytest.fixture
def shop(repo, registry, tmp_path, monkeypatch):
    monkeypatch.setenv("GITSYNC_CACHE_DIR", str(tmp_path / "cache"))
    return Shop(repo, registry, tmp_path)
