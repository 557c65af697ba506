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
    """Where the daemon serves the pages."""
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
    """What the Git host signs its deliveries with."""


class Settings(Section):
    version: Literal[1] = 1
    """The format of this file."""
    state_namespace: str | None = None
    """Where gitsync keeps its state; by default the pod's or the context's namespace."""
    listen: str | None = "127.0.0.1:9292"
    """Where the daemon serves /webhook, /healthz, /readyz and /metrics. In a pod, use 0.0.0.0:9292. `null`
    switches it off."""
    dashboard: Dashboard | None = None
    """Serve a read-only dashboard from the daemon."""
    webhook: Webhook | None = None
    """Accept webhooks from the Git host."""
    notifications: tuple[Notification, ...] = ()
    """Who is told of drift, failures and holds."""
    shards: int = Field(default=1, ge=1, le=256)
    """Into how many groups the apps are split among the replicas, up to 256."""
    hand_managers: tuple[str, ...] = ("kubectl*",)
    """Field managers that stand for a person. What they add to an object is drift."""
    lease_duration: Duration = 15
    """How long a replica that has gone silent keeps its apps."""
    mirrors: dict[str, str] = {}
    """Maps the start of a Git, chart or registry URL to the address to call. The longest match wins."""
    mirror_auth: tuple[MirrorAuth, ...] = ()
    """The credentials of private mirrors."""
    clusters: tuple[Cluster, ...] = ()
    """The clusters that apps may select or name."""
    image_updates: tuple[ImageUpdate, ...] = ()
    """The repositories that new tags of images are written to."""
    apps: tuple[App, ...] = ()
    """With `defaults` already merged in."""
