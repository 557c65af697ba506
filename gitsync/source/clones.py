"""What a directory is a clone of."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gitsync.source.process import GitFailed, Job


class Clone(NamedTuple):
    origin: str = ""
    branch: str = ""  # that is checked out
    default_branch: str = ""  # of the origin; a pipeline's clone often lacks it


def describe(job: Job, directory: Path) -> Clone:
    def ask(*arguments: str) -> str:
        with suppress(GitFailed):
            return job.git(directory / ".git", *arguments).decode(errors="replace").strip()
        return ""

    if not (directory / ".git").exists():
        return Clone()
    return Clone(
        ask("config", "--get", "remote.origin.url"),
        ask("symbolic-ref", "--short", "HEAD"),
        ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/"),
    )
