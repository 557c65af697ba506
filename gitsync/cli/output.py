"""The two streams. Results go to standard output; progress and errors to standard error."""

import os
import signal
import sys
from typing import Any, TextIO

import typer

from gitsync.model.redact import redact


def result(text: str) -> None:
    write_result(redact(text) + "\n")


def result_json(value: Any, *, one_line: bool = False) -> None:
    import orjson

    options = orjson.OPT_APPEND_NEWLINE | (0 if one_line else orjson.OPT_INDENT_2)
    write_result(orjson.dumps(_redacted(value), option=options).decode())


def write_result(safe_text: str) -> None:
    """For text that is masked already. Ends the command quietly if its reader has gone."""
    if not _write(sys.stdout, safe_text):
        raise SystemExit(128 + signal.SIGPIPE)


def say(text: str, end: str = "\n") -> None:
    """Never fails: a sync goes on even if nobody reads its progress."""
    _write(sys.stderr, redact(text) + end)


def say_error(message: str) -> None:
    say("\n".join(f"error: {line}" if line[:1].strip() else line for line in redact(message).splitlines()))


def _write(stream: TextIO, text: str) -> bool:
    try:
        typer.echo(text.encode(errors="replace"), stream, nl=False)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Or the flush at exit fails too.
        return False
    return True


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value
