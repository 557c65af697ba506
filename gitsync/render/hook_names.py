"""Charts name a hook's Job at random, so that Helm finds no old one in its way.

gitsync replaces the old one itself, and would take each new name for a change that makes hooks due.
"""

import hashlib
from collections import defaultdict
from dataclasses import replace
from itertools import takewhile

from gitsync.model.fields import with_field
from gitsync.model.hooks import HELM_HOOK
from gitsync.model.objects import dig
from gitsync.render.result import Part

_RUN_ONCE = (("batch", "Job"), ("", "Pod"))


def steady_hook_names(part: Part, again: Part) -> None:
    """Gives such a hook the same name in both renders, and in every later one."""
    twins = _renamed(again, part)
    for place, indexes in _renamed(part, again).items():
        for number, (index, twin) in enumerate(zip(indexes, twins[place], strict=False)):
            suffix = hashlib.blake2b(f"{place} {number}".encode(), digest_size=3).hexdigest()
            name = f"{_stem(part.ids[index].name, again.ids[twin].name)}-{suffix}"
            for each, at in ((part, index), (again, twin)):
                body = with_field(each.manifests[at].body, ("metadata", "name"), name)
                each.manifests[at] = replace(each.manifests[at], body=body)
                each.ids[at] = each.ids[at]._replace(name=name)


def _renamed(part: Part, other: Part) -> defaultdict[str, list[int]]:
    """The positions of the hooks that `other` lacks, by kind and template."""
    known, found = set(other.ids), defaultdict(list)
    for index, (identity, manifest) in enumerate(zip(part.ids, part.manifests, strict=True)):
        is_hook = dig(manifest.body, "metadata", "annotations", HELM_HOOK)
        if is_hook and identity.name and identity.type in _RUN_ONCE and identity not in known:
            # Without the folder, which names the version of a published chart.
            found[f"{identity.kind} {manifest.origin.file.rpartition('/')[2]}"].append(index)
    return found


def _stem(one: str, other: str) -> str:
    """The leading words that are the same, up to any number: a date is the same only today."""
    pairs = zip(one.split("-"), other.split("-"), strict=False)
    same = takewhile(lambda pair: pair[0] == pair[1] and not pair[0].isdigit(), pairs)
    return "-".join(word for word, _ in same)[:56].rstrip("-.") or "hook"
