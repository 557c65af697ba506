from tests.daemon.conftest import slack  # noqa: F401
