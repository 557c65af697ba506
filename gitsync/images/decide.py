"""What each marked value becomes, given its policy's offer and what has stood there before."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gitsync.images.history import Step
from gitsync.images.markers import Marker, Part
from gitsync.images.offers import Offer
from gitsync.images.tags import Reference, address_of
from gitsync.model.errors import Problem
from gitsync.source.registry import DIGEST


@dataclass(frozen=True)
class Edit:
    marker: Marker
    new: str
    policy: str
    image: Reference  # the policy's choice

    @property
    def step(self) -> Step:
        return Step(self.marker.policy, self.marker.part, self.marker.value, self.new)

    def __str__(self) -> str:
        return f"{self.marker.where}: {self.marker.value} -> {self.new}"


@dataclass
class Decisions:
    edits: list[Edit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # why a value stays, where that is as it should be
    problems: list[Problem] = field(default_factory=list)


async def decide(offer: Offer, markers: Sequence[Marker], steps: Sequence[Step]) -> Decisions:
    """`markers` and `steps` are those of the offer's policy. Raises SourceError."""
    judge = _Judge(offer, steps)
    tagged = [each for each in markers if each.part in (Part.WHOLE, Part.TAG)]
    for marker in tagged:
        await judge.tagged(marker)
    for marker in (each for each in markers if offer.tag and each.part in (Part.NAME, Part.DIGEST)):
        # A name, a tag and a digest on lines of their own move together.
        beside = (each for each in tagged if each.file == marker.file)
        tag = min(beside, key=lambda each: (abs(each.line - marker.line), each.line), default=None)
        if tag is None or judge.tag_after(tag) == offer.tag:
            await (judge.name(marker) if marker.part is Part.NAME else judge.digest(marker, tag))
    judge.found.edits.sort(key=lambda each: (each.marker.file, each.marker.line))
    return judge.found


class _Judge:
    def __init__(self, offer: Offer, steps: Sequence[Step]) -> None:
        self._offer, self._policy, self._order = offer, offer.policy, offer.order
        self._replaced = {(each.part, each.old): each for each in reversed(steps)}
        self._moves = [(Reference.of(s.old, s.part).tag, Reference.of(s.new, s.part).tag, s) for s in steps]
        self._moved: set[Marker] = set()  # to another tag
        self.found = Decisions()

    def tag_after(self, marker: Marker) -> str:
        return self._offer.tag if marker in self._moved else Reference.of(marker.value, marker.part).tag

    async def tagged(self, marker: Marker) -> None:
        offer, policy, old = self._offer, self._policy, Reference.of(marker.value, marker.part)
        is_whole = marker.part is Part.WHOLE
        if is_whole and old.name and not old.tag and address_of(old.name) != address_of(policy.image):
            self._refuse(marker, f"{marker.value} is not an image with a tag", "For a tag alone, add :tag.")
            return
        self._say_what_waits(old.tag)
        if not offer.tag or (old.tag != offer.tag and not await self._may_move(marker, old)):
            return
        digest = old.digest
        if old.tag != offer.tag or policy.follow_digest or not DIGEST.fullmatch(digest):
            digest = await offer.digest() if digest or (is_whole and policy.pin_digest) else ""
        is_same_image = address_of(old.name) == address_of(policy.image)
        name = "" if not is_whole else old.name if is_same_image else policy.image
        new = str(Reference(name, offer.tag, digest))
        if old.tag != offer.tag:
            self._moved.add(marker)
            self._edit(marker, new)
        elif not self._would_flip(marker, new):
            self._edit(marker, new)

    async def name(self, marker: Marker) -> None:
        if not self._would_flip(marker, self._policy.image):
            self._edit(marker, self._policy.image)

    async def digest(self, marker: Marker, tag: Marker | None) -> None:
        new, is_set = await self._offer.digest(), bool(DIGEST.fullmatch(marker.value))
        if tag in self._moved or not is_set:
            self._edit(marker, new)
        elif new == marker.value or (tag and not self._policy.follow_digest) or self._would_flip(marker, new):
            return
        elif tag or await self._offer.supersedes(marker.value):
            self._edit(marker, new)
        else:
            self._refuse_unknown_digest(marker)

    async def _may_move(self, marker: Marker, old: Reference) -> bool:
        offer, name = self._offer, self._policy.name
        is_newer = self._order.is_newer(offer.tag, old.tag)
        if is_newer is None and re.search(r"\d", old.tag):  # Without a digit it is a word such as `latest`.
            cause = f"policy {name} cannot tell whether {old.tag} is older than {offer.tag}"
            self._refuse(marker, cause, "Write a tag there that the policy takes.")
            return False
        if is_newer is False:
            if self._order.is_newer(old.tag, offer.tag) and old.tag not in offer.tags:
                ahead = f"{old.tag} stays, as it is newer than {offer.tag}, the best that policy {name} finds"
                self.found.notes.append(f"{marker.where}: {ahead}")
            return False
        if not old.tag and DIGEST.fullmatch(old.digest) and not await offer.supersedes(old.digest):
            self._refuse_unknown_digest(marker)
            return False
        for tag, successor, step in self._moves:
            is_taken_back = tag and tag != successor and not self._order.is_newer(successor, tag)
            if is_taken_back and self._order.is_newer(offer.tag, tag) is False and tag in offer.tags:
                self.found.notes.append(f"{name}: {step.by} took {tag} back, so it waits for a newer tag")
                return False
        return True

    def _would_flip(self, marker: Marker, new: str) -> bool:
        """Names and digests have no order. So one that has been replaced never comes again."""
        step = self._replaced.get((marker.part, new)) if new != marker.value else None
        if step:
            cause = f"{step.by} took {new} back, so it is not written again"
            self.found.notes.append(f"{self._policy.name}: {cause}. To have it, write it by hand")
        return step is not None

    def _say_what_waits(self, current: str) -> None:
        for tag, due in list(self._offer.young.items())[:1]:
            if self._order.is_newer(tag, current) is not False:
                until = f"{due:%Y-%m-%d %H:%M:%S} UTC"
                self.found.notes.append(f"{self._policy.name}: {tag} is younger than minAge until {until}")

    def _edit(self, marker: Marker, new: str) -> None:
        if new != marker.value:
            image = Reference(self._policy.image, self._offer.tag)
            self.found.edits.append(Edit(marker, new, self._policy.name, image))

    def _refuse_unknown_digest(self, marker: Marker) -> None:
        cause = f"this digest is of no tag up to {self._offer.tag}, so it may be newer"
        self._refuse(marker, cause, "Mark its tag too, or write the digest of a tag that the policy takes.")

    def _refuse(self, marker: Marker, cause: str, fix: str) -> None:
        self.found.problems.append(Problem(cause, fix, marker.where))
