"""A private temporary folder for an outside program, and running the program in it."""

import asyncio
import os
import re
import tempfile
import threading
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from gitsync.model.errors import ToolError
from gitsync.model.masks import MASK, MIN_LENGTH
from gitsync.model.redact import mask, masks_in_force
from gitsync.model.yamltext import MAX_BYTES
from gitsync.tools.limits import HostLimits
from gitsync.tools.run import MAX_RUNNING, Completed, run_program

TIMEOUT = 60
MAX_MESSAGE = 2000
MEMORY_FOLDER = "/dev/shm"
DOWNLOADS = HostLimits(per_host=MAX_RUNNING, shared=2 * MAX_RUNNING)

_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")


@dataclass
class Layout:
    """What a program gets to see, by paths from the repository's root."""

    files: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)

    def go_settings(self, small_bytes: int) -> dict[str, str]:
        """With little input, a Go program that collects less often is faster, in little more memory."""
        return {"GOGC": "400"} if sum(map(len, self.files.values())) < small_bytes else {}


class Workspace:
    def __init__(self, in_memory: bool, has_slot: bool) -> None:
        self._has_slot = has_slot
        parent = MEMORY_FOLDER if in_memory and os.access(MEMORY_FOLDER, os.W_OK) else None
        self._folder = tempfile.TemporaryDirectory(prefix="gitsync-render-", dir=parent)
        self.home = Path(self._folder.name).resolve()
        self.root = self.home / "repository"
        # A cancelled render leaves its thread running: nothing may be written after the removal.
        self._lock = threading.Lock()
        self._removed = False

    def fill(self, layout: Layout) -> None:
        with self._lock:
            if self._removed:
                return
            self.root.mkdir()
            for path, data in layout.files.items():
                with self._place(path).open("xb") as file:
                    os.fchmod(file.fileno(), 0o700 if path in layout.executables else 0o600)
                    file.write(data)
            for path, target in layout.links.items():
                if not (place := self._place(path)).exists():
                    place.symlink_to(self.root / target)

    def _place(self, path: str) -> Path:
        if {"", ".."} & set(path.split("/")):
            raise ToolError(f"The file name {path!r} would leave its folder. Rename it.")
        place = self.root / path
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def remove(self) -> None:
        with self._lock:
            self._removed = True
            self._folder.cleanup()

    async def run(
        self,
        argv: Sequence[str | Path],
        directory: str = "",
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> Completed:
        done = await run_program(
            argv,
            cwd=self.root / directory,
            env={"HOME": str(self.home), "TMPDIR": str(self.home), "TZ": "UTC", **(env or {})},
            stdin=stdin,
            timeout=timeout or TIMEOUT,
            max_output=MAX_BYTES,
            has_slot=self._has_slot,
        )
        if done.returncode < 0:  # No fault of the files, so it must not be cached as one.
            raise ToolError(
                f"{Path(argv[0]).name} was killed by signal {-done.returncode}. Check gitsync's memory limit."
            )
        return done

    def complaint(self, done: Completed, secrets: Collection[str] = ()) -> str:
        text = done.stderr.replace(f"{self.root}/", "").replace(str(self.root), ".")
        return complaint(text.replace(str(self.home), "~"), done.returncode, secrets)


@asynccontextmanager
async def workspace(
    layout: Layout, *, in_memory: bool = False, hosts: Collection[str] = ()
) -> AsyncIterator[Workspace]:
    """`in_memory` keeps secrets off the disk, where the system has a folder in memory.

    `hosts` are those that its programs may wait for. Several count as one more host: were a slot of each
    taken, a silent one would use up those of the others.
    """
    async with DOWNLOADS.slot(frozenset(hosts)) if hosts else nullcontext():
        space = None
        try:
            space = Workspace(in_memory, has_slot=bool(hosts))
            await asyncio.to_thread(space.fill, layout)
            yield space
        except OSError as error:
            place = MEMORY_FOLDER if in_memory else "the temporary folder (TMPDIR)"
            raise ToolError(f"Cannot write the files to render: {error.strerror}. Check {place}.") from None
        finally:
            if space:
                await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, space.remove))


def complaint(stderr: str, returncode: int, secrets: Iterable[str] = ()) -> str:
    """A program's error output as one short line that is safe to show."""
    text = mask(stderr)
    for secret in secrets:
        # Too short to hide in every message, but not in this one.
        if 0 < len(secret.strip()) < MIN_LENGTH and not masks_in_force().is_name(secret.strip()):
            text = re.sub(rf"(?<!\w){re.escape(secret.strip())}(?!\w)", MASK, text)
    noise = ("# Warning", "Use --debug flag")
    lines = (line.strip().removeprefix("Error: ") for line in text.splitlines() if not line.startswith(noise))
    text = " ".join(filter(None, lines))
    if len(text) > MAX_MESSAGE:
        text = f"{text[: MAX_MESSAGE // 2]} ... {text[-MAX_MESSAGE // 2 :]}"
    return text or f"it exited with status {returncode} and no message"


def network_settings() -> dict[str, str]:
    """Our proxy and trusted certificates, for the programs that download."""
    return {name: value for name, value in os.environ.items() if name.upper() in _NETWORK_VARIABLES}
