"""What the demo runs on: its programs, a Git repository, a namespace and a real daemon."""

import asyncio
import importlib.metadata
import os
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gitsync.cli.output import say
from gitsync.cluster.api import Api
from gitsync.cluster.discovery import NAMESPACES
from gitsync.cluster.errors import ApiError
from gitsync.model.errors import GitsyncError, ToolError
from gitsync.model.yamltext import dump_yaml
from gitsync.tools.catalog import PROGRAMS
from gitsync.tools.install import ensure_program
from gitsync.tools.locations import find_program

APP = "shop"
OVERLAY = "overlays/production"
STOP_SECONDS = 15
_GITSYNC = (sys.executable, "-P", "-m", "gitsync")
# The user's own Git settings must not sign, block or redirect the demo's commits.
_GIT_SETTINGS = {
    "user.name": "gitsync demo",
    "user.email": "demo@example.com",
    "commit.gpgSign": "false",
    "core.hooksPath": os.devnull,
}


def provide(folder: Path, programs: Iterable[str]) -> None:
    """Fills a folder for PATH with gitsync and these programs, installing those that are missing."""
    folder.mkdir()
    for name in programs:
        missing = name in PROGRAMS and not shutil.which(name)
        path = ensure_program(name) if missing else find_program(name)
        if missing:
            (folder / name).symlink_to(path)
    (folder / "gitsync").write_text(f'#!/bin/sh\nexec {shlex.join(_GITSYNC)} "$@"\n')
    (folder / "gitsync").chmod(0o755)


def example_app() -> Path:
    """manifests/, in a checkout or where the wheel installed it."""
    checkout = Path(__file__).parents[2]
    if (checkout / "pyproject.toml").exists():
        return checkout / "manifests"
    for file in importlib.metadata.files("gitsync") or ():
        if file.match("manifests/base/kustomization.yaml"):
            return Path(str(file.locate())).parents[1]
    raise ToolError("this installation lacks the demo's manifests. Install gitsync from a wheel or from Git")


class Repository:
    """A clone of the example app to commit in, and the bare repository that it pushes to."""

    def __init__(self, folder: Path) -> None:
        self.path, origin = folder / APP, folder / f"{APP}.git"
        self.url = origin.as_uri()
        shutil.copytree(example_app(), self.path, copy_function=shutil.copyfile)
        self._git("init", "--bare", "--initial-branch=main", str(origin))
        self._git("init", "--initial-branch=main")
        self._git("remote", "add", "origin", self.url)
        for key, value in _GIT_SETTINGS.items():
            self._git("config", key, value)

    def replace(self, file: str, old: str, new: str) -> None:
        path = self.path / file
        path.write_text(path.read_text().replace(old, new))

    def push(self, message: str) -> str:
        self._git("add", "--all")
        self._git("commit", "--message", message)
        self._git("push", "--set-upstream", "origin", "main")
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments: str) -> str:
        # Under a Git hook, GIT_DIR would turn these commands on the user's own repository.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        done = subprocess.run(
            ["git", *arguments], cwd=self.path, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise ToolError(f"git {arguments[0]} failed in the demo's repository: {done.stderr.strip()}")
        return done.stdout.strip()


@asynccontextmanager
async def own_namespace(api: Api, name: str) -> AsyncIterator[None]:
    try:
        await api.send("POST", NAMESPACES.path(), {"metadata": {"name": name}})
    except ApiError as error:
        raise GitsyncError(
            f"cannot create the demo's namespace: {error}. Leave out --kubeconfig to use the sandbox"
        ) from None
    try:
        yield
    finally:
        try:
            await api.send("DELETE", NAMESPACES.path(name=name), attempts=3)
        except GitsyncError as error:
            say(f"note: {error}. Remove the demo with `kubectl delete namespace {name}`")


@dataclass(frozen=True)
class Daemon:
    process: asyncio.subprocess.Process
    config: Path
    log: Path
    dashboard: str

    def check_alive(self) -> None:
        if self.process.returncode is not None:
            last_words = self.log.read_text(errors="replace").splitlines()[-5:]
            raise GitsyncError("\n  ".join(["the demo's daemon stopped. The end of its log:", *last_words]))


@asynccontextmanager
async def running_daemon(
    folder: Path, repo: str, kubeconfig: Path, namespace: str, **more: object
) -> AsyncIterator[Daemon]:
    config, log, address = folder / "gitsync.yaml", folder / "daemon.log", _free_address()
    app = {"name": APP, "repo": repo, "path": OVERLAY, "namespace": namespace, "interval": "1s", **more}
    settings = {"stateNamespace": namespace, "listen": None, "dashboard": {"listen": address}}
    config.write_text(dump_yaml({"version": 1, **settings, "apps": [app]}))
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *(*_GITSYNC, "run", "-c", config, "--kubeconfig", kubeconfig, "--log-format", "text"),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | {"GITSYNC_CACHE_DIR": str(folder / "cache")},
        )
    try:
        yield Daemon(process, config, log, f"http://{address}/")
    finally:
        for stop in (process.terminate, process.kill):
            with suppress(ProcessLookupError, TimeoutError):
                stop()
                async with asyncio.timeout(STOP_SECONDS):
                    await process.wait()


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"
