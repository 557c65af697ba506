"""Runs the real command in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.waiting import eventually

COMMAND = [sys.executable, "-P", "-m", "gitsync"]


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def _environment(cluster, env):
    chosen = ({"KUBECONFIG": cluster.kubeconfig} if cluster else {}) | (env or {})
    return {name: str(value) for name, value in (os.environ | chosen).items() if value is not None}


def gitsync(*args, cluster=None, stdin=None, env=None, cwd=None, timeout=120):
    """`cluster` sets KUBECONFIG. `stdin` is text or bytes. In `env`, None unsets a variable."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
        env=_environment(cluster, env),
        cwd=cwd,
        capture_output=True,
        timeout=timeout,
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


class Running:
    """A command in the background. `out` and `err` are what it has written so far."""

    def __init__(self, process, folder):
        self.process, self._folder = process, folder

    @property
    def out(self):
        return (self._folder / "out").read_text()

    @property
    def err(self):
        return (self._folder / "err").read_text()

    def expect(self, text, timeout=60):
        """Waits until either stream holds the text."""
        try:
            eventually(lambda: text in self.out + self.err or self.process.poll() is not None, timeout)
        finally:
            assert text in self.out + self.err, f"no {text!r} in:\n{self.out}{self.err}"

    def finish(self, signal=None, timeout=60):
        if signal:
            self.process.send_signal(signal)
        return Result(self.process.wait(timeout), self.out, self.err)


@contextmanager
def running(*args, cluster=None, env=None):
    with TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
            process = subprocess.Popen(
                [*COMMAND, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=_environment(cluster, env),
            )
        try:
            yield Running(process, folder)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
