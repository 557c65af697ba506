"""What a step of a fleet's promotion tells the world. Pure."""

from collections.abc import Iterator
from datetime import datetime

from gitsync.model.commit import short
from gitsync.model.events import Alert, AlertKind, StageChanged
from gitsync.model.status import Outcome
from gitsync.state.stages import Awaits, Progress, StageProgress

_OUTCOMES = {Awaits.ROLLOUT: Outcome.RUNNING, Awaits.SOAK: Outcome.RUNNING, Awaits.FIX: Outcome.FAILED}
_WORTH_AN_ALERT = (Awaits.SOAK, Awaits.APPROVAL, Awaits.FIX, Awaits.CLUSTER)


def news_of(
    app: str, parents: tuple[str, ...], before: Progress, after: Progress, now: datetime
) -> Iterator[Alert | StageChanged]:
    for index, stage in enumerate(after.stages):
        was = before.stage(stage.name) or StageProgress(name=stage.name)
        for candidate, outcome, text in _changes(was, stage, after):
            if commit := after.commit(candidate):
                yield StageChanged(app, after.repo, stage.name, commit, outcome, text)
        for candidate, text in _alerts(app, was, stage, after.stages[:index], after):
            if commit := after.commit(candidate):
                yield Alert(AlertKind.STAGE, app, after.repo, commit, text, now, parents=parents)
    if after.error != before.error and not (before.error and after.error) and after.head:
        kind, text = (
            (AlertKind.FAILED, after.error) if after.error else (AlertKind.RECOVERED, "readable again")
        )
        yield Alert(kind, app, after.repo, after.head.commit, text, now, parents=parents)


def _subject(stage: StageProgress, progress: Progress) -> int:
    """The candidate that waits."""
    if stage.awaits is Awaits.EARLIER_STAGE and progress.head:
        return progress.head.id
    is_offered = stage.awaits in (Awaits.APPROVAL, Awaits.RESUME) or stage.rejected
    return (stage.offered or stage.rejected) if is_offered else stage.revision


def _has_just_passed(was: StageProgress, stage: StageProgress) -> bool:
    """A revision that changed something here."""
    is_first = was.revision not in was.passed or was.step != stage.step
    return is_first and stage.revision in stage.passed and stage.steps[0].how != "rollback"


def _changes(
    was: StageProgress, stage: StageProgress, progress: Progress
) -> Iterator[tuple[int, Outcome, str]]:
    for each in progress.candidates:
        if each.id in stage.passed and each.id not in was.passed:
            is_news = each.id == was.revision or _has_just_passed(was, stage)
            yield (
                each.id,
                *((Outcome.HEALTHY, "Passed") if is_news else (Outcome.APPLIED, "Nothing changes here")),
            )
        elif was.revision <= each.id < stage.revision and each.id not in stage.passed:
            yield each.id, Outcome.SUPERSEDED, "A newer commit has taken its place"
    if stage.waiting_for and (stage.waiting_for, stage.revision) != (was.waiting_for, was.revision):
        yield (
            _subject(stage, progress),
            _OUTCOMES.get(stage.awaits, Outcome.HELD),
            f"Waits for {stage.waiting_for}",
        )


def _alerts(
    app: str, was: StageProgress, stage: StageProgress, earlier: tuple[StageProgress, ...], progress: Progress
) -> Iterator[tuple[int, str]]:
    if stage.step != was.step and (step := stage.steps[0]).how != "promoted":
        how = {
            "approved": "approved",
            "hotfix": "as a hotfix, ahead of the earlier stages",
            "rollback": "as a rollback",
        }
        by = f" by {step.by}" if step.by else ""
        yield step.candidate, f"stage {stage.name} takes {short(step.commit.revision)}, {how[step.how]}{by}"
    if stage is progress.stages[-1] and _has_just_passed(was, stage):
        yield stage.revision, f"it has passed {stage.name}, the last stage"
    # Commits that change nothing in the stage before do not ask for approval again.
    deployed = (each.candidate for each in earlier[-1].steps) if earlier else [stage.offered]
    is_another = stage.awaits is Awaits.APPROVAL and any(
        was.offered < each <= stage.offered for each in deployed
    )
    if stage.awaits in _WORTH_AN_ALERT and (
        is_another or (stage.awaits, stage.step) != (was.awaits, was.step)
    ):
        text = f"stage {stage.name} waits for {stage.waiting_for}"
        if stage.awaits is Awaits.APPROVAL and (name := progress.name_of(stage.offered)):
            text += f". Run `gitsync promote {app} --stage {stage.name} --revision {name}`"
        yield _subject(stage, progress), text
