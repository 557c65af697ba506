"""What Helm's and Argo CD's hook annotations ask for."""

from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum

from gitsync.model import marks
from gitsync.model.objects import Json, annotations

HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
WAVES = (marks.WAVE, "argocd.argoproj.io/sync-wave", "helm.sh/hook-weight")
HELM_TESTS = frozenset({"test", "test-success", "test-failure"})


class Phase(IntEnum):
    FOUNDATION = 0
    BEFORE = 1
    MAIN = 2
    AFTER = 3
    ON_FAILURE = 4


@dataclass(frozen=True, slots=True)
class Hook:
    names: tuple[str, ...]
    on_install: frozenset[Phase]
    on_upgrade: frozenset[Phase]
    delete_when: frozenset[str]  # beforehookcreation, hooksucceeded, hookfailed
    one_at_a_time: bool  # as Helm runs them

    @property
    def ever_runs(self) -> bool:
        return bool(self.on_install or self.on_upgrade)

    def phases(self, installing: bool) -> frozenset[Phase]:
        return self.on_install if installing else self.on_upgrade


_ARGO_PHASES = {
    "presync": Phase.BEFORE,
    "sync": Phase.MAIN,
    "postsync": Phase.AFTER,
    "syncfail": Phase.ON_FAILURE,
}
_INSTALL = _ARGO_PHASES | {"pre-install": Phase.BEFORE, "post-install": Phase.AFTER}
_UPGRADE = _ARGO_PHASES | {"pre-upgrade": Phase.BEFORE, "post-upgrade": Phase.AFTER}
# Known to Helm or Argo CD, for events that a sync is not.
_OTHERS = (
    *("pre-delete", "post-delete", "pre-rollback", "post-rollback", "crd-install"),
    *("skip", "predelete", "postdelete", *HELM_TESTS),
)


def words(text: str) -> list[str]:
    return [word for part in text.split(",") if (word := part.strip())]


def hook_of(body: Json) -> Hook | None:
    notes = annotations(body)
    key = next((key for key in (ARGO_HOOK, HELM_HOOK) if key in notes), None)
    if key is None:
        return None
    names = tuple(words(notes[key]))
    lowered = [name.lower() for name in names]
    policies = words(notes.get(f"{key}-delete-policy") or notes.get(f"{HELM_HOOK}-delete-policy", ""))
    return Hook(
        names,
        frozenset(_INSTALL[name] for name in lowered if name in _INSTALL),
        frozenset(_UPGRADE[name] for name in lowered if name in _UPGRADE),
        frozenset(policy.replace("-", "").lower() for policy in policies or ["BeforeHookCreation"]),
        one_at_a_time=key == HELM_HOOK,
    )


def likely_meant(name: str) -> str | None:
    """For a name that neither tool knows."""
    known = {*_INSTALL, *_UPGRADE, *_OTHERS}
    return None if name.lower() in known else next(iter(get_close_matches(name.lower(), known, n=1)), None)
