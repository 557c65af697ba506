"""What a caller tells the engine."""

from dataclasses import dataclass
from pathlib import Path

from gitsync.config.settings import Settings


@dataclass(frozen=True)
class Setup:
    settings: Settings
    config_path: Path | None = None
    kubeconfig: str | None = None
    context: str | None = None
    state_namespace: str | None = None
    stdin: bytes | None = None  # the files of an app whose repo is "-"


@dataclass(frozen=True)
class SyncOptions:
    wait: bool = True
    timeout: float | None = None
    approve_prune: bool = False
    adopt: bool = False
    rerun: bool = False
    preview: bool = False  # nothing is written
    rollback: bool = False  # no hook runs
