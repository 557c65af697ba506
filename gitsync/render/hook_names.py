"""Charts end a hook Job's name at random, so that Helm finds no old one in its way.

gitsync replaces the old one itself, and would take each new name for a change that makes hooks due.
"""

import hashlib
import re
from dataclasses import replace
from itertools import pairwise, takewhile

import orjson

from gitsync.model.hooks import HELM_HOOK
from gitsync.model.objects import RUN_ONCE, ObjectId, dig
from gitsync.render.result import Part

_DATE = re.compile(r"(?<=-)20\d\d[\d-]*$")
_MAX_STEM = 57


def steady_hook_names(part: Part, again: Part, app: str) -> None:
    """Gives such hooks the same names in both renders and in every later one, if that keeps their order."""
    ones, others = _renamed(part, again), _renamed(again, part)
    if not ones or len(ones) != len(others):
        return
    stems = list(map(_stem, ones, others))
    # Hooks run in the order of their names, so the stems alone must decide it.
    if not all(stems) or any(later.startswith(first) for first, later in pairwise(sorted(stems))):
        return
    suffix = hashlib.blake2b(app.encode(), digest_size=3).hexdigest()
    for each, names in ((part, ones), (again, others)):
        _rename(each, {name: stem + suffix for name, stem in zip(names, stems, strict=True)})


def _renamed(part: Part, other: Part) -> list[str]:
    known = set(other.ids)
    return [
        identity.name
        for identity, manifest in zip(part.ids, part.manifests, strict=True)
        if identity.type in RUN_ONCE
        and identity not in known
        and dig(manifest.body, "metadata", "annotations", HELM_HOOK)
    ]


def _stem(one: str, other: str) -> str:
    """The words before a random end, if it has one. Not a date, which is the same only today."""
    words, twins = one.split("-"), other.split("-")
    same = [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(words, twins, strict=False))]
    rest = set(words[len(same) :]) & set(twins[len(same) :])
    if not all(map(str.isdigit, rest)):
        return ""
    return _DATE.sub("", "".join(f"{word}-" for word in same))[:_MAX_STEM]


def _rename(part: Part, names: dict[str, str]) -> None:
    """Everywhere, as other objects may refer to them."""
    old = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, names))})(?![a-z0-9])")
    for index, manifest in enumerate(part.manifests):
        text, found = old.subn(lambda match: names[match[0]], orjson.dumps(manifest.body).decode())
        if found:
            part.manifests[index] = replace(manifest, body=orjson.loads(text))
            part.ids[index] = ObjectId.of(part.manifests[index].body)
