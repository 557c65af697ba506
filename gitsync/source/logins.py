"""A user name and a password, and the places that they are read from."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import orjson

from gitsync.config.base import SecretRef
from gitsync.model.errors import SourceError
from gitsync.model.redact import protect

DOCKER_HUB = ("registry-1.docker.io", "docker.io", "index.docker.io")


@dataclass(frozen=True)
class Login:
    username: str = field(repr=False)
    password: str = field(repr=False)
    is_refresh_token: bool = False

    @classmethod
    def of(cls, username: str, password: str, is_refresh_token: bool = False) -> "Login":
        login = cls(username, password, is_refresh_token)
        protect(password)
        protect(login.basic.removeprefix("Basic "))
        return login

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def in_url(url: str) -> Login | None:
    parts = urlsplit(url)
    return Login.of(unquote(parts.username), unquote(parts.password or "")) if parts.username else None


def in_docker_config(config: SecretRef, url: str) -> Login | None:
    """The entry with the longest match for an oci:// address, as the kubelet chooses it."""
    try:
        auths = {_place(key): entry for key, entry in orjson.loads(config.read())["auths"].items()}
        key = max((each for each in auths if _place(url).startswith(each)), key=len, default=None)
        entry = auths[key] if key else {}
        if entry.get("identitytoken"):
            return Login.of("", entry["identitytoken"], is_refresh_token=True)
        if entry.get("auth"):
            username, password = base64.b64decode(entry["auth"]).decode().split(":", 1)
            return Login.of(username, password)
        return Login.of(entry["username"], entry["password"]) if entry.get("password") else None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SourceError(
            "auth.dockerConfig is not a Docker config.json with credentials under `auths`. "
            "Make one with `kubectl create secret docker-registry`; credential helpers are not run."
        ) from None


def _place(address: str) -> str:
    """`HOST/PATH/`. Docker files its Hub under https://index.docker.io/v1/."""
    host, _, path = re.sub(r"^(https?://[^/]+)/v[12]/?$", r"\1", address).split("://")[-1].partition("/")
    host = host.lower().removesuffix(":443")
    return f"{DOCKER_HUB[0] if host in DOCKER_HUB else host}/{path}".rstrip("/") + "/"
