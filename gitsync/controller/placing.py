"""From what a stage has decided to the app that a target is: its settings of then, at its commit."""

from dataclasses import dataclass

import orjson

from gitsync.apps.fleets import Fleet
from gitsync.apps.versions import has_range
from gitsync.config.app import App
from gitsync.config.fleets import OF_A_PLACE, in_stage, labels_in, target_app
from gitsync.config.stages import Stage
from gitsync.controller import settings
from gitsync.model.objects import Json
from gitsync.state.key import DigestKey
from gitsync.state.record import Record
from gitsync.state.stages import Placement, Progress

_LABELS = "labels"


def settings_in(fleet: Fleet, stage: Stage) -> Json:
    """With the labels that they use, so that a change to one walks the stages too."""
    own = settings.settings_of(in_stage(fleet.app, stage))
    clusters = [each.cluster for each in fleet.slots.values() if each.stage == stage.name and each.cluster]
    labels = {
        key: {each.name: each.labels.get(key, "") for each in clusters} for key in sorted(labels_in(own))
    }
    return own | {_LABELS: labels} if labels else own


def range_of(app: App) -> str:
    helm = app.helm
    return f"{helm.repo} {helm.chart} {helm.version}"


@dataclass(frozen=True)
class Placing:
    fleet: Fleet
    progress: Progress
    key: DigestKey

    def at(self, target: str, candidate: int, placement: Placement | None = None) -> App | None:
        """None if that revision's settings are lost with their key, or use a label that the cluster lacks."""
        slot, found = self.fleet.slots[target], self.progress.candidate(candidate)
        text = found and self.progress.settings.get(found.settings.get(slot.stage, ""))
        if not (found and text and (stored := self.key.decrypt(text))):
            return None
        stage = next(each for each in self.fleet.app.stages if each.name == slot.stage)
        then = orjson.loads(stored)
        labels = then.pop(_LABELS, {})
        if cluster := slot.cluster:
            labels = cluster.labels | {
                key: it[cluster.name] for key, it in labels.items() if cluster.name in it
            }
            slot = slot._replace(cluster=cluster.model_copy(update={"labels": labels}))
        unplaced = settings.with_settings(in_stage(self.fleet.app, stage), then)
        if labels_in(then) - labels.keys():
            return None
        today = self.fleet.targets[target]
        app = target_app(unplaced, slot).model_copy(
            update={name: getattr(today, name) for name in OF_A_PLACE}
        )
        if has_range(app) and (version := found.charts.get(range_of(app))):
            app = app.model_copy(update={"helm": app.helm.model_copy(update={"version": version})})
        return _pinned(app, found.commit.revision, placement or _unplaced(1))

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
        return _pinned(app, last.commit.revision, _unplaced(status.member.placement if status.member else 0))


def _unplaced(number: int) -> Placement:
    return Placement(id=number or 1, step=0, candidate=0)


def _pinned(app: App, commit: str, placement: Placement) -> App:
    assert app.member
    flags = placement.model_dump(include={"is_rollback", "is_stopped"})
    member = app.member.model_copy(update={"placement": placement.id, **flags})
    return app.model_copy(update={"ref": commit, "semver": None, "tag_filter": None, "member": member})
