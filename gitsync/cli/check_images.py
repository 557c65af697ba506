"""Reads the markers that image updates would write to, and says which of them cannot work."""

from collections.abc import Iterator
from typing import NamedTuple

from gitsync.cli.check_needs import Finding
from gitsync.cli.no_cluster import without_cluster
from gitsync.config.settings import Settings
from gitsync.engine.setup import Setup
from gitsync.images.access import remote_of
from gitsync.images.clone import Clone
from gitsync.images.survey import Group, Survey, followed_branch, groups_of, has_policy, no_policy, survey
from gitsync.model.errors import GitsyncError
from gitsync.model.plural import counted
from gitsync.render.job import Downloads


async def image_findings(settings: Settings) -> list[Finding]:
    findings, declared = list(_shared_secrets(settings)), None
    for group in groups_of(settings.image_updates):
        try:
            found = await _survey(settings, group)
        except GitsyncError as error:
            findings.append(Finding("warning", f"the markers in {group} were not checked: {error}"))
            continue
        unknown = [each for each in found.strangers if not has_policy(settings.image_updates, group, each)]
        if any(each.is_of_flux for each in unknown):
            declared = declared or await _declared(settings)
            unknown = [each for each in unknown if each.policy not in declared.policies]
        for marker in unknown:
            if declared and declared.doubt and marker.is_of_flux:
                cause = f"the policy {marker.policy} was not found, but {declared.doubt}"
                findings.append(Finding("warning", f"{group}: {marker.where}: {cause}"))
            else:
                found.problems.append(no_policy(marker))
        findings += _judged(group, found)
    return findings


async def _survey(settings: Settings, group: Group) -> Survey:
    clone = Clone(await remote_of(group.settings, Setup(settings).mirrors_with(settings)))
    heads = await clone.heads()
    return await survey(clone, group, followed_branch(group, heads), heads)


class _Declared(NamedTuple):
    policies: set[str]
    doubt: str = ""  # why there may be more


async def _declared(settings: Settings) -> _Declared:
    """The ImagePolicies that apps declare in Git."""
    if not any(app.children for app in settings.apps):
        return _Declared(set())
    async with without_cluster(Setup(settings, is_preview=True), Downloads.NO_CHARTS) as apps:
        try:
            await apps.select(())
        except GitsyncError as error:
            return _Declared(set(), f"the apps cannot be read: {error}")
        trees = apps.registry.trees
        assert trees
        failed = next((name for name, each in trees.contents.items() if each.error), "")
        return _Declared(trees.listeners.images.policies, failed and f"app {failed} does not render")


def _judged(group: Group, found: Survey) -> Iterator[Finding]:
    yield from (Finding("problem", f"{group}: {problem}") for problem in found.problems)
    used = {each.policy for each in found.markers}
    for policy in (policy for update in group.updates for policy in update.policies if policy not in used):
        yield Finding("warning", f"{group}: no marker names the policy {policy.name}")
    if found.markers and not found.problems:
        yield Finding("ok", f"{group} has {counted(sum(map(len, found.markers.values())), 'marker')}")


def _shared_secrets(settings: Settings) -> Iterator[Finding]:
    auths = [each.auth for each in settings.image_updates if each.auth]
    may_write = {secret for auth in auths for secret in (auth.token, auth.ssh_key) if secret}
    for app in settings.apps:
        if app.auth and not may_write.isdisjoint((app.auth.token, app.auth.ssh_key)):
            cause = "reads with a secret that imageUpdates pushes with. Give it one that may only read"
            yield Finding("warning", f"app {app.name} {cause}")
            return
