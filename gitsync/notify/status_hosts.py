"""Where and how GitHub, GitLab and Gitea take a commit status."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, urlsplit

from gitsync.config.notifications import Notification
from gitsync.model.errors import SourceError
from gitsync.source import urls

State = Literal["running", "held", "success", "failure", "superseded"]


@dataclass(frozen=True)
class StatusHost:
    public_api: str
    api_path: str
    token_header: str
    token_prefix: str
    states: dict[State, str]

    def api(self, settings: Notification) -> str:
        url = (settings.api_url or self.public_api).rstrip("/")
        is_api = url.endswith(self.api_path) or (settings.type == "github" and "://api." in url)
        return url if is_api else url + self.api_path


_GITHUB_STATES: dict[State, str] = {
    "running": "pending",
    "held": "pending",
    "success": "success",
    "failure": "failure",
    "superseded": "error",
}
HOSTS = {
    "github": StatusHost("https://api.github.com", "/api/v3", "Authorization", "Bearer ", _GITHUB_STATES),
    "gitea": StatusHost("", "/api/v1", "Authorization", "token ", _GITHUB_STATES | {"superseded": "warning"}),
    "gitlab": StatusHost(
        "https://gitlab.com",
        "/api/v4",
        "PRIVATE-TOKEN",
        "",
        _GITHUB_STATES | {"failure": "failed", "superseded": "canceled"},
    ),
}


def statuses_url(settings: Notification, repo: str) -> str | None:
    """The URL to which a commit is appended; None for a repository on another host."""
    host = HOSTS[settings.type]
    api = urlsplit(host.api(settings))
    try:
        address = urls.parse(repo)
    except SourceError:
        return None
    if urls.canonical(repo).partition("/")[0] not in (
        api.hostname,
        (api.hostname or "").removeprefix("api."),
    ):
        return None
    path = address.path
    if address.is_http:
        if address.origin[2] != (api.port or {"http": 80, "https": 443}[api.scheme]):
            return None
        path = path.removeprefix(api.path.removesuffix(host.api_path) + "/")
    parts = path.strip("/").removesuffix(".git").split("/")
    if len(parts) < 2 or {"", ".", ".."} & set(parts):
        return None
    if settings.type == "gitlab":
        return f"{api.geturl()}/projects/{quote('/'.join(parts), safe='')}/statuses"
    return f"{api.geturl()}/repos/{quote('/'.join(parts[-2:]))}/statuses"
