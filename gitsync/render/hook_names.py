"""Charts end a hook Job's name at random, so that Helm finds no old one in its way.

gitsync replaces the old one itself, and would take each new name for a change that makes hooks due.
"""

import hashlib
import re
from bisect import bisect_left
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from gitsync.model.hooks import HELM_HOOK
from gitsync.model.objects import RUN_ONCE, ObjectId, dig
from gitsync.render.checks import is_never_applied
from gitsync.render.result import Part

_DATE = re.compile(r"(?<=-)(?:20\d\d|\d{6})[\d.tz-]*$")
_TIME_WORD = re.compile(r"\d[\d.tz]*")
_TIME_DIGITS = len("20060102150405")
_UNIX_TIME_DIGITS = 10
_MAX_STEM = 57


class _Stem(NamedTuple):
    text: str  # empty if the name has none
    before_time: bool


def steady_hook_names(part: Part, again: Part, owner: str) -> None:
    """Gives such hooks the same names in both renders and in every later one, if that keeps their order."""
    firsts, seconds = _hook_names(part), _hook_names(again)
    fixed = set(firsts) & set(seconds)
    ones, others = ([name for name in names if name not in fixed] for names in (firsts, seconds))
    if not ones or len(ones) != len(others):
        return
    stems = list(map(_stem, ones, others))
    starts = sorted([*fixed, *(stem.text or name for stem, name in zip(stems, ones, strict=True))])
    # In digits, so that it sorts as a time does.
    suffix = f"{int.from_bytes(hashlib.blake2b(owner.encode()).digest()) % 10**6:06}"
    for each, names in ((part, ones), (again, others)):
        pairs = zip(names, stems, strict=True)
        if steady := {name: stem.text + suffix for name, stem in pairs if _decides_order(stem, starts)}:
            _rename(each, steady)


def _hook_names(part: Part) -> list[str]:
    return [
        identity.name
        for identity, manifest in zip(part.ids, part.manifests, strict=True)
        if identity.type in RUN_ONCE
        and dig(manifest.body, "metadata", "annotations", HELM_HOOK)
        and not is_never_applied(manifest)
    ]


def _stem(one: str, other: str) -> _Stem:
    """The words before a random end. None of a time, whose first words are the same only for a while."""
    words, twins = one.split("-"), other.split("-")
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(words, twins, strict=False))))
    if not all(map(_TIME_WORD.fullmatch, set(words[same:]) & set(twins[same:]))):
        return _Stem("", False)
    before_time = all(map(_TIME_WORD.fullmatch, words[same:] + twins[same:]))
    if before_time:
        same = min(same, _start_of_time(words))
    return _Stem(_DATE.sub("", "".join(f"{word}-" for word in words[:same]))[:_MAX_STEM], before_time)


def _start_of_time(words: list[str]) -> int:
    start, total = len(words), 0
    for word in takewhile(_TIME_WORD.fullmatch, reversed(words)):
        total += (digits := sum(map(str.isdigit, word)))
        if total > _TIME_DIGITS:
            break
        start -= 1
        if digits >= _UNIX_TIME_DIGITS:
            break
    return start


def _decides_order(stem: _Stem, starts: list[str]) -> bool:
    """Hooks run in the order of their names, so no other may start alike. But a time precedes any letter."""
    if not stem.text:
        return False
    after = bisect_left(starts, stem.text) + 1
    if after == len(starts) or not starts[after].startswith(stem.text):
        return True
    return stem.before_time and starts[after][len(stem.text) :][:1].isalpha()


def _rename(part: Part, names: dict[str, str]) -> None:
    """Everywhere, as other objects may refer to them."""
    old = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, names))})(?![a-z0-9])")

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {renamed(key): renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        return old.sub(lambda match: names[match[0]], value) if isinstance(value, str) else value

    for index, manifest in enumerate(part.manifests):
        part.manifests[index] = replace(manifest, body=renamed(manifest.body))
        part.ids[index] = ObjectId.of(part.manifests[index].body)
