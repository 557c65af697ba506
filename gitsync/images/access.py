"""Where an update's pushes go, and with which credentials: its own, never those meant for reading."""

import os
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass

from gitsync.config.base import SecretRef
from gitsync.config.images import ImageUpdate
from gitsync.config.source import Auth, GitHubApp
from gitsync.images.host_api import HostApi
from gitsync.model.errors import SourceError
from gitsync.source import github_app, urls
from gitsync.source.mirrors import Mirrors
from gitsync.source.process import Job, Setup
from gitsync.source.remote import Remote

_app_tokens: dict[tuple[GitHubApp, bool], tuple[SecretRef, float]] = {}


@dataclass(frozen=True)
class WriteRemote(Remote):
    is_declared: bool = False

    def cache_name(self) -> str:
        """Apart from what apps read, which has only recent history."""
        return f"{super().cache_name()}-whole"

    @contextmanager
    def connection(self, job: Job) -> Iterator[Setup]:
        with super().connection(job) as setup:
            if self.is_declared and self.address.scheme != "file":
                # Nor may it have what this machine's user has in .netrc or in Git's settings.
                setup.env |= {"HOME": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull}
            yield setup


async def remote_of(update: ImageUpdate, mirrors: Mirrors) -> WriteRemote:
    remote = Remote(urls.parse(update.repo), update.auth)
    if called := mirrors.find(update.repo):  # A mirror's own credentials are for reading.
        remote = remote.neighbour(urls.parse(urls.display(called)))
    if update.declared:
        _check_declared(remote, update.declared.is_limited)
    auth = remote.auth
    if auth and auth.github_app:
        token = await _app_token(auth.github_app, auth.ca_file, update.pull_request)
        auth = Auth(token=token, username="x-access-token", ca_file=auth.ca_file)
    return WriteRemote(remote.address, auth, update.declared is not None)


def _check_declared(remote: Remote, is_limited: bool) -> None:
    address, auth = remote.address, remote.auth or Auth()
    if address.scheme == "file":
        if is_limited:
            raise SourceError(f"an app with limits may not write to {remote}. Use a Git host, and a Secret.")
    elif not ((auth.token or auth.github_app) if address.is_http else auth.ssh_key):
        raise SourceError(f"it has no credentials for {remote}. Name a Secret in its GitRepository.")


async def _app_token(app: GitHubApp, ca_file: str | None, proposes: bool) -> SecretRef:
    """The token that apps get from a GitHub App may only read."""
    token, made = _app_tokens.get((app, proposes), (None, 0.0))
    if token and time.time() - made < github_app.REUSE_SECONDS:
        return token
    rights = {"contents": "write"} | ({"pull_requests": "write"} if proposes else {})
    login = {"Authorization": f"Bearer {github_app._jwt(app)}"}
    async with aclosing(HostApi(app.api_url, login, ca_file)) as api:
        path = f"/app/installations/{app.installation_id}/access_tokens"
        match await api.call("POST", path, {"permissions": rights}):
            case {"token": str(value)}:
                # The key is in the name, so that nobody gets this token who only knows the app's numbers.
                token = SecretRef.holding(f"the token of GitHub App {app!r} for {', '.join(rights)}", value)
            case _:
                raise SourceError(f"GitHub App {app.app_id} got no token. Check auth.githubApp.apiUrl.")
    _app_tokens[app, proposes] = token, time.time()
    return token
