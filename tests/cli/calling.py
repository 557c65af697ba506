"""Two more ways to run the real command: in this process, which saves its start, and on a terminal."""

import gc
import io
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from gitsync.cli.main import main
from tests.support.cli import COMMAND, Result
from tests.support.waiting import eventually

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
COLOUR = re.compile(r"\x1b\[(\d+;)*(3[0-7]|9[0-7])[;m]")


def call(*args, kubeconfig=None, stdin=""):
    streams = {name: io.TextIOWrapper(io.BytesIO(), "utf-8") for name in ("stdout", "stderr")}
    handlers, threshold = {number: signal.getsignal(number) for number in _STOP_SIGNALS}, gc.get_threshold()
    with pytest.MonkeyPatch.context() as patch:
        for name, stream in {**streams, "stdin": io.TextIOWrapper(io.BytesIO(stdin.encode()))}.items():
            patch.setattr(sys, name, stream)
        patch.setattr(sys, "argv", ["gitsync", *map(str, args)])
        if kubeconfig:
            patch.setenv("KUBECONFIG", str(kubeconfig))
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            gc.set_threshold(*threshold)
            for number, handler in handlers.items():
                signal.signal(number, handler)
    out, err = (stream.detach().getvalue().decode() for stream in streams.values())
    return Result(ended.value.code or 0, out, err)


def steady(text, **names):
    """Without what differs between runs: durations, and each value given, which becomes its keyword."""
    for name, value in names.items():
        text = text.replace(str(value), name)
    return re.sub(r"\b(\d+m\d+s|\d+m|\d+(\.\d)?s)\b", "TIME", text)


class Terminal:
    def __init__(self, process):
        self.process, self.received = process, b""

    @property
    def raw(self):
        return self.received.decode(errors="replace")

    @property
    def text(self):
        """All that was ever drawn, also what was drawn over."""
        return _ESCAPE.sub("", self.raw).replace("\r\n", "\n").replace("\r", "\n")

    def expect(self, text):
        try:
            eventually(lambda: text in self.text, 60)
        finally:
            assert text in self.text

    def read_from(self, descriptor):
        with suppress(OSError):  # which is how a terminal says that its last writer has gone
            while data := os.read(descriptor, 65536):
                self.received += data


@contextmanager
def on_terminal(*args, kubeconfig, columns=100, env=None):
    """After the block, which waits for the command's end, the Terminal holds all its output."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, columns))
    unset = ("NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"TERM": "xterm", "KUBECONFIG": str(kubeconfig)} | (env or {})
    process = subprocess.Popen(
        [*COMMAND, *map(str, args)], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    )
    os.close(theirs)
    terminal = Terminal(process)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(terminal.read_from, ours)
        try:
            yield terminal
            process.wait(60)
        finally:
            process.kill()
    os.close(ours)


def tenant_of(cluster, namespace, role="admin"):
    """The kubeconfig of someone who has that built-in role in the namespace, and nothing else."""
    account = {"kind": "ServiceAccount", "name": role, "namespace": namespace}
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": role, "namespace": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [account],
    }
    cluster.apply(binding)
    until_allowed(cluster, f"system:serviceaccount:{namespace}:{role}", "list", "configmaps", namespace)
    return cluster.kubeconfig_for(namespace, role)


def until_allowed(cluster, user, verb, resource, namespace, name="", groups=()):
    """The API server authorises from a cache, which a new binding reaches a little later."""
    attributes = {"verb": verb, "resource": resource, "namespace": namespace, "name": name}
    review = {"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: cluster.request("POST", path, json=review).json()["status"]["allowed"])
