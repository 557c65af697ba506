"""Styled lines: coloured and wrapped on a terminal, plain elsewhere. Text is never read as markup."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gitsync.cli.output import write_result
from gitsync.model.redact import redact

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

GAP = "  "
# A table's last column is left out, and a wrapped line gives up its indent, where less than this remains.
MIN_TEXT_WIDTH = 16


class Span(NamedTuple):
    text: str
    style: str = ""


@dataclass(frozen=True, slots=True)
class Line:
    spans: tuple[Span, ...] = ()
    indent: int = 0
    wrap: bool = True  # off for what people copy, which only the terminal may break

    def __str__(self) -> str:
        return redact(" " * self.indent + "".join(span.text for span in self.spans)).rstrip()


BLANK = Line()


def line(*parts: str | Span, indent: int = 0, wrap: bool = True) -> Line:
    spans = (Span(part) if isinstance(part, str) else part for part in parts)
    return Line(tuple(Span(_one_line(span.text), span.style) for span in spans if span.text), indent, wrap)


def paragraph(text: str, style: str = "", indent: int = 0) -> list[Line]:
    return [line(Span(each, style), indent=indent) for each in redact(text).splitlines()]


def at_most(limit: int, lines: Sequence[Line], indent: int = 0) -> list[Line]:
    if len(lines) <= limit + 1:
        return list(lines)
    return [*lines[:limit], line(Span(f"... and {len(lines) - limit} more", "dim"), indent=indent)]


def table(headers: Sequence[str], rows: Sequence[Sequence[str | Span]], width: int | None) -> list[Line]:
    """The header and a line for each row. Empty columns go, and the last one is cut to fit `width`."""
    cells = [[Span(header, "dim") for header in headers]]
    cells += ([Span(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    cells = [[Span(_one_line(cell.text), cell.style) for cell in row] for row in cells]
    last = len(headers) - 1
    widths = {
        column: max(len(row[column].text) for row in cells)
        for column in range(len(headers))
        if any(row[column].text for row in cells[1:])
    }
    if width and last in widths:
        room = width - sum(size + len(GAP) for column, size in widths.items() if column != last)
        if room >= min(MIN_TEXT_WIDTH, widths.pop(last)):
            widths[last] = room
    return [_row(row, widths) for row in cells]


def _row(cells: list[Span], widths: dict[int, int]) -> Line:
    spans: list[Span] = []
    for column, size in widths.items():
        text = cropped(cells[column].text, size)
        spans += [Span(text, cells[column].style), Span(" " * (size - len(text)) + GAP)]
    return Line(tuple(spans[:-1]))


def cropped(text: str, size: int) -> str:
    return text if len(text) <= size else text[: size - 3] + "..."


def _one_line(text: str) -> str:
    return redact(text).replace("\n", " ")


def terminal_width() -> int | None:
    """None where standard output is no terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def show(lines: Iterable[Line]) -> None:
    if sys.stdout.isatty():
        console = new_console()
        console.print(styled(lines, console), soft_wrap=True)
    else:
        write_result("".join(f"{each}\n" for each in lines))


def new_console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def styled(lines: Iterable[Line], console: "Console") -> "Text":
    """A long line continues under its own start, two columns further in."""
    from rich.text import Text

    rows = []
    for each in lines:
        text = Text.assemble(*each.spans)
        text.rstrip()
        room = console.width - each.indent - 2
        too_long = each.wrap and text.cell_len > room + 2 and room >= MIN_TEXT_WIDTH
        for number, part in enumerate(text.wrap(console, room) if too_long else [text]):
            part.rstrip()
            rows.append(Text.assemble(" " * (each.indent + (2 if number else 0)), part))
    return Text("\n").join(rows)
