"""The handle on a sandbox. Its processes belong to a keeper, which ends them when this process ends."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

from gitsync.model.errors import ToolError
from gitsync.sandbox.folder import Folder
from gitsync.tools.install import ensure_program

CONTROL_PLANE_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
STOP_TIMEOUT = 20


class Sandbox:
    """A context manager that blocks until the cluster is usable. It needs no event loop of the caller's."""

    server: str
    token: str  # a cluster admin's
    kubeconfig: Path
    ca_file: Path
    audit_log: Path  # written only with audit=True
    directory: Path

    def __init__(self, *, audit: bool = False) -> None:
        self._audit = audit

    def __enter__(self) -> Self:
        if sys.platform != "linux":
            raise ToolError("The sandbox runs only on Linux. Use a cluster of your own, with --kubeconfig.")
        for name in CONTROL_PLANE_PROGRAMS:
            ensure_program(name)
        folder = Folder(Path(tempfile.mkdtemp(prefix="gitsync-sandbox-")))
        self.directory, self.kubeconfig = folder.path, folder.kubeconfig
        self.ca_file, self.audit_log = folder.ca_file, folder.audit_log
        options = ["--audit"] if self._audit else []
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "gitsync.sandbox.keeper", folder.path, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that Ctrl-C reaches the owner, who may still need the cluster
        )
        try:
            self.server, self.token = self._reply().split()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._keeper.communicate(timeout=STOP_TIMEOUT)  # the end of its input tells it to stop
        except subprocess.TimeoutExpired:
            os.killpg(self._keeper.pid, signal.SIGKILL)
            self._keeper.communicate()
        shutil.rmtree(self.directory, ignore_errors=True)

    @property
    def running(self) -> bool:
        return self._keeper.poll() is None

    def restart_api_server(self) -> None:
        """Kills it, as a crash would, and returns when it serves again at the same address."""
        self._ask("restart")

    def back_up_etcd(self) -> None:
        """Takes a snapshot, in place of any earlier one."""
        self._ask("back-up")

    def restore_etcd(self) -> None:
        """Restarts the control plane from the snapshot, so objects and resource versions go back in time."""
        self._ask("restore")

    def _ask(self, command: str) -> None:
        assert self._keeper.stdin
        with suppress(BrokenPipeError):  # the reply explains
            os.write(self._keeper.stdin.fileno(), f"{command}\n".encode())
        self._reply()

    def _reply(self) -> str:
        assert self._keeper.stdout
        verdict, _, text = str(self._keeper.stdout.readline()).strip().partition(" ")
        if verdict != "ok":
            raise ToolError(text or "The sandbox stopped unexpectedly. Start it again.")
        return text
