"""Tells whether a declared source is the root's own repository, which is then read at the root's revision."""

from contextlib import suppress
from dataclasses import dataclass, field

from gitsync.apps.tips import Tips
from gitsync.config.app import App
from gitsync.config.names import is_artifact, is_remote
from gitsync.model.errors import SourceError
from gitsync.source import urls
from gitsync.source.mirrors import Mirrors
from gitsync.source.repository import FULL_COMMIT


@dataclass(frozen=True)
class Home:
    urls: frozenset[str]  # canonical; none for a directory that is no clone
    refs: frozenset[str]
    mirrors: Mirrors = field(compare=False)

    def has_repository(self, url: str) -> bool:
        spellings = [url] if is_remote(url) else []
        with suppress(SourceError):
            spellings += filter(None, [self.mirrors.find(url)])
        return any(urls.canonical(each) in self.urls for each in spellings)

    def has_ref(self, ref: str) -> bool:
        return ref.removeprefix("refs/heads/").removeprefix("refs/tags/") in ("", "HEAD", *self.refs)


NOWHERE = Home(frozenset(), frozenset(), Mirrors())


async def home_of(root: App, tips: Tips) -> Home:
    """A named branch is the root's if the root follows it, or previews a change to it."""
    refs = {root.ref, root.semver, root.previews}
    follows_default = not root.followed or "HEAD" in refs or bool(FULL_COMMIT.fullmatch(root.ref or ""))
    if is_artifact(root.repo):
        addresses, default = [root.repo], ["latest"]
    elif is_remote(root.repo):
        addresses = [root.repo, *filter(None, [tips.charts.mirrors.find(root.repo)])]
        default = await tips.sources.default_branch(root) if follows_default else []
    else:
        clone = await tips.sources.checkout_of(root)
        addresses = [clone.origin] if clone.origin else []
        default = [clone.branch, *([clone.default_branch] if clone.default_branch else ["main", "master"])]
    refs.update(default if follows_default else ())
    return Home(frozenset(map(urls.canonical, addresses)), frozenset(filter(None, refs)), tips.charts.mirrors)
