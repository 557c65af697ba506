"""Who hears of what."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator
from pydantic.alias_generators import to_camel

from gitsync.config.base import SecretRef, Section
from gitsync.model.events import AlertKind

_STATUS_FIELDS = ("token", "api_url")
# For each type, the fields that it needs and those that it may have.
_FIELDS = {
    "slack": (("url",), ("url", "events")),
    "slack with a bot token": (("token", "channel"), ("token", "channel", "api_url", "events")),
    "webhook": (("url",), ("url", "secret", "events")),
    "github": (("token",), _STATUS_FIELDS),
    "gitlab": (("token",), _STATUS_FIELDS),
    "gitea": (_STATUS_FIELDS, _STATUS_FIELDS),
}


class Notification(Section):
    type: Literal["slack", "webhook", "github", "gitlab", "gitea"]
    url: SecretRef | None = None
    """Slack's incoming webhook, or the generic webhook's address."""
    token: SecretRef | None = None
    """Slack's bot token, or the Git host's token."""
    channel: str | None = None
    """Where a Slack bot posts."""
    secret: SecretRef | None = None
    """Signs the generic webhook's body."""
    api_url: str | None = None
    """The API of a Git host of your own, such as https://git.example.com/api/v4."""
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file."""
    events: tuple[AlertKind, ...] = tuple(each for each in AlertKind if each is not AlertKind.HEALTHY)
    apps: tuple[str, ...] = ("*",)
    """Names or patterns of the apps that this receiver hears of."""

    @field_validator("api_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None:
            try:
                parts = urlsplit(url)
                valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            except ValueError:
                valid = False
            if not valid or "@" in url:
                raise ValueError("give an https:// address, with no credentials in it")
        return url

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        kind = "slack with a bot token" if self.type == "slack" and self.token else self.type
        needed, allowed = _FIELDS[kind]
        if missing := [to_camel(name) for name in needed if not getattr(self, name)]:
            other_way = ", or token and channel" if kind == "slack" else ""
            raise ValueError(f"type {kind} needs {' and '.join(missing)}{other_way}")
        for name in ("url", "token", "channel", "secret", "api_url", "events"):
            if name not in allowed and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"type {kind} does not use {to_camel(name)}; remove it")
        return self
