"""A revision of a source."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Commit:
    revision: str  # a full SHA, or sha256:... for a directory or standard input
    author: str = ""
    subject: str = ""


def short(revision: str | None) -> str:
    return (revision or "").removeprefix("sha256:")[:7]
