"""The whole configuration file."""

import re
from typing import Literal

from pydantic import Field, field_validator

from gitsync.config.app import App
from gitsync.config.applying import Cluster
from gitsync.config.base import Duration, SecretRef, Section
from gitsync.config.images import ImageUpdate
from gitsync.config.notifications import Notification, check_http_address
from gitsync.config.source import MirrorAuth


class Dashboard(Section):
    listen: str = "127.0.0.1:8080"
    allowed_hosts: tuple[str, ...] = ()
    """Host names besides loopback under which the pages may be asked for."""
    url: str | None = Field(default=None, max_length=200)
    """Where people reach the dashboard, such as https://gitsync.example.com. Notifications link to it."""

    @field_validator("url")
    @classmethod
    def _can_be_linked(cls, url: str | None) -> str | None:
        if url is not None:
            check_http_address(url)
            if not re.fullmatch(r"[A-Za-z0-9._~:/%\[\]-]+", url):
                raise ValueError("give only a scheme, a host and a path, with special characters encoded")
        return url


class Webhook(Section):
    secret: SecretRef


class Settings(Section):
    version: Literal[1] = 1
    state_namespace: str | None = None
    listen: str | None = "127.0.0.1:9292"
    dashboard: Dashboard | None = None
    webhook: Webhook | None = None
    notifications: tuple[Notification, ...] = ()
    shards: int = Field(default=1, ge=1, le=256)
    hand_managers: tuple[str, ...] = ("kubectl*",)
    """Field managers that stand for a person. What they add to an object is drift."""
    lease_duration: Duration = 15
    """How long a silent process keeps its apps."""
    mirrors: dict[str, str] = {}
    """For the start of any Git, chart or registry URL, what to call in its place. The longest wins."""
    mirror_auth: tuple[MirrorAuth, ...] = ()
    """The credentials of private mirrors."""
    clusters: tuple[Cluster, ...] = ()
    """The clusters that apps may select or name."""
    image_updates: tuple[ImageUpdate, ...] = ()
    """The repositories that new tags of images are written to."""
    apps: tuple[App, ...] = ()
    """With `defaults` already merged in."""
