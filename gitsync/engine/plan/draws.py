"""Which generated fields share a random value, and how one is made from the live values of others. Pure."""

import base64
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gitsync.engine.plan.certificates import PEM, keys_in
from gitsync.engine.plan.random_text import MIN_RANDOM, WORD


class Draw(NamedTuple):
    """One text in the real render, in the first probe and in the cluster."""

    drawn: str
    stand_in: str
    live: str


class Draws:
    """The live values that other fields may repeat. A long random text is in two fields by no chance."""

    def __init__(self, kept: Iterable[Draw]) -> None:
        self._by_start: dict[str, list[Draw]] = {}
        for part in (part for each in kept for part in _parts(each) if len(part.drawn) >= MIN_RANDOM):
            for draw in (part, Draw(*map(encoded, part))):
                self._by_start.setdefault(draw.drawn[:MIN_RANDOM], []).append(draw)

    def filled(self, drawn: str, stand_in: str) -> tuple[str, bool]:
        """The text with the live values in it, and whether no other part of it is random."""
        starts = (drawn[at : at + MIN_RANDOM] for at in range(len(drawn) if self._by_start else 0))
        found = {draw for start in starts for draw in self._by_start.get(start, ())}
        explained = drawn
        for draw in sorted(found, key=lambda each: (-len(each.drawn), each)):
            if draw.drawn in explained and draw.stand_in in stand_in:
                drawn, explained = (
                    drawn.replace(draw.drawn, draw.live),
                    explained.replace(draw.drawn, draw.stand_in),
                )
        return drawn, explained == stand_in


def _parts(whole: Draw) -> Iterator[Draw]:
    """Also its random words, where all the rest is as the chart has it."""
    yield whole
    pieces = [WORD.split(text) for text in whole]
    if len({len(each) for each in pieces}) == 1 and not PEM.search(whole.stand_in):
        words = [Draw(*each) for each in zip(*pieces, strict=True)]
        if all(each.live == each.drawn for each in words if each.drawn == each.stand_in):
            yield from (each for each in words if each.drawn != each.stand_in)


def ties(fields: Sequence[Draw]) -> list[set[str]]:
    """For each, what it has in common with every field that must be drawn anew along with it."""
    found, issuers = [], []
    for drawn, stand_in, _ in fields:
        keys = keys_in("".join(block for block in PEM.findall(drawn) if block not in stand_in))
        words = set(WORD.findall(PEM.sub("", drawn))) - set(WORD.findall(stand_in))
        long_words = (word for word in words if len(word) >= MIN_RANDOM)
        found.append(keys.own | {form for word in long_words for form in (word, encoded(word).rstrip("="))})
        issuers.append(keys.issuers)
    drawn_too = set[str]().union(*found)
    return [own | (signers & drawn_too) for own, signers in zip(found, issuers, strict=True)]


def tied_to(start: Collection[int], all_ties: list[set[str]]) -> set[int]:
    group, shared = set(start), set[str]().union(*(all_ties[index] for index in start))
    while more := [index for index, each in enumerate(all_ties) if index not in group and each & shared]:
        group.update(more)
        shared.update(*(all_ties[index] for index in more))
    return group


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decoded(text: str) -> str | None:
    with suppress(ValueError):
        return base64.b64decode(text).decode()
    return None
