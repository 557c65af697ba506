import pytest

from tests.artifacts.conftest import publisher, registry  # noqa: F401
from tests.images.helpers import RealShop, Shop


@pytest.fixture
def shop(repo, registry, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("GITSYNC_CACHE_DIR", str(tmp_path / "cache"))
    return Shop(repo, registry, tmp_path)


@pytest.fixture
def real_shop(repo, publisher, tmp_path):  # noqa: F811
    return RealShop(repo, publisher, tmp_path)
