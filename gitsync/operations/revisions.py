"""Which revision a rollback or a promotion means. Pure."""

from collections.abc import Iterable

from gitsync.config.names import can_be_fetched
from gitsync.model.commit import Commit, short
from gitsync.model.errors import GitsyncError
from gitsync.model.status import Outcome
from gitsync.state.record import Attempt
from gitsync.state.stages import Candidate, Step
from gitsync.state.views import AppView, StageView


def to_return_to(view: AppView, to: str | None) -> Attempt:
    attempt, status = _in_history(view, to) if to else previous_healthy(view), view.record.status
    commit = attempt.commit
    if not can_be_fetched(commit.revision, view.status.target.repo):
        raise GitsyncError(
            f"{view.name} comes from files, which keep no history. Restore them and sync again"
        )
    is_same_commit = (
        status.commit and status.commit.revision == commit.revision and attempt.render != status.render
    )
    if attempt.settings not in status.settings and (attempt.settings or (is_same_commit and not to)):
        cause = f"the settings that {view.name} ran {short(commit.revision)} with are not stored"
        raise GitsyncError(f"{cause}. Restore them in the configuration")
    if is_same_commit and attempt.settings and attempt.settings == status.history[0].settings:
        cause = f"{view.name} ran the same commit and settings before, with other values from the cluster"
        raise GitsyncError(f"{cause}. Restore the ConfigMap, Secret or other object that it reads")
    return attempt


def earlier_step(view: AppView, stage: StageView, to: str | None) -> Step:
    """By default the last that passed here. Each further rollback goes further back."""
    steps, history = stage.progress.steps, f"`gitsync history {view.name} --stage {stage.name}`"
    earlier = [each for each in steps[1:] if each.candidate < steps[0].candidate]
    if to:
        found = [each for each in earlier if _is_named(each.commit, to)]
        if len({each.commit.revision for each in found}) != 1:
            problem = "matches several revisions" if found else "is not among the revisions"
            raise GitsyncError(
                f"{to} {problem} that stage {stage.name} had before its present one. See {history}"
            )
    elif not (found := [each for each in earlier if each.has_passed]):
        raise GitsyncError(
            f"stage {stage.name} has passed no earlier revision. Choose one from {history} with --to"
        )
    return max(found, key=lambda each: each.candidate)


def to_promote(view: AppView, stage: StageView, wanted: str | None, is_hotfix: bool) -> Candidate:
    progress, name = stage.of_fleet, stage.name
    index = view.stages.index(stage)
    earlier = view.stages[index - 1].progress if index else None
    sha, _, number = (wanted or "").partition("+")
    known = [
        each
        for each in progress.candidates
        if name in each.settings and _is_named(each.commit, sha) and number in ("", str(each.id))
    ]
    if wanted and len({each.commit.revision for each in known}) != 1:
        problem = "matches several revisions" if known else "is not among the recent revisions"
        raise GitsyncError(
            f"{wanted} {problem} of {view.name}. If it is new, run `gitsync trigger {view.name}`"
        )
    if not (newer := [each for each in known if each.id > stage.progress.revision]):
        if wanted and stage.commit and not _is_named(stage.commit, sha):
            raise GitsyncError(
                f"stage {name} has a later revision. `gitsync rollback {view.name} --stage {name}` goes back"
            )
        raise GitsyncError(f"stage {name} already has {short(sha) or 'the newest revision'}")
    cleared = [each for each in newer if is_hotfix or earlier is None or each.id in earlier.passed]
    if earlier and not cleared:
        state = f", which waits for {earlier.waiting_for}" if earlier.waiting_for else ""
        raise GitsyncError(
            f"{short(newer[-1].commit.revision)} has not passed stage {earlier.name}{state}. "
            "To skip ahead, add --hotfix"
        )
    if not wanted and cleared[-1].id <= stage.progress.rejected:
        raise GitsyncError(
            f"{short(cleared[-1].commit.revision)} was rolled back. To try it again, name it with --revision"
        )
    # Settings that came after the commit was reviewed do not ride along.
    return cleared[0] if wanted and not is_hotfix else cleared[-1]


def described(commits: Iterable[Commit]) -> str:
    return ", ".join(
        f"{short(each.revision)}{f' ({each.subject})' if each.subject else ''}"
        for each in dict.fromkeys(commits)
    )


def _is_named(commit: Commit, wanted: str) -> bool:
    return commit.revision.startswith((wanted, f"sha256:{wanted}"))


def previous_healthy(view: AppView) -> Attempt:
    """The most recent healthy revision before the current one. Each further rollback goes further back."""
    status = view.record.status  # Without the inherited tip, which is in no history.
    pin = view.requests.pin or status.pin
    current, render = (
        (pin.revision, pin.render)
        if pin
        else (status.commit.revision if status.commit else "", status.render)
    )
    attempts = [attempt for attempt in status.history if not attempt.rollback]
    start = next((index for index, each in enumerate(attempts) if each.is_of(current, render)), 0)
    for attempt in attempts[start:]:
        was_healthy = attempt.outcome is Outcome.HEALTHY or attempt.is_of(
            status.healthy_revision or "", status.healthy_render
        )
        if was_healthy and not attempt.is_of(current, render):
            return attempt
    raise GitsyncError(
        f"{view.name} has no healthy commit before {short(current) or 'now'} in its history. "
        f"Choose one from `gitsync history {view.name}` with --to, or revert in Git"
    )


def _in_history(view: AppView, wanted: str) -> Attempt:
    """Of a commit that ran with several settings, the last healthy attempt."""
    worst_first = sorted(
        view.status.history, key=lambda each: (each.outcome is Outcome.HEALTHY, each.started)
    )
    commits = {attempt.commit.revision: attempt for attempt in worst_first}
    found = [commit for sha, commit in commits.items() if sha.startswith((wanted, f"sha256:{wanted}"))]
    if len(found) != 1:
        problem = "matches several commits" if found else "is not"
        raise GitsyncError(
            f"{wanted} {problem} in the history of {view.name}. See `gitsync history {view.name}`"
        )
    return found[0]
