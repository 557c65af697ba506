import pytest

from gitsync.tools.install import ensure_program
from tests.artifacts.sigstore import Sigstore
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


@pytest.fixture
def sigstore(tmp_path, monkeypatch):
    """Whatever cosign asks of a host beyond loopback ends at a proxy here, and fails the test."""
    ensure_program("cosign")
    with StandInRegistry() as proxy:
        proxy.verify_request = lambda *_: proxy.requests.append("a call beyond loopback")
        for name in ("https_proxy", "http_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "127.0.0.1" if name == "no_proxy" else f"http://{proxy.host}")
        yield Sigstore(tmp_path / "trusted_root.json")
    assert proxy.requests == []
