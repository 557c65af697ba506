"""Learns where a remote's ref points without starting git, whose processes are most of the cost of a poll.

The answer only ever spares a fetch of a commit that git has already fetched. Git has the word on all else:
a ref that has moved or gone, any failure, SSH, and any setting of its own that changes where or how it asks.
"""

import base64
import os
import re
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gitsync import __version__
from gitsync.source.connections import Connections
from gitsync.source.process import GitFailed, Job
from gitsync.source.remote import Remote, existing_file

# How long git's settings are taken to stay the same, and how long a host that gave no answer is not asked.
SETTINGS_SECONDS, PAUSE_SECONDS = 30, 600

_REWRITES = re.compile(rb"(?:^|\0)(?:url|includeif|remote)\.")
_HTTP_SETTINGS = re.compile(rb"(?:^|\0)https?\.")
_HTTP_VARIABLES = re.compile(r"(?i)(?:https?|all)_proxy|GIT_(?:SSL_(?!CAINFO)|HTTP_|PROXY_).*")
_HEADERS = {
    # Some hosts speak the protocol only to an agent that starts like this.
    "User-Agent": f"git/2 (gitsync/{__version__})",
    "Git-Protocol": "version=2",
    "Content-Type": "application/x-git-upload-pack-request",
    "Accept": "application/x-git-upload-pack-result",
    "Cache-Control": "no-cache",
}


class Peeker:
    """Its methods block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._schemes: tuple[float, Collection[str]] = float("-inf"), ()
        self._connections = Connections()
        self._paused_until: dict[Remote, float] = {}
        self._want_login: set[Remote] = set()

    def target_of(self, job: Job, remote: Remote, name: str) -> str | None:
        """The object that a full ref name, or HEAD, points at. None where only git can tell."""
        address = remote.address
        if address.scheme not in self._plain_schemes(job):
            return None
        if address.scheme == "file":
            return _local_target(Path(address.path), name)
        if time.monotonic() < self._paused_until.get(remote, 0):
            return None
        login = remote.login(job)
        target = job.call(lambda: self._served_target(remote, name, login))
        if target is None:
            self._paused_until[remote] = time.monotonic() + PAUSE_SECONDS
        return target

    def close(self) -> None:
        self._connections.close()

    def _plain_schemes(self, job: Job) -> Collection[str]:
        with self._lock:
            if time.monotonic() - self._schemes[0] > SETTINGS_SECONDS:
                self._schemes = time.monotonic(), _plain_schemes(job)
            return self._schemes[1]

    def _served_target(self, remote: Remote, name: str, login: tuple[str, str] | None) -> str | None:
        own = remote.auth and remote.auth.ca_file
        ca_file = str(existing_file(own, "auth.caFile")) if own else os.environ.get("GIT_SSL_CAINFO")
        url = f"{remote.address.url.rstrip('/')}/git-upload-pack"
        asked = _line("command=ls-refs") + b"0001" + _line(f"ref-prefix {name}") + b"0000"
        headers, has_login = dict(_HEADERS), remote in self._want_login
        if login and has_login:
            headers["Authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
        status, answer = self._connections.post(url, headers, asked, ca_file)
        if status == 401 and login and not has_login:  # As git does, it waits to be asked.
            self._want_login.add(remote)
            return self._served_target(remote, name, login)
        return listed_target(answer, name) if status == 200 else None


def _plain_schemes(job: Job) -> Collection[str]:
    """Those for which git would go straight to the address, with no setting of its own."""
    try:
        settings = job.git(Path(os.devnull), "config", "--list", "--name-only", "-z")
    except GitFailed:
        return ()
    if _REWRITES.search(settings):
        return ()
    has_own_way = _HTTP_SETTINGS.search(settings) or any(map(_HTTP_VARIABLES.fullmatch, os.environ))
    return ("file",) if has_own_way else ("file", "http", "https")


def _line(text: str) -> bytes:
    data = f"{text}\n".encode(errors="replace")
    return b"%04x%s" % (len(data) + 4, data)


def listed_target(answer: bytes, name: str) -> str | None:
    """From a whole answer to `ls-refs`, which also holds the refs whose names only start like this one."""
    targets = {}
    while answer != b"0000":
        size = int(answer[:4], 16) if re.match(rb"[0-9a-f]{4}", answer) else 0
        if not (line := re.fullmatch(rb"([0-9a-f]{40}) (\S+)\n?", answer[4:size])):
            return None
        targets[line[2]], answer = line[1].decode(), answer[size:]
    return targets.get(name.encode(errors="replace"))


def _local_target(path: Path, name: str) -> str | None:
    """Any other layout, such as a linked work tree or a reftable, has none of these files to read."""
    folder = path / ".git" if (path / ".git").exists() else path
    try:
        if name == "HEAD":
            name = (folder / name).read_text().strip().removeprefix("ref: ")
        if not name.startswith("refs/"):
            return None
        with suppress(FileNotFoundError):  # A loose ref overrides a packed one.
            return (folder / name).read_text().strip()
        before, found, _ = (folder / "packed-refs").read_bytes().partition(f" {name}\n".encode())
        return before[-40:].decode() if found else None
    except (OSError, ValueError):
        return None
