"""Where an update's pushes go, and with which credentials: its own, never those meant for reading."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gitsync.config.base import SecretRef
from gitsync.config.images import ImageUpdate
from gitsync.config.source import Auth
from gitsync.model.errors import SourceError
from gitsync.source import urls
from gitsync.source.mirrors import Mirrors
from gitsync.source.process import Job, Setup
from gitsync.source.remote import Remote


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
    auth = remote.auth and await _with_token(remote.auth, update.pull_request)
    return WriteRemote(remote.address, auth, update.declared is not None)


def _check_declared(remote: Remote, is_limited: bool) -> None:
    address, auth = remote.address, remote.auth or Auth()
    if address.scheme == "file":
        if is_limited:
            raise SourceError(f"an app with limits may not write to {remote}. Use a Git host, and a Secret.")
    elif not ((auth.token or auth.github_app) if address.is_http else auth.ssh_key):
        raise SourceError(f"it has no credentials for {remote}. Name a Secret in its GitRepository.")


async def _with_token(auth: Auth, proposes: bool) -> Auth:
    """In the place of a GitHub App, whose usual token may only read."""
    if not (app := auth.github_app):
        return auth
    from gitsync.source.github_app import installation_token

    writes = ("contents", "pull_requests") if proposes else ("contents",)
    value = await asyncio.to_thread(installation_token, app, auth.ca_file, writes)
    # The key is in the name, so that nobody gets this token who only knows the app's numbers.
    token = SecretRef.holding(f"the token of GitHub App {app!r} for {', '.join(writes)}", value)
    return auth.model_copy(update={"github_app": None, "token": token, "username": "x-access-token"})
