"""Which updates share a commit, and which policy each marker on their branch means."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gitsync.config.images import ImagePolicy, ImageUpdate
from gitsync.engine.digests import digest
from gitsync.images import markers
from gitsync.images.clone import Clone, Heads
from gitsync.images.markers import Marker
from gitsync.model.errors import Problem, SourceError
from gitsync.source import urls


@dataclass(frozen=True)
class Group:
    """Updates that differ only in their paths, policies and intervals."""

    name: str  # of its memory, and in its commits
    updates: tuple[ImageUpdate, ...]

    @property
    def settings(self) -> ImageUpdate:
        return self.updates[0]

    def __str__(self) -> str:
        if automation := self.settings.declared:
            return f"ImageUpdateAutomation {automation.namespace}/{automation.name}"
        return " ".join(filter(None, (urls.display(self.settings.repo), self.settings.ref)))


def groups_of(updates: Iterable[ImageUpdate]) -> list[Group]:
    alike = defaultdict[str, list[ImageUpdate]](list)
    for update in updates:
        alike[update.model_dump_json(exclude={"path", "policies", "interval"})].append(update)
    groups, counts = [], Counter[str]()
    for first, *others in alike.values():
        # A new token, author or key is no reason for a new name.
        if first.declared:
            name = automation_name(first.declared.root, first.declared.namespace, first.declared.name)
        else:
            name = digest([urls.canonical(first.repo), first.ref, first.pull_request, first.push_branch])
        counts[name] += 1
        groups.append(Group(name if counts[name] == 1 else f"{name}-{counts[name]}", (first, *others)))
    return groups


def automation_name(root: str, namespace: str, name: str) -> str:
    return digest([root, namespace, name])


class Followed(NamedTuple):
    """A policy, where it holds."""

    path: str
    policy: ImagePolicy

    @property
    def key(self) -> str:
        return f"{self.policy.name} {self.policy.image} {self.path}"

    def answers_to(self, spelled: str) -> bool:
        return self.policy.name in (spelled, spelled.rpartition(":")[2])


@dataclass
class Survey:
    branch: str
    tip: str
    files: dict[str, bytes] = field(default_factory=dict)
    markers: dict[Followed, list[Marker]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    strangers: list[Marker] = field(default_factory=list)  # they name no policy of this group


def followed_branch(group: Group, heads: Heads) -> str:
    if (branch := group.settings.ref or heads.default) not in heads.tips:
        repo = urls.display(group.settings.repo)
        raise SourceError(f"{repo} has no branch {branch or 'that HEAD names'}. Set ref to one.")
    return branch


def has_policy(updates: Iterable[ImageUpdate], group: Group, marker: Marker) -> bool:
    """Whether one of these updates has a policy for a marker that the group has found."""
    repo, ref = urls.canonical(group.settings.repo), group.settings.ref
    beside = (each for each in updates if urls.canonical(each.repo) == repo)
    return _meant(marker, (each for each in beside if each.ref == ref or not (each.ref and ref))) is not None


def no_policy(marker: Marker) -> Problem:
    cause = f"the marker names the policy {marker.policy}, and there is none"
    return Problem(cause, "Correct the name, or add the policy.", marker.where)


async def survey(clone: Clone, group: Group, branch: str, heads: Heads) -> Survey:
    found = Survey(branch, await clone.fetch(branch, heads.tips[branch]))
    for path in dict.fromkeys(each.path for each in group.updates):
        found.files |= await clone.marked_files(found.tip, path)
    read = await asyncio.to_thread(
        lambda: [markers.in_file(data, file) for file, data in found.files.items()]
    )
    for marked, problems in read:
        found.problems += problems
        for marker in marked:
            if followed := _meant(marker, group.updates):
                found.markers.setdefault(followed, []).append(marker)
            elif marker.is_of_flux or not group.settings.declared:
                found.strangers.append(marker)
    _drop_the_ambiguous(found)
    return found


def _meant(marker: Marker, updates: Iterable[ImageUpdate]) -> Followed | None:
    """The policy with the fullest name, of the update with the nearest path."""
    covering = (each for each in updates if each.path == "." or f"{marker.file}/".startswith(f"{each.path}/"))
    followed = (Followed(each.path, policy) for each in covering for policy in each.policies)
    return max(
        (each for each in followed if each.answers_to(marker.policy)),
        key=lambda each: (len(each.policy.name), each.path != ".", len(each.path)),
        default=None,
    )


def _drop_the_ambiguous(found: Survey) -> None:
    """To Flux, staging:web and prod:web are two policies. One must not get the other's tags."""
    for followed, marked in list(found.markers.items()):
        spellings = {each.policy: each for each in marked if each.is_of_flux}
        if len(spellings) > 1:
            del found.markers[followed]
            cause = f"{' and '.join(spellings)} would both mean the policy {followed.policy.name}"
            fix = "Give each a policy of its own, named NAMESPACE:NAME."
            found.problems.append(Problem(cause, fix, list(spellings.values())[-1].where))
