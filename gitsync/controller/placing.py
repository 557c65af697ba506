"""From what a stage has decided to the app that a target is: its settings of then, at its commit."""

from dataclasses import dataclass

import orjson

from gitsync.apps.fleets import Fleet
from gitsync.apps.versions import has_range
from gitsync.config.app import App
from gitsync.config.fleets import in_stage, target_app
from gitsync.controller import settings
from gitsync.state.key import DigestKey
from gitsync.state.record import Record
from gitsync.state.stages import Placement, Progress


def range_of(app: App) -> str:
    helm = app.helm
    return f"{helm.repo} {helm.chart} {helm.version}"


@dataclass(frozen=True)
class Placing:
    fleet: Fleet
    progress: Progress
    key: DigestKey

    def at(self, target: str, candidate: int, placement: Placement | None = None) -> App | None:
        """None if the settings of that revision are lost, with the key that they were stored under."""
        slot, found = self.fleet.slots[target], self.progress.candidate(candidate)
        text = found and self.progress.settings.get(found.settings.get(slot.stage, ""))
        if not (found and text and (stored := self.key.decrypt(text))):
            return None
        stage = next(each for each in self.fleet.app.stages if each.name == slot.stage)
        app = target_app(settings.with_settings(in_stage(self.fleet.app, stage), orjson.loads(stored)), slot)
        if has_range(app) and (version := found.charts.get(range_of(app))):
            app = app.model_copy(update={"helm": app.helm.model_copy(update={"version": version})})
        number, is_rollback = (placement.id, placement.is_rollback) if placement else (1, False)
        return _pinned(app, found.commit.revision, number, is_rollback)

    def as_recorded(self, target: str, own: Record, fleets: Record) -> App | None:
        """Until its stage gives it a revision, it keeps its own, or that of the app before it had stages."""
        app, before = self.fleet.targets[target], fleets.status.target
        place = before.as_settings()
        is_heir = (place["path"], place["cluster"]) == (app.path, app.cluster)
        status = (
            fleets if is_heir and app.namespace in (None, before.namespace) and not own.stored else own
        ).status
        if not (status.history and status.applied_revision):
            return None
        last = status.history[0]
        if last.settings:
            if (stored := settings.stored(status, last.settings, self.key)) is None:
                return None
            app = settings.with_settings(app, stored)
        return _pinned(app, last.commit.revision, status.member.placement if status.member else 0, False)


def _pinned(app: App, commit: str, placement: int, is_rollback: bool) -> App:
    assert app.member
    member = app.member.model_copy(update={"placement": placement or 1, "is_rollback": is_rollback})
    return app.model_copy(update={"ref": commit, "semver": None, "tag_filter": None, "member": member})
