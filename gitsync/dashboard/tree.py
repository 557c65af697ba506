"""One app's objects as a tree, problems first, a page at a time."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gitsync.dashboard.owned import Child, Owned
from gitsync.dashboard.tones import TONE_OF, Tone
from gitsync.health.assess import is_passive
from gitsync.model.objects import ObjectId
from gitsync.state.overview import AppView

PAGE_SIZE = 200
MAX_CHILDREN = 30
# Resource, workload, ReplicaSet, pod, and one to spare. Owner references can form a ring.
MAX_DEPTH = 5
# Up to this many objects, healthy branches start open too.
SMALL_APP = 25

_PRUNE_STATES = {
    "held": (Tone.ATTENTION, "Held"),
    "cleared": (Tone.PROGRESSING, "Leaving"),
    "kept": (Tone.PAUSED, "Kept"),
}


class Node(NamedTuple):
    id: ObjectId
    tone: Tone
    word: str
    message: str
    uid: str = ""
    facts: tuple[str, ...] = ()
    created: str = ""
    children: tuple["Node", ...] = ()
    more: int = 0  # children past MAX_CHILDREN

    @property
    def rank(self) -> str:
        """Sorts the same here and in the browser."""
        return (
            f"{self.tone.rank}{is_passive(*self.id.type):d} {self.id.kind} {self.id.namespace} {self.id.name}"
        )

    @property
    def troubled(self) -> bool:
        return self.tone.rank < Tone.PAUSED.rank


class Page(NamedTuple):
    nodes: list[Node]
    number: int
    last: int
    matches: int

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_SIZE + 1


class Tree:
    """Sorted once for each record; only the page that is shown gets its branches."""

    def __init__(self, view: AppView) -> None:
        self.record = view.record
        self._roots = sorted(_roots(view), key=lambda node: node.rank)
        self.size = len(self._roots)
        self.tally = Counter((node.tone, node.word) for node in self._roots)

    def page(self, owned: Owned, search: str, number: int) -> Page:
        words = search.lower().split()
        found = [root for root in self._roots if _matches(root, owned, words)] if words else self._roots
        last = max(1, math.ceil(len(found) / PAGE_SIZE))
        number = min(max(number, 1), last)
        shown = found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        return Page([_grown(root, owned, MAX_DEPTH) for root in shown], number, last, len(found))


def _roots(view: AppView) -> Iterator[Node]:
    inventory, objects = view.record.inventory, view.objects()
    for key, verdict in objects.items():
        entry = inventory.get(key)
        facts = ("hook",) if entry and entry.hook else ()
        uid = entry.uid if entry else ""
        yield Node(key, TONE_OF[verdict.health], verdict.health, verdict.message, uid, facts)
    for key, reason in view.departing().items():
        if (candidate := inventory[key].prune) and key not in objects:
            tone, word = _PRUNE_STATES[candidate.state]
            yield Node(key, tone, word, reason or "No longer in Git", inventory[key].uid)


def _leaf(child: Child) -> Node:
    health, message = child.verdict.health, child.verdict.message
    return Node(child.id, TONE_OF[health], health, message, child.uid, child.facts, child.created)


def _grown(node: Node, owned: Owned, depth: int) -> Node:
    if not (depth and (found := owned.children(node.id, node.uid))):
        return node
    newest_first = sorted(map(_leaf, found), key=lambda child: (child.created, child.id), reverse=True)
    shown = sorted(newest_first, key=lambda child: child.tone.rank)[:MAX_CHILDREN]
    children = tuple(_grown(child, owned, depth - 1) for child in shown)
    return node._replace(children=children, more=len(found) - len(shown))


def _matches(root: Node, owned: Owned, words: list[str]) -> bool:
    # Not messages: they are redacted only when shown, and a search must not spell a secret out.
    below = _names_below(root.id, root.uid, owned, MAX_DEPTH)
    text = " ".join([root.id.kind, f"{root.id.namespace}/{root.id.name}", root.word, *below]).lower()
    return all(word in text for word in words)


def _names_below(key: ObjectId, uid: str, owned: Owned, depth: int) -> Iterator[str]:
    for child in owned.children(key, uid) if depth else ():
        yield f"{child.id.kind} {child.id.name}"
        yield from _names_below(child.id, child.uid, owned, depth - 1)
