"""Failures that users can act on. Each prints as a short message, never as a traceback."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitsync.model.objects import ObjectId

MAX_PROBLEMS_SHOWN = 50


class GitsyncError(Exception):
    """Its text names the thing, the cause and the next step."""

    exit_code = 1


class UsageError(GitsyncError):
    """A wrong call or a bad configuration."""

    exit_code = 2


class ClusterUnreachable(GitsyncError):
    exit_code = 2


class SourceError(GitsyncError):
    """The repository, ref or directory could not be read."""


class ToolError(GitsyncError):
    """An outside program is missing, or went past a limit."""


class StateError(GitsyncError):
    """Stored state cannot be read or written."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing wrong with one file or object."""

    cause: str
    fix: str = ""
    where: str = ""  # file:line
    object: ObjectId | None = None

    def __str__(self) -> str:
        text = ": ".join(str(part) for part in (self.where, self.object, self.cause.rstrip(".")) if part)
        return f"{text}. {self.fix}" if self.fix else text


class ManifestError(GitsyncError):
    """Everything that is wrong with an app's files or objects, reported together."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = list(problems)
        lines = [str(problem) for problem in problems[:MAX_PROBLEMS_SHOWN]]
        if len(problems) > len(lines):
            lines.append(f"... and {len(problems) - len(lines)} more")
        super().__init__("\n".join(lines))
