"""Runs an outside program within limits of time, output and memory."""

import asyncio
import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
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
_OUT_OF_MEMORY = ("out of memory", "cannot allocate memory", "MemoryError", "bad_alloc")
_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Completed:
    returncode: int
    stdout: bytes
    stderr: str  # its first MAX_STDERR bytes, not yet redacted


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, max_output: int) -> None:
        self.max_output = max_output
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.overflowed = False
        self.finished = asyncio.Event()
        self.exited = asyncio.Event()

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
) -> Completed:
    """A non-zero exit is a result; a limit passed is a ToolError. Nothing is inherited from our environment.

    Waiting for a turn does not count towards `timeout`.
    """
    name = Path(argv[0]).name
    loop = asyncio.get_running_loop()
    output = _Output(max_output)
    async with _slots.setdefault(loop, asyncio.Semaphore(MAX_RUNNING)):
        try:
            process, _ = await loop.subprocess_exec(
                lambda: output,
                *map(str, argv),
                cwd=cwd,
                env={"PATH": MINIMAL_PATH, **(env or {})},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"Cannot start {name}: {error}. Check its path and arguments.") from error
        try:
            _limit_memory(process.get_pid())
            _feed(process, stdin)
            await asyncio.wait_for(output.finished.wait(), timeout)
        except TimeoutError:
            raise ToolError(
                f"{name} was stopped after {format_duration(timeout)}. Run it by hand to see where it stalls."
            ) from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.get_pid(), signal.SIGKILL)
            try:
                await output.exited.wait()
            finally:
                process.close()
    return _result(name, process.get_returncode() or 0, output)


def _limit_memory(pid: int) -> None:
    # RLIMIT_DATA, because Go reserves far more address space than RLIMIT_AS could allow.
    if sys.platform == "linux":
        with suppress(ProcessLookupError, PermissionError):  # already gone, or already held to less
            resource.prlimit(pid, resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))


def _feed(process: asyncio.SubprocessTransport, data: bytes) -> None:
    pipe = process.get_pipe_transport(0)
    assert isinstance(pipe, asyncio.WriteTransport)
    pipe.write(data)
    pipe.write_eof()


def _result(name: str, returncode: int, output: _Output) -> Completed:
    stderr = output.stderr.decode(errors="replace")
    if output.overflowed:
        raise ToolError(
            f"{name} was stopped for writing more than {output.max_output:,} bytes. "
            "Look for a runaway loop, or split the app."
        )
    if returncode and any(sign in stderr for sign in _OUT_OF_MEMORY):
        raise ToolError(
            f"{name} ran out of memory (the limit is {MAX_MEMORY // 2**20} MiB). "
            "Look for a runaway loop, or split the app."
        )
    return Completed(returncode, bytes(output.stdout), stderr)
