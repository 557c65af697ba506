"""Reads the markers that image updates would write to, and says which of them cannot work."""

from collections.abc import Iterator

from gitsync.cli.check_needs import Finding
from gitsync.cli.no_cluster import without_cluster
from gitsync.config.settings import Settings
from gitsync.engine.setup import Setup
from gitsync.images.access import remote_of
from gitsync.images.clone import Clone
from gitsync.images.markers import Marker
from gitsync.images.survey import Group, Survey, followed_branch, groups_of, has_policy, survey
from gitsync.model.errors import GitsyncError
from gitsync.model.plural import counted
from gitsync.render.job import Downloads


async def image_findings(settings: Settings) -> list[Finding]:
    findings, declared = list(_shared_secrets(settings)), None
    for group in groups_of(settings.image_updates):
        try:
            found, strangers = await _survey(settings, group, declared or set())
            if strangers and declared is None and any(app.children for app in settings.apps):
                declared = await _declared_policies(settings)
                found, _ = await _survey(settings, group, declared)
        except GitsyncError as error:
            findings.append(Finding("warning", f"the markers in {group} were not checked: {error}"))
        else:
            findings += _judged(group, found)
    return findings


async def _survey(settings: Settings, group: Group, declared: set[str]) -> tuple[Survey, bool]:
    """And whether a marker in Flux's form names no policy of the configuration."""
    strangers = []

    def is_anothers(marker: Marker) -> bool:
        if has_policy(settings.image_updates, group, marker):
            return True
        strangers.append(marker)
        return marker.policy in declared

    clone = Clone(await remote_of(group.settings, Setup(settings).mirrors_with(settings)))
    heads = await clone.heads()
    found = await survey(clone, group, followed_branch(group, heads), heads, is_anothers)
    return found, any(each.is_of_flux for each in strangers)


async def _declared_policies(settings: Settings) -> set[str]:
    async with without_cluster(Setup(settings, is_preview=True), Downloads.NO_CHARTS) as apps:
        await apps.select(())
        return apps.registry.trees.listeners.images.policies if apps.registry.trees else set()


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
