"""Charts end a hook Job's name at random, so that Helm finds no old one in its way.

gitsync replaces the old one itself, and would take each new name for a change that makes hooks due.
Any other object with a random name takes the one that it has in the first probe.
"""

import hashlib
import re
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from gitsync.model.hooks import HELM_HOOK, WAVES
from gitsync.model.hooks import words as hook_words
from gitsync.model.objects import RUN_ONCE, ObjectId, annotations, dig
from gitsync.render.checks import is_never_applied
from gitsync.render.result import Part

_DAY = r"(?:0[1-9]|1[0-2])[-.]?[0-3]\d"
_DATE = rf"(?:20\d\d[-.]?{_DAY}|[2-9]\d{_DAY}|\d\d[-.]\d\d[-.]20\d\d)"
_CLOCK = r"(?:\d\d[-.]\d\d(?:[-.]\d\d(?:[-.]\d{3,})?)?|\d{4,})z?"
_TIME_AT_END = re.compile(rf"(?<=-)(?:{_DATE}[-.t]?(?:{_CLOCK}|\d\d)?|20\d\d[\d-]*|{_CLOCK})$")
_DATE_AT_END = re.compile(rf"(?<=-)(?:20\d\d|{_DATE})[\d.tz-]*$")
_TIME_WORD = re.compile(r"\d[\d.tz]*")
_MAX_STEM = 57


_Turn = tuple[str, str]  # an event and a weight: within one, names decide the order


class _Stem(NamedTuple):
    text: str  # empty if the name has none
    before_time: bool


def steady_names(part: Part, first: Part, second: Part, owner: str) -> None:
    """Gives such objects the same name in all three renders, and so in every later one."""
    if (
        not [key.type for key in part.ids]
        == [key.type for key in first.ids]
        == [key.type for key in second.ids]
    ):
        return
    shared = set(part.ids) & set(first.ids) & set(second.ids)
    drawn = [[key for key in each.ids if key not in shared] for each in (part, first, second)]
    triples = [[key.name for key in keys] for keys in zip(*drawn, strict=False)]
    hooks, uses = _hooks(part), Counter(drawn[1])
    stems = _safe_stems({one: _stem(one, other) for one, other, _ in triples if one in hooks}, hooks)
    # In digits, so that it sorts as a time does.
    suffix = f"{int.from_bytes(hashlib.blake2b(owner.encode()).digest()) % 10**6:06}"
    names = {one.name: other.name for one, other in zip(*drawn[:2], strict=False) if uses[other] == 1}
    names |= {name: stem + suffix for name, stem in stems.items()}
    for index, each in enumerate((part, first, second)):
        if renames := {triple[index]: names[triple[0]] for triple in triples if triple[0] in names}:
            _rename(each, renames)


def _safe_stems(stems: dict[str, _Stem], hooks: dict[str, set[_Turn]]) -> dict[str, str]:
    """Those that tell their hook from all others, and fix its place in each of its turns."""
    texts = {name: stem.text for name, stem in stems.items() if stem.text}
    uses = Counter(texts.values())
    starts: defaultdict[_Turn, list[str]] = defaultdict(list)
    for name, turns in hooks.items():
        for turn in turns:
            insort(starts[turn], texts.get(name, name))
    return {
        name: text
        for name, text in texts.items()
        if uses[text] == 1 and all(_decides_order(stems[name], starts[turn]) for turn in hooks[name])
    }


def _hooks(part: Part) -> dict[str, set[_Turn]]:
    found: dict[str, set[_Turn]] = {}
    for identity, manifest in zip(part.ids, part.manifests, strict=True):
        events = dig(manifest.body, "metadata", "annotations", HELM_HOOK)
        if identity.type in RUN_ONCE and events and not is_never_applied(manifest):
            notes = annotations(manifest.body)
            wave = next((str(notes[key] or "") for key in WAVES if key in notes), "").lstrip("+0")
            found[identity.name] = {(event.lower(), wave) for event in hook_words(str(events))}
    return found


def _stem(one: str, other: str) -> _Stem:
    """The words before a random end. None of a time, whose first words are the same only for a while."""
    words, twins = one.split("-"), other.split("-")
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(words, twins, strict=False))))
    if not all(map(_TIME_WORD.fullmatch, set(words[same:]) & set(twins[same:]))):
        return _Stem("", False)
    before_time = all(map(_TIME_WORD.fullmatch, words[same:] + twins[same:]))
    text = "".join(f"{word}-" for word in words[:same])
    if before_time and (time := _TIME_AT_END.search(one)):
        text = text[: time.start()]
    return _Stem(_DATE_AT_END.sub("", text)[:_MAX_STEM], before_time)


def _decides_order(stem: _Stem, starts: list[str]) -> bool:
    """Hooks run in the order of their names, so no other may start alike. But a time precedes any letter."""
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
