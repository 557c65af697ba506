"""What `tree` prints: each app under its parent, with what stops it."""

from collections.abc import Iterator, Sequence

from gitsync.cli.lines import BLANK, Line, Span, at_most, line
from gitsync.cli.survey import Entry
from gitsync.model.plural import counted

MAX_PROBLEMS, MAX_NOTES = 10, 3


def tree_lines(entries: Sequence[Entry]) -> list[Line]:
    names, below = {each.name for each in entries}, dict[str | None, list[Entry]]()
    for each in entries:
        below.setdefault(each.parent if each.parent in names else None, []).append(each)

    def lines(parent: str | None, indent: int) -> Iterator[Line]:
        for each in below.get(parent, ()):
            origin = f"  {each.declared_by}, {each.where}" if each.declared_by else f"  {each.where}"
            yield line(
                Span(each.name, "bold red" if each.problems else "bold"), Span(origin, "dim"), indent=indent
            )
            for label, style, texts, most in (
                ("problem", "red", each.problems, MAX_PROBLEMS),
                ("note", "cyan", each.notes, MAX_NOTES),
            ):
                yield from at_most(
                    most,
                    [line(Span(f"{label}: ", style), text, indent=indent + 4) for text in texts],
                    indent + 4,
                )
            yield from lines(each.name, indent + 2)

    stopped, total = sum(bool(each.problems) for each in entries), counted(len(entries), "app")
    closing = f"{stopped} of {total} cannot run as declared." if stopped else f"{total}, and no problem."
    return [*lines(None, 0), BLANK, line(closing)]
