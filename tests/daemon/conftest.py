import pytest

from tests.daemon.helpers import WEBHOOK_SECRET
from tests.support.slack import Slack


@pytest.fixture
def slack(monkeypatch):
    with Slack() as running:
        monkeypatch.setenv("SLACK_URL", running.url)
        yield running
    assert not running.rejected


@pytest.fixture
def webhook_secret(monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", WEBHOOK_SECRET)
