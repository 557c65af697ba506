import pytest

from gitsync.source.sources import Sources


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GITSYNC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def events():
    return []


@pytest.fixture
async def sources(events):
    sources = Sources(events.append)
    yield sources
    await sources.close()
