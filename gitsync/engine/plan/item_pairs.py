"""Recognises the items of a list without names, such as `args`, in the live list.

The list was rendered twice: what the renders share is Git's, and the rest is drawn at random.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from gitsync.engine.plan.random_text import WORD, could_render_as, looks_drawn

_NAMING_KEY = re.compile(r"(?i)(?:name|user|id|key)$")  # It outvotes the item's other fields.

_Word = tuple[str, str]  # with the key that it stands under


def pair_items(ones: Sequence[Any], others: Sequence[Any], lives: Sequence[Any]) -> dict[int, int]:
    """The index in `lives` of each item that is there. Surer evidence goes first."""
    pairing = _Pairing(ones, others, lives)
    pairing.pair_unchanged()
    pairing.pair_edited()
    pairing.pair_wholly_random()
    pairing.pair_by_place()
    return {index: at for index, at in pairing.pairs.items() if index >= 0}


class _Pairing:
    def __init__(self, ones: Sequence[Any], others: Sequence[Any], lives: Sequence[Any]) -> None:
        self.pairs = {-1: -1}  # The starts of the lists are neighbours too.
        self._ones, self._others, self._lives = ones, others, lives
        self._free = set(range(len(lives)))
        self._fixed = [set(_words(one)) & set(_words(other)) for one, other in zip(ones, others, strict=True)]
        self._holders: defaultdict[_Word, set[int]] = defaultdict(set)  # among the free
        for at, live in enumerate(lives):
            for word in _words(live):
                self._holders[word].add(at)

    def pair_unchanged(self) -> None:
        for index in sorted(self._left(), key=lambda index: self._ones[index] != self._others[index]):
            one, other, expected = self._ones[index], self._others[index], self._expected(index)
            if not (self._fixed[index] or one == other):
                continue
            if expected in self._free and _fits(one, other, self._lives[expected]):
                self._take(index, [expected])
            else:
                rarest = min((self._holders[word] for word in self._fixed[index]), key=len, default=set())
                self._take(index, [at for at in rarest if _fits(one, other, self._lives[at])])

    def pair_edited(self) -> None:
        """By what one item of each list has alone: a user's name, or the flag that a text starts with."""
        telling = {index: self._telling(index) for index in self._left()}
        uses = Counter(word for words in telling.values() for word in words)
        votes: Counter[tuple[int, int]] = Counter()
        for index, words in telling.items():
            for word in (word for word in words if uses[word] == len(self._holders[word]) == 1):
                if self._is_alike(index, at := min(self._holders[word])):
                    votes[index, at] += len(words) if _NAMING_KEY.search(word[0]) else 1
        for index, at in sorted(votes, key=lambda pair: (-votes[pair], abs(pair[0] - pair[1]), pair)):
            self._take(index, [at])

    def pair_wholly_random(self) -> None:
        bare = [index for index in self._left() if self._is_bare(index)]
        for index in bare:
            if index - 1 in self.pairs and (at := self._expected(index)) in self._free:
                unmoved = at == index and len(self._ones) == len(self._lives)
                if unmoved or not _is_flag(self._lives[at]) or self._looks_drawn(index, at):
                    self._take(index, [at])
        for index in bare:
            if index not in self.pairs:
                self._take(index, [at for at in self._free if self._looks_drawn(index, at)])

    def pair_by_place(self) -> None:
        """What is left between the same neighbours."""
        ends = len(self._ones), len(self._lives)
        for (start, live_start), (end, live_end) in pairwise(sorted([*self.pairs.items(), ends])):
            in_place = end - start == live_end - live_start
            for index, at in zip(range(start + 1, end), range(live_start + 1, ends[1]), strict=False):
                # `--token X` in the place of `--host db` is another setting.
                of_new_flag = self._is_bare(index) and index > start + 1 and _is_flag(self._ones[index - 1])
                if (in_place or self._is_alike(index, at)) and not of_new_flag:
                    self._take(index, [at])

    def _left(self) -> list[int]:
        return [index for index in range(len(self._ones)) if index not in self.pairs]

    def _expected(self, index: int) -> int:
        return self.pairs.get(index - 1, index - 1) + 1

    def _take(self, index: int, candidates: Iterable[int]) -> None:
        expected, free = self._expected(index), self._free.intersection(candidates)
        if free and index not in self.pairs:
            self.pairs[index] = at = min(free, key=lambda at: (abs(at - expected), at))
            self._free.remove(at)
            for word in _words(self._lives[at]):
                self._holders[word].discard(at)

    def _telling(self, index: int) -> set[_Word]:
        one = self._ones[index]
        return self._fixed[index] & {_first_word(one)} if isinstance(one, str) else self._fixed[index]

    def _is_bare(self, index: int) -> bool:
        return not self._fixed[index] and self._ones[index] != self._others[index]

    def _is_alike(self, index: int, at: int) -> bool:
        one, live = self._ones[index], self._lives[at]
        return _first_word(one) == _first_word(live) if isinstance(one, str) else type(one) is type(live)

    def _looks_drawn(self, index: int, at: int) -> bool:
        texts = self._ones[index], self._others[index], self._lives[at]
        return all(isinstance(each, str) for each in texts) and looks_drawn(*texts)


def _words(value: Any, key: str = "") -> Iterator[_Word]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _words(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _words(item, key)
    elif value is not None:
        yield from ((key, word) for word in WORD.findall(str(value)))


def _first_word(value: Any) -> _Word | None:
    return next(_words(value), None)


def _is_flag(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("-")


def _fits(one: Any, other: Any, live: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        # The live item may also have defaults.
        return isinstance(live, dict) and all(_fits(one[key], other[key], live.get(key)) for key in one)
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return isinstance(live, list) and len(live) == len(one) and all(map(_fits, one, other, live))
    if one == other:
        return bool(live == one)
    if isinstance(one, str) and isinstance(other, str) and isinstance(live, str):
        # Where Git has words in it, the live text has some: the outline alone may allow anything.
        shared = set(_words(one)) & set(_words(other))
        return not (shared and shared.isdisjoint(_words(live))) and could_render_as(one, other, live)
    return type(live) is type(one)
