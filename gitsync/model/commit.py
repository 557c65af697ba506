"""A revision of a source."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Commit:
    revision: str  # a full SHA, or sha256:... for an artifact, a directory or standard input
    author: str = ""
    subject: str = ""
    tag: str = ""  # of an artifact, or the Git tag that a range chose
    made_from: str = ""  # the Git commit that an artifact names


def short(revision: str | None) -> str:
    return (revision or "").removeprefix("sha256:")[:7]
