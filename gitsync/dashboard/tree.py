"""One app's objects as a tree, problems first, a page at a time."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gitsync.dashboard.owned import Child, Owned
from gitsync.health.assess import is_passive
from gitsync.model.objects import ObjectId
from gitsync.model.redact import redact
from gitsync.state.views import AppView
from gitsync.view.tones import TONE_OF, Tone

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
    inventory, objects, queued = view.record.inventory, view.objects(), view.queued()
    for key, verdict in objects.items():
        entry = inventory.get(key)
        facts = ("hook",) if entry and entry.hook else ()
        uid = entry.uid if entry else ""
        word, message = ("Waiting", "") if key in queued else (verdict.health, verdict.message)
        yield Node(key, TONE_OF[verdict.health], word, message, uid, facts)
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
    # Redacted first, or a search could spell a secret out.
    text = redact(" ".join(_texts(root, owned, MAX_DEPTH))).lower()
    return all(word in text for word in words)


def _texts(node: Node, owned: Owned, depth: int) -> Iterator[str]:
    yield from (node.id.kind, f"{node.id.namespace}/{node.id.name}", node.word, node.message, *node.facts)
    for child in owned.children(node.id, node.uid) if depth else ():
        yield from _texts(_leaf(child), owned, depth - 1)
