"""Who hears of what."""

import re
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
    "teams": (("url",), ("url", "events")),
    "discord": (("url",), ("url", "events")),
    "alertmanager": (("url",), ("url", "token", "labels", "events")),
    "webhook": (("url",), ("url", "secret", "events")),
    "github": (("token",), _STATUS_FIELDS),
    "gitlab": (("token",), _STATUS_FIELDS),
    "gitea": (_STATUS_FIELDS, _STATUS_FIELDS),
}


def check_http_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in url:
        raise ValueError("give an https:// address, with no credentials in it")


class Notification(Section):
    type: Literal["slack", "teams", "discord", "alertmanager", "webhook", "github", "gitlab", "gitea"]
    """The kind of receiver."""
    url: SecretRef | None = None
    """The address of the webhook, or of Alertmanager."""
    token: SecretRef | None = None
    """Slack's bot token, the Git host's token, or a bearer token for Alertmanager."""
    channel: str | None = None
    """Where a Slack bot posts."""
    secret: SecretRef | None = None
    """Signs the generic webhook's body."""
    labels: dict[str, str] = {}
    """Added to each alert for Alertmanager, such as the name of the cluster."""
    api_url: str | None = None
    """The API of a Git host of your own, such as https://git.example.com/api/v4, or of Slack for a bot."""
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file."""
    events: tuple[AlertKind, ...] = tuple(each for each in AlertKind if each is not AlertKind.HEALTHY)
    """The kinds of alert that this receiver gets."""
    apps: tuple[str, ...] = ("*",)
    """Names or patterns of the apps that this receiver hears of."""

    @field_validator("api_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None:
            check_http_address(url)
        return url

    @field_validator("labels")
    @classmethod
    def _are_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if name in ("alertname", "app"):
                raise ValueError(f"gitsync sets the label {name} itself; remove it")
            if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} is no label name; use letters, digits and _, with no digit first")
        return labels

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        kind = "slack with a bot token" if self.type == "slack" and self.token else self.type
        needed, allowed = _FIELDS[kind]
        if missing := [to_camel(name) for name in needed if not getattr(self, name)]:
            other_way = ", or token and channel" if kind == "slack" else ""
            raise ValueError(f"type {kind} needs {' and '.join(missing)}{other_way}")
        for name in ("url", "token", "channel", "secret", "labels", "api_url", "events"):
            if name not in allowed and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"type {kind} does not use {to_camel(name)}; remove it")
        return self
