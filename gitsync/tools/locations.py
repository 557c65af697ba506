"""Where gitsync keeps things on disk, and where it finds outside programs."""

import os
import shutil
from pathlib import Path

from gitsync.model.errors import ToolError
from gitsync.tools.catalog import PROGRAMS, Package


def cache_dir() -> Path:
    """Holds only what can be made again. It may not exist yet."""
    return _directory("GITSYNC_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "gitsync")


def tools_dir() -> Path:
    """Apart from the cache, so that clearing the cache uninstalls nothing."""
    return _directory("GITSYNC_TOOLS_DIR", "XDG_DATA_HOME", ".local/share", "gitsync/tools")


def _directory(override: str, xdg_variable: str, xdg_default: str, name: str) -> Path:
    if chosen := os.environ.get(override):
        return Path(chosen).absolute()
    return Path(os.environ.get(xdg_variable) or Path.home() / xdg_default, name).absolute()


def package_dir(package: Package) -> Path:
    return tools_dir() / f"{package.name}-{package.version}"


def completion_mark(package: Package) -> Path:
    """Written last, so that an interrupted installation is never taken for a whole one."""
    return package_dir(package) / ".complete"


def installed_program(name: str) -> Path | None:
    """Our own copy, if it has been installed."""
    program = PROGRAMS.get(name)
    if program is None or not completion_mark(program.package).exists():
        return None
    path = package_dir(program.package) / "bin" / (program.file or name)
    return path if path.exists() else None


def find_program(name: str) -> Path:
    """The user's own copy on PATH wins over ours."""
    if on_path := shutil.which(name):
        return Path(on_path).absolute()
    if ours := installed_program(name):
        return ours
    next_step = f"Run `gitsync tools install {name}`, or put it" if name in PROGRAMS else "Install it"
    raise ToolError(f"The program {name} was not found. {next_step} on PATH.")
