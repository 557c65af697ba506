"""What a caller tells the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gitsync.config.settings import Settings
from gitsync.source.mirrors import Mirrors


@dataclass(frozen=True)
class Setup:
    settings: Settings
    config_path: Path | None = None
    kubeconfig: str | None = None
    context: str | None = None
    state_namespace: str | None = None
    stdin: bytes | None = None  # the files of an app whose repo is "-"
    mirrors: Mapping[str, str] = field(default_factory=dict, repr=False)  # given with --mirror
    is_preview: bool = False  # nothing is written, not even the key
    is_trusted: bool = True  # False in a preview of a ref that nobody has vouched for

    def mirrors_with(self, settings: Settings) -> Mirrors:
        return Mirrors({**settings.mirrors, **self.mirrors}, settings.mirror_auth)


@dataclass(frozen=True)
class SyncOptions:
    wait: bool = True
    timeout: float | None = None
    approve_prune: bool = False
    adopt: bool = False
    rerun: bool = False
    regenerate: bool = False
    preview: bool = False  # nothing is written
    rollback: bool = False  # no hook runs
