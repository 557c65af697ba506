"""Runs git from a worker thread, within a time limit, so that another thread can stop it."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, Popen
from typing import TypeVar

from gitsync.model.durations import format_duration
from gitsync.model.errors import SourceError, ToolError
from gitsync.tools.locations import find_program

T = TypeVar("T")

_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
# Git sets these for its hooks, where they name the user's own repository.
_FOREIGN_VARIABLES = (
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
)
_CONFIG = (("core.hooksPath", os.devnull), ("gc.auto", "0"), ("maintenance.auto", "false"))


class GitFailed(Exception):
    """A non-zero exit. Its text is git's own, for `failures.explain`."""


class Stopped(SourceError):
    """The job was cancelled, or its time is up."""


@dataclass
class Setup:
    """Settings for one git process. They travel in its environment, never in its arguments."""

    env: dict[str, str] = field(default_factory=dict)
    config: list[tuple[str, str]] = field(default_factory=list)
    unset: list[str] = field(default_factory=list)


class Job:
    """One piece of work on a repository. Entering it starts the clock."""

    def __init__(self, repo: str, timeout: float) -> None:
        self._repo = repo
        self._timeout = timeout
        self._stopped = threading.Event()
        self._cause = ""
        self._running: set[Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._deadline: float | None = None
        self._timer: threading.Timer | None = None  # It costs a thread, so only a process brings one.

    def __enter__(self) -> "Job":
        self._deadline = time.monotonic() + self._timeout
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._deadline = None
            if self._timer:
                self._timer.cancel()

    def _time_out(self) -> None:
        self.stop(
            f"no result within {format_duration(self._timeout)}. "
            "Check the Git host and the network; for a very large repository, raise the app's timeout."
        )

    def stop(self, cause: str = "gitsync is stopping.") -> None:
        with self._lock:
            self._cause = self._cause or cause
            self._stopped.set()
            for process in self._running:
                _kill(process)

    def pause(self, seconds: float = 0) -> None:
        """Raises if the job is stopped, before or meanwhile."""
        if self._deadline and time.monotonic() >= self._deadline:
            self._time_out()
        if self._stopped.wait(seconds):
            raise Stopped(f"cannot fetch {self._repo}: {self._cause}")

    def call(self, work: Callable[[], T]) -> T:
        """Runs what cannot be interrupted in a thread that can be abandoned."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([outcome], 0.05).done:
            self.pause()
        return outcome.result()

    def git(self, directory: Path, *arguments: str, setup: Setup | None = None, stdin: bytes = b"") -> bytes:
        return self.run("git", arguments, git_setup(directory, setup), stdin)

    def run(self, program: str, arguments: Sequence[str], setup: Setup, stdin: bytes = b"") -> bytes:
        with self.start(program, arguments, setup) as process:
            output, errors = process.communicate(stdin)
        if process.returncode:
            self.pause()
            raise GitFailed(errors[-8192:].decode(errors="replace"))
        return output

    @contextmanager
    def start(self, program: str, arguments: Sequence[str], setup: Setup) -> Iterator[Popen[bytes]]:
        self.pause()
        with started(program, arguments, setup) as process, self.watching(process):
            yield process

    @contextmanager
    def watching(self, process: Popen[bytes]) -> Iterator[None]:
        """Meanwhile, stopping the job kills the process."""
        try:
            with self._lock:
                self._running.add(process)
                if self._deadline and not self._timer:
                    self._timer = threading.Timer(self._deadline - time.monotonic(), self._time_out)
                    self._timer.daemon = True
                    self._timer.start()
            self.pause()
            yield
        finally:
            with self._lock:
                self._running.discard(process)


@contextmanager
def started(program: str, arguments: Sequence[str], setup: Setup) -> Iterator[Popen[bytes]]:
    path = find_program(program)
    # GitPython would otherwise refuse to load where git is not on PATH.
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
    from git import Git, GitCommandNotFound

    # GitPython can add variables to a process, but not take them away.
    unset = [f"-u{name}" for name in (*_FOREIGN_VARIABLES, *setup.unset) if name in os.environ]
    command = [*(["env", *unset] if unset else []), str(path), *arguments]
    try:
        # In a session of its own it has no terminal to prompt on, and its helpers end with it.
        handle = Git("/").execute(
            command, istream=PIPE, as_process=True, env=_environment(setup), start_new_session=True
        )
    except (OSError, GitCommandNotFound) as error:
        raise ToolError(f"Cannot start {path}. Check that it runs, and the process limits.") from error
    process = handle.proc
    assert process
    with suppress(BrokenPipeError), process:
        try:
            yield process
        finally:
            _kill(process)


def git_setup(directory: Path, setup: Setup | None = None) -> Setup:
    setup = setup or Setup()
    return Setup(setup.env | {"GIT_DIR": str(directory)}, [*_CONFIG, *setup.config], setup.unset)


def _environment(setup: Setup) -> Mapping[str, str]:
    inherited = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(inherited) if inherited.isdecimal() else 0
    env = _ENVIRONMENT | setup.env | {"GIT_CONFIG_COUNT": str(first + len(setup.config))}
    for index, (key, value) in enumerate(setup.config, first):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def _kill(process: Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
