import pytest

from tests.daemon.conftest import slack  # noqa: F401
from tests.support.slack import Slack


@pytest.fixture
def shared_slack(monkeypatch):
    """For several daemons. Each paces only its own messages, so a successor's first may come at once."""
    with Slack(min_gap=0) as running:
        monkeypatch.setenv("SLACK_URL", running.url)
        yield running
    assert not running.rejected
