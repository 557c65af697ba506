"""Runs an outside program within limits of time, output and memory."""

import asyncio
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from gitsync.model.durations import format_duration
from gitsync.model.errors import ToolError

MINIMAL_PATH = "/usr/local/bin:/usr/bin:/bin"
MAX_MEMORY = 2 * 2**30
MAX_STDERR = 64 * 2**10
MAX_RUNNING = min(max(os.cpu_count() or 1, 4), 8)

_STDOUT = 1
# Limits data, because Go reserves far more address space than it uses. A shell sets the limit before the
# program can fork, which Python cannot do safely from a process with threads.
_WITH_MEMORY_LIMIT = ("/bin/sh", "-c", f'ulimit -d {MAX_MEMORY // 1024} 2>/dev/null; exec "$@"', "sh")
_OUT_OF_MEMORY = ("out of memory", "cannot allocate memory", "MemoryError", "bad_alloc")
_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Completed:
    returncode: int
    stdout: bytes
    stderr: str  # its first MAX_STDERR bytes, not yet redacted


class _Running(asyncio.SubprocessProtocol):
    def __init__(self, max_output: int) -> None:
        self.max_output = max_output
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.overflowed = False
        self.finished = asyncio.Event()
        self.exited = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._group: int = transport.get_extra_info("subprocess").pid

    def kill_group(self) -> None:
        if not self.exited.is_set():  # afterwards its number may be someone else's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd != _STDOUT:
            self.stderr += data[: MAX_STDERR - len(self.stderr)]
        elif len(self.stdout) + len(data) <= self.max_output:
            self.stdout += data
        else:
            self.overflowed = True
            self.finished.set()

    def process_exited(self) -> None:
        self.kill_group()  # what it left running would hold its pipes open
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()


async def run_program(
    argv: Sequence[str | Path],
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float,
    max_output: int,
    has_slot: bool = False,
) -> Completed:
    """A non-zero exit is a result; a limit passed is a ToolError. Nothing is inherited from our environment.

    It waits for one of the slots for local work, which does not count towards `timeout`. A program that may
    wait for the network must not take one: its caller holds a slot of the host, and says so with `has_slot`.
    """
    name = Path(argv[0]).name
    environment = {"PATH": MINIMAL_PATH, **(env or {})}
    _check_executable(str(argv[0]), cwd, environment["PATH"])
    loop = asyncio.get_running_loop()
    running = _Running(max_output)
    async with nullcontext() if has_slot else _slots.setdefault(loop, asyncio.Semaphore(MAX_RUNNING)):
        try:
            process, _ = await loop.subprocess_exec(
                lambda: running,
                *_WITH_MEMORY_LIMIT,
                *map(str, argv),
                cwd=cwd,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"Cannot start {name}: {error}. Check its path and arguments.") from error
        try:
            _feed(process, stdin)
            async with asyncio.timeout(timeout):
                await running.finished.wait()
        except TimeoutError:
            raise ToolError(
                f"{name} was stopped after {format_duration(timeout)}. Run it by hand to see where it stalls."
            ) from None
        finally:
            running.kill_group()
            try:
                await running.exited.wait()
            finally:
                process.close()
    return _result(name, process.get_returncode() or 0, running)


def _check_executable(program: str, cwd: str | Path | None, search_path: str) -> None:
    if not shutil.which(Path(cwd or "", program).absolute() if "/" in program else program, path=search_path):
        raise ToolError(f"Cannot start {program}: it is missing or not executable. Check its path and mode.")


def _feed(process: asyncio.SubprocessTransport, data: bytes) -> None:
    pipe = process.get_pipe_transport(0)
    assert isinstance(pipe, asyncio.WriteTransport)
    pipe.write(data)
    pipe.write_eof()


def _result(name: str, returncode: int, running: _Running) -> Completed:
    stderr = running.stderr.decode(errors="replace")
    if running.overflowed:
        raise ToolError(
            f"{name} was stopped for writing more than {running.max_output:,} bytes. "
            "Look for a runaway loop, or split the app."
        )
    if returncode and any(sign in stderr for sign in _OUT_OF_MEMORY):
        raise ToolError(
            f"{name} ran out of memory (the limit is {MAX_MEMORY // 2**20} MiB). "
            "Look for a runaway loop, or split the app."
        )
    return Completed(returncode, bytes(running.stdout), stderr)
