"""The parts of an image's reference, and which of two tags a policy takes for the newer. Pure."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cmp_to_key
from typing import Any, NamedTuple

from gitsync.config.images import GROUP, ImagePolicy
from gitsync.images.markers import Part
from gitsync.model import versions

_TAG = re.compile(r"\w[\w.-]{,127}", re.ASCII)
# Where cosign and oras keep signatures and attestations.
_ATTACHMENT = re.compile(r"sha256-[0-9a-f]{64}(?:\.\w+)?")
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,9})?")
_SHORT_VERSION = re.compile(r"(v?\d+)(\.\d+)?(-.*)?")


class Reference(NamedTuple):
    name: str = ""
    tag: str = ""
    digest: str = ""

    @classmethod
    def of(cls, value: str, part: Part = Part.WHOLE) -> "Reference":
        if part is Part.NAME:
            return cls(name=value)
        if part is Part.DIGEST:
            return cls(digest=value)
        rest, _, digest = value.partition("@")
        if part is Part.TAG:
            return cls("", rest, digest)
        name, colon, tag = rest.rpartition(":")
        return cls(name, tag, digest) if colon and "/" not in tag else cls(rest, "", digest)

    def __str__(self) -> str:
        return ":".join(filter(None, self[:2])) + (f"@{self.digest}" if self.digest else "")


def address_of(image: str) -> str:
    """As Docker reads it: a first part that cannot be a host is a name on Docker Hub."""
    first, slash, _ = image.partition("/")
    has_host = slash and ("." in first or ":" in first or first == "localhost")
    return f"oci://{image}" if has_host else f"oci://docker.io/{image}"


class Order:
    def __init__(self, policy: ImagePolicy) -> None:
        self._policy, self._pattern = policy, re.compile(policy.pattern or "")
        named = list(self._pattern.groupindex)
        by_default = "$1" if self._pattern.groups == 1 and not policy.semver else ""
        by_default = f"${named[0]}" if len(named) == 1 else by_default
        self._extract = by_default if policy.extract is None else policy.extract

    def takes(self, tag: str) -> bool:
        policy = self._policy
        if not _TAG.fullmatch(tag) or _ATTACHMENT.fullmatch(tag) or not self._pattern.search(tag):
            return False
        if any(re.search(each, tag) for each in policy.exclude):
            return False
        if policy.semver:
            return versions.allows(policy.semver, self._compared(tag).replace("_", "+"))
        return self._key(tag) is not None

    def newest_first(self, tags: Iterable[str]) -> list[str]:
        """Those that it takes. Of equals, the last in the alphabet leads."""
        keys = {tag: self._key(tag) for tag in sorted(set(tags), reverse=True) if self.takes(tag)}
        return sorted(keys, key=keys.__getitem__, reverse=not self._policy.descending)

    def is_newer(self, tag: str, than: str) -> bool | None:
        """None if either has no place in the order. One outside the range has a place."""
        one, other = self._key(tag), self._key(than)
        if one is None or other is None:
            return None
        return bool(one < other if self._policy.descending else one > other)

    def _compared(self, tag: str) -> str:
        found = self._pattern.search(tag)
        if not (found and self._extract):
            return tag

        def group(mention: re.Match[str]) -> str:
            name = mention[1] or mention[2]
            return found[int(name) if name.isdecimal() else name] or ""

        return GROUP.sub(group, self._extract)

    def _key(self, tag: str) -> Any:
        policy, text = self._policy, self._compared(tag)
        if policy.semver:
            if short := _SHORT_VERSION.fullmatch(text):
                text = f"{short[1]}{short[2] or '.0'}.0{short[3] or ''}"
            text = text.replace("_", "+")
            return _as_version(text) if versions.is_exact(text) else None
        if not tag or not self._pattern.search(tag):
            return None
        if policy.order == "numerical":
            return Decimal(text) if _NUMBER.fullmatch(text) else None
        return text if policy.order == "alphabetical" else (_natural(text), _natural(tag))


@cmp_to_key
def _as_version(one: str, other: str) -> int:
    return versions.is_older(other, one) - versions.is_older(one, other)


def _natural(text: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", text))]
