"""Asks a registry which tag a policy would have now."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_exponential

from gitsync.config.images import ImagePolicy
from gitsync.images.memory import Sighting
from gitsync.images.tags import Order, address_of
from gitsync.model import versions
from gitsync.model.errors import SourceError
from gitsync.source import http
from gitsync.source.mirrors import Mirrors
from gitsync.source.registry import Registry

# Of the tags that are too young: how many begin to age in one round, and how many are remembered.
MAX_NEW_SIGHTINGS, MAX_SIGHTINGS = 10, 50
# How many tags are tried to learn that of a digest.
MAX_DIGEST_LOOKUPS = 100


class Catalogue:
    """One image in its registry. Each question is asked once, whatever the number of its policies."""

    def __init__(self, endpoint: http.Endpoint) -> None:
        self._registry, self._lock = Registry(endpoint), asyncio.Lock()
        self._tags: list[str] | SourceError | None = None
        self._digests: dict[str, str] = {}

    @staticmethod
    def endpoint_of(policy: ImagePolicy, mirrors: Mirrors) -> http.Endpoint:
        return http.Endpoint.of(address_of(policy.image), policy.auth, policy.plain_http).through(mirrors)

    async def tags(self) -> list[str]:
        async with self._lock:
            if self._tags is None:
                try:
                    listed: list[str] = await _retrying()(self._registry.tags)
                    self._tags = [tag.replace("+", "_") for tag in listed]  # as the registry spells them
                except SourceError as error:
                    self._tags = error
        if isinstance(self._tags, SourceError):
            raise self._tags
        return self._tags

    async def digest_of(self, tag: str) -> str:
        """Empty if there is no such tag."""
        if tag not in self._digests:
            self._digests[tag] = await _retrying()(self._registry.digest_of, tag) or ""
        return self._digests[tag]

    async def has(self, digest: str) -> bool:
        try:
            await _retrying()(self._registry.manifest, digest)
        except SourceError as error:
            if str(error) != str(http.refusal(404)):
                raise
            return False
        return True


def _retrying() -> AsyncRetrying:
    passing = {str(http.refusal(status)) for status in (429, 500, 502, 503, 504)}
    return AsyncRetrying(
        retry=retry_if_exception(lambda error: str(error) in passing),
        stop=stop_after_attempt(3) | stop_after_delay(20),
        wait=wait_exponential(0.2),
        reraise=True,
    )


@dataclass
class Offer:
    policy: ImagePolicy
    order: Order
    catalogue: Catalogue
    tags: list[str]  # all that the policy takes, the newest first
    tag: str = ""  # the newest that is old enough, if any
    young: dict[str, datetime] = field(default_factory=dict)  # newer ones, and when each will be old enough
    seen: dict[str, Sighting] = field(default_factory=dict)

    async def digest(self) -> str:
        if not (digest := await self.catalogue.digest_of(self.tag)):
            raise SourceError(f"the tag {self.tag} is listed, and has no manifest. Push it again.")
        return digest

    async def supersedes(self, digest: str) -> bool:
        """Whether it is known that moving from this digest to the offer's is no downgrade."""
        if len(self.tags) == 1 or not await self.catalogue.has(digest):
            return True
        for tag in self.tags[self.tags.index(self.tag) :][:MAX_DIGEST_LOOKUPS]:
            if await self.catalogue.digest_of(tag) == digest:
                return True
        return False


async def offer_of(
    policy: ImagePolicy,
    catalogue: Catalogue,
    proposed: Iterable[str],
    seen: Mapping[str, Sighting],
    now: datetime,
) -> Offer:
    """`proposed` are tags that wait in a branch. A list that has come short must not take them back."""
    order, listed = Order(policy), await catalogue.tags()
    unlisted = [tag for tag in set(proposed) - set(listed) if order.takes(tag)]
    listed = [*listed, *[tag for tag in unlisted if await catalogue.digest_of(tag)]]
    offer = Offer(policy, order, catalogue, await asyncio.to_thread(order.newest_first, listed))
    if not offer.tags:
        if policy.semver:
            raise SourceError(versions.no_match("it", policy.semver, listed, policy.pattern))
        raise SourceError(f"none of its {len(listed)} tags fits {policy.pattern}. Change that, or push one.")
    if policy.min_age:
        await _age(offer, seen, now)
    else:
        offer.tag = offer.tags[0]
    return offer


async def _age(offer: Offer, seen: Mapping[str, Sighting], now: datetime) -> None:
    """Age counts from our own first sight of a tag with its digest: a build's date can be forged."""
    min_age = timedelta(seconds=offer.policy.min_age)
    room = MAX_SIGHTINGS - len(seen.keys() & set(offer.tags))
    for place, tag in enumerate(offer.tags):
        sighting = seen.get(tag)
        if sighting is None and (place >= MAX_NEW_SIGHTINGS or (room := room - 1) < 0):
            continue
        if sighting is None or now >= sighting.since + min_age:
            digest = await offer.catalogue.digest_of(tag)
            if sighting is None or sighting.digest != digest:
                sighting = Sighting(digest=digest, since=now)
        offer.seen[tag] = sighting
        if now >= sighting.since + min_age:
            offer.tag = tag
            return
        offer.young[tag] = sighting.since + min_age
