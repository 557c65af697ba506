"""Installs the pinned programs from conda-forge, each package in a folder of its own."""

import asyncio
import fcntl
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gitsync.model.errors import ToolError, UsageError
from gitsync.model.redact import redact
from gitsync.tools.catalog import PROGRAMS, Package
from gitsync.tools.locations import completion_mark, installed_program, package_dir, tools_dir

CHANNEL = "conda-forge"
INSTALL_TIMEOUT = 900


def ensure_program(name: str) -> Path:
    """Our own copy of a program, installed first if need be. Blocks."""
    if name not in PROGRAMS:
        raise UsageError(f"gitsync cannot install {name!r}. Choose from: {', '.join(PROGRAMS)}.")
    if path := installed_program(name):
        return path
    package = PROGRAMS[name].package
    ensure_package(package, wanted=PROGRAMS[name].file or name)
    if path := installed_program(name):
        return path
    raise ToolError(f"The package {package.name} has no {name} for this platform. Install it on PATH.")


def ensure_package(package: Package, wanted: str = "") -> Path:
    """The package's folder, installed first if it is incomplete or lacks the program `wanted`. Blocks."""
    folder = package_dir(package)

    def is_installed() -> bool:
        return completion_mark(package).exists() and (folder / "bin" / wanted).exists()

    try:
        if not is_installed():
            tools_dir().mkdir(parents=True, exist_ok=True)
            with Path(f"{folder}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not is_installed():
                    _install(package)
    except OSError as error:
        raise ToolError(
            f"Cannot install {wanted or package.name} in {tools_dir()}: {error.strerror}. "
            "Set GITSYNC_TOOLS_DIR to a writable folder."
        ) from error
    return folder


def _install(package: Package) -> None:
    shutil.rmtree(package_dir(package), ignore_errors=True)
    # A thread of its own, because the caller's may already be running an event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _download(package)).result()
    completion_mark(package).touch()


async def _download(package: Package) -> None:
    import rattler

    try:
        async with asyncio.timeout(INSTALL_TIMEOUT):
            records = await rattler.solve(
                [CHANNEL],
                [f"{package.name} =={package.version}"],
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, package_dir(package), show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        cause = redact(str(error).strip().partition("\n")[0].rstrip(".")) or "it took too long"
        raise ToolError(
            f"Cannot install {package.name} {package.version} from {CHANNEL}: {cause}. "
            f"Check the network, and that {CHANNEL} builds it for this platform."
        ) from error
