"""Who hears of what."""

from typing import Literal

from gitsync.config.base import SecretRef, Section
from gitsync.model.events import AlertKind


class Notification(Section):
    type: Literal["slack", "webhook", "github", "gitlab", "gitea"]
    url: SecretRef | None = None
    """Slack's incoming webhook, or the generic webhook's address."""
    token: SecretRef | None = None
    """Slack's bot token, or the Git host's token."""
    channel: str | None = None
    secret: SecretRef | None = None
    """Signs the generic webhook's body."""
    api_url: str | None = None
    events: tuple[AlertKind, ...] = (AlertKind.DRIFT, AlertKind.FAILED, AlertKind.HELD, AlertKind.RECOVERED)
    apps: tuple[str, ...] = ("*",)
    """Names or patterns of the apps that this receiver hears of."""
