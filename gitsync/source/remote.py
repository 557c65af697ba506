"""A repository's address with the credentials for it, and how git is given them."""

import base64
import hashlib
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gitsync.config.source import Auth
from gitsync.model.errors import SourceError
from gitsync.model.redact import protect
from gitsync.source.mirrors import Mirrors
from gitsync.source.process import Job, Setup
from gitsync.source.urls import MIN_TOKEN_LENGTH, Address, parse

NAME = "gitsync"
STALLED_SECONDS = 30

# A helper, not a header: git would send a header on to wherever a redirect points.
_CREDENTIAL_HELPER = (
    '!f() { test "$1" != get || '
    """printf 'username=%s\\npassword=%s\\n' "$GITSYNC_GIT_USERNAME" "$GITSYNC_GIT_PASSWORD"; }; f"""
)
_LOCAL_UPLOAD_PACK = (
    "exec git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
)
_SHARED_MEMORY = "/dev/shm"


@dataclass(frozen=True)
class Remote:
    address: Address
    auth: Auth | None = None

    def __str__(self) -> str:
        return self.address.url

    def cache_name(self) -> str:
        """Differs with the credentials, so that what one app fetched is never read by an app without them."""
        address = self.address
        auth = self.auth.model_dump_json(exclude={"docker_config"}) if self.auth else ""
        identity = f"{address.url}\0{auth}".encode()
        if address.username or address.password:
            # Slow, so that the name is no help in guessing the password.
            credentials = f"{address.username}\0{address.password}".encode()
            identity = hashlib.scrypt(credentials, salt=identity, n=2**12, r=8, p=1)
        return hashlib.sha256(identity).hexdigest()[:32]

    def neighbour(self, address: Address) -> "Remote":
        """Another repository, with those of our credentials that belong to its host."""
        if address.origin == self.address.origin:
            if address.is_http and not (address.username or address.password):
                address = replace(address, username=self.address.username, password=self.address.password)
            return Remote(address, self.auth)
        if self.auth is None:
            return Remote(address)
        same_host = address.host == self.address.host
        return Remote(
            address,
            Auth(
                known_hosts=self.auth.known_hosts,
                ssh_key=self.auth.ssh_key if same_host else None,
                ca_file=self.auth.ca_file if same_host else None,
            ),
        )

    def towards(self, address: Address, mirrors: Mirrors) -> "Remote":
        """What is called for that address: this repository's own, or a submodule's."""
        if (called := mirrors.find(address.url)) is None:
            return self if address is self.address else self.neighbour(address)
        auth = mirrors.auth_for(called)
        return Remote(parse(called), auth) if auth else self.neighbour(parse(called))

    @contextmanager
    def connection(self, job: Job) -> Iterator[Setup]:
        setup = Setup(config=[(f"remote.{NAME}.url", self.address.url)])
        with ExitStack() as cleanup:
            if self.address.is_http:
                self._set_up_http(job, setup)
            elif self.address.scheme == "file":
                setup.config.append((f"remote.{NAME}.uploadpack", _LOCAL_UPLOAD_PACK))
            elif self.auth and (self.auth.ssh_key or self.auth.known_hosts):
                command = _ssh_command(self.auth, cleanup)
                setup.env |= {"GIT_SSH_COMMAND": shlex.join(command), "GIT_SSH_VARIANT": "ssh"}
            yield setup

    def _set_up_http(self, job: Job, setup: Setup) -> None:
        setup.config += [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", str(STALLED_SECONDS))]
        if self.auth and self.auth.ca_file:
            setup.env["GIT_SSL_CAINFO"] = str(existing_file(self.auth.ca_file, "auth.caFile"))
            setup.config.append(("http.sslVerify", "true"))
            setup.unset.append("GIT_SSL_NO_VERIFY")
        origin = "/".join(self.address.url.split("/")[:3])
        if login := self.login(job):
            username, password = login
            setup.env |= {
                "GITSYNC_GIT_USERNAME": username,
                "GITSYNC_GIT_PASSWORD": password,
                "GIT_ASKPASS": "",
            }
            # The empty value turns off the user's own helpers, which would store the token.
            setup.config += [("credential.helper", ""), (f"credential.{origin}.helper", _CREDENTIAL_HELPER)]
        elif username := self.address.username:
            setup.config.append((f"credential.{origin}.username", username))

    def login(self, job: Job) -> tuple[str, str] | None:
        """For HTTP. None leaves it to the user's own credential helpers."""
        username, password = self._credentials(job)
        if not (username + password).isprintable():
            raise SourceError(f"the token for {self} holds a line break or control character. Save it again.")
        if not password and len(username) < MIN_TOKEN_LENGTH:
            return None
        protect(base64.b64encode(f"{username}:{password}".encode()).decode())
        return username, password

    def _credentials(self, job: Job) -> tuple[str, str]:
        auth = self.auth
        if auth and auth.github_app:
            from gitsync.source.github_app import installation_token

            app = auth.github_app
            return "x-access-token", job.call(lambda: installation_token(app, auth.ca_file))
        if auth and auth.token:
            named = "username" in auth.model_fields_set
            return auth.username if named else self.address.username or auth.username, auth.token.read()
        return self.address.username, self.address.password


def _ssh_command(auth: Auth, cleanup: ExitStack) -> list[str]:
    command = ["ssh"]
    options = [
        "BatchMode=yes",
        "StrictHostKeyChecking=yes",
        "UpdateHostKeys=no",
        f"ConnectTimeout={STALLED_SECONDS}",
        f"ServerAliveInterval={STALLED_SECONDS // 3}",
    ]
    if auth.known_hosts:
        known_hosts = str(existing_file(auth.known_hosts, "auth.knownHosts")).replace("%", "%%")
        options += [f'UserKnownHostsFile="{known_hosts}"', f"GlobalKnownHostsFile={os.devnull}"]
    if auth.ssh_key:
        if "PRIVATE KEY" not in (text := auth.ssh_key.read()):
            raise SourceError("auth.sshKey is not a private key. Give the file without .pub in its name.")
        # ssh refuses a key as Kubernetes mounts it (readable by a group), or without its last newline.
        memory = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
        key = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="gitsync-key-", dir=memory))  # noqa: SIM115
        key.write("".join(f"{line}\n" for line in text.splitlines()).encode())
        key.flush()
        command += ["-F", os.devnull, "-i", key.name]
        options += ["IdentitiesOnly=yes", "IdentityAgent=none"]
    return [*command, *(f"-o{option}" for option in options)]


def existing_file(path: str, setting: str) -> Path:
    file = Path(path).expanduser().absolute()
    if not (file.is_file() and os.access(file, os.R_OK)):
        raise SourceError(f"{setting}: cannot read {file}. Check its path and permissions.")
    return file
