"""Where an address really leads, and with which of the mirror's own credentials."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from gitsync.config.source import MirrorAuth
from gitsync.model.errors import SourceError
from gitsync.source import urls


@dataclass
class Mirrors:
    """One for each process. A reloaded configuration changes it in place."""

    prefixes: Mapping[str, str] = field(default_factory=dict, repr=False)  # may hold credentials
    auths: Sequence[MirrorAuth] = ()

    def become(self, other: "Mirrors") -> None:
        self.prefixes, self.auths = other.prefixes, other.auths

    def find(self, url: str) -> str | None:
        """The address to call in its place, if a mirror covers it."""
        written = urls.display(url)
        covering = (each for each in self.prefixes if f"{written}/".startswith(_closed(each)))
        if (prefix := max(covering, key=len, default=None)) is None:
            return None
        target, rest = self.prefixes[prefix], written[len(_closed(prefix)) :]
        if _closed(prefix).endswith("/") and not target.endswith(":"):
            target = f"{target.rstrip('/')}/" if rest else target.rstrip("/")
        start = _closed(target) if rest else target
        called = start + (rest.removeprefix("/") if start.endswith("/") else rest)
        if ".." in re.split(r"[/\\]", unquote(called[len(target) - 1 :])):
            raise SourceError(f"{written} would lead out of its mirror. Write it without `..`.")
        return called

    def describe(self, url: str) -> str:
        """For a message about that address."""
        with suppress(SourceError):
            if called := self.find(url):
                return f"{urls.display(called)}, the mirror of {urls.display(url)}"
        return urls.display(url)

    def auth_for(self, called: str) -> MirrorAuth | None:
        covering = (each for each in self.auths if f"{urls.display(called)}/".startswith(_closed(each.url)))
        return max(covering, key=lambda each: len(each.url), default=None)

    def git_settings(self) -> dict[str, str]:
        """The environment in which another program's git follows the mirrors, with no credentials."""
        pairs = [(_closed(prefix), _closed(urls.display(to))) for prefix, to in self.prefixes.items()]
        pairs = [(prefix, to) for prefix, to in pairs if urls.is_git_url(to)]
        pairs += [(to, to) for _, to in pairs]  # What has been redirected once stays where it is.
        env = {"GIT_CONFIG_COUNT": str(len(pairs))}
        for index, (prefix, to) in enumerate(pairs):
            env |= {f"GIT_CONFIG_KEY_{index}": f"url.{to}.insteadOf", f"GIT_CONFIG_VALUE_{index}": prefix}
        return env


def _closed(prefix: str) -> str:
    """A bare host must not stand for a longer name that begins like it."""
    return f"{prefix}/" if re.fullmatch(r"\w+://[^/]+", prefix) else prefix
