"""The provider of an app for each target of a fleet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gitsync.config.app import App
from gitsync.config.applying import Cluster
from gitsync.config.fleets import OF_A_PLACE, Slot, slots_of, targets_of
from gitsync.config.names import fleet_of
from gitsync.config.stages import Member
from gitsync.model.commit import Commit
from gitsync.state.record import Record


class Upcoming(NamedTuple):
    """A target at the revision that is on its way to it."""

    app: App
    commit: Commit
    because: str


@dataclass
class Fleet:
    app: App
    clusters: Sequence[Cluster]
    slots: Mapping[str, Slot]
    targets: Mapping[str, App]  # as they are configured, and so at the tip
    placed: Mapping[str, App] = field(default_factory=dict)  # each at the revision that its stage gives it
    upcoming: Mapping[str, Upcoming] = field(default_factory=dict)  # for one of each group in `alike`

    @cached_property
    def alike(self) -> list[list[str]]:
        """The targets of one stage that have the same settings, wherever they run."""
        groups, others = defaultdict(list), {"name", "member", "cluster", *OF_A_PLACE}
        for name, app in self.targets.items():
            groups[app.stage, app.model_dump_json(exclude=others)].append(name)
        return list(groups.values())

    @cached_property
    def by_cluster(self) -> Mapping[object, list[App]]:
        found = defaultdict[object, list[App]](list)
        for app in self.targets.values():
            found[app.cluster].append(app)
        return dict(found)

    @classmethod
    def of(cls, app: App, clusters: Sequence[Cluster], earlier: "Fleet | None") -> "Fleet":
        """A target whose settings are the same stays the identical App."""
        if earlier and earlier.app is app and earlier.clusters == clusters:
            return earlier
        known, targets = earlier.targets if earlier else {}, {}
        for each in targets_of(app, clusters):
            targets[each.name] = known[each.name] if is_same(known.get(each.name), each) else each
        placed = {name: each for name, each in earlier.placed.items() if name in targets} if earlier else {}
        return cls(
            app,
            clusters,
            {slot.name: slot for slot in slots_of(app, clusters)},
            targets,
            placed,
            earlier.upcoming if earlier else {},
        )


class Fleets:
    def __init__(self) -> None:
        self.clusters: Sequence[Cluster] = ()
        self.by_name: Mapping[str, Fleet] = {}
        self.follows_stages = False  # if not, as in a preview, every target is at the tip
        self.records: Callable[[], Mapping[str, Record]] = dict
        self._stand_ins: dict[str, App] = {}

    def with_roots(self, configured: Mapping[str, App]) -> dict[str, App]:
        """Each target of a fleet with `children` is the root of a tree."""
        found = dict(configured)
        for name, app in configured.items():
            if app.is_fleet and app.children:
                fleet = Fleet.of(app, self.clusters, self.by_name.get(name))
                self.by_name = {**self.by_name, name: fleet}
                found |= {name: app.model_copy(update={"children": False}), **fleet.targets}
        return found

    def expanded(self, apps: Mapping[str, App], configured: Mapping[str, App]) -> dict[str, App]:
        """With its targets in the place of each fleet."""
        fleets, found = dict[str, Fleet](), dict[str, App]()
        is_stopped = {name for name, app in apps.items() if app.declared and app.declared.is_stopped}
        stand_ins = self._stand_ins_for(apps, is_stopped)
        for name, app in apps.items():
            if name in is_stopped:
                found |= stand_ins.get(name) or {name: _alone(app) if app.is_fleet else app}
            elif app.is_fleet:
                fleet = fleets[name] = Fleet.of(
                    configured.get(name, app), self.clusters, self.by_name.get(name)
                )
                if not fleet.app.children:
                    found |= fleet.placed if app.stages and self.follows_stages else fleet.targets
            else:
                found[name] = app
        self.by_name = fleets
        return found

    def targets_for(self, app: App, needed: Iterable[str]) -> list[str]:
        """Of a fleet that the app depends on: the targets beside it, or else all."""
        found = []
        for name in needed:
            fleet = self.by_name.get(name)
            targets = (fleet.by_cluster.get(app.cluster) or list(fleet.targets.values())) if fleet else []
            in_stage = [each for each in targets if each.stage == app.stage]
            found += [each.name for each in in_stage or targets] or [name]
        return found

    def _stand_ins_for(self, apps: Mapping[str, App], stopped: set[str]) -> dict[str, dict[str, App]]:
        """A fleet that has left Git, or cannot run as it is declared, has the targets that are recorded."""
        found: defaultdict[str, dict[str, App]] = defaultdict(dict)
        for name, record in self.records().items() if stopped else ():
            status = record.status
            if status.member and fleet_of(name) in stopped and not (status.left_behind or record.is_spent):
                member = Member(stage=status.member.stage, cluster=status.member.cluster)
                update = {"name": name, "member": member, **status.target.as_settings()}
                app, last = _alone(apps[fleet_of(name)]).model_copy(update=update), self._stand_ins.get(name)
                found[fleet_of(name)][name] = last if last and is_same(last, app) else app
        self._stand_ins = {name: app for each in found.values() for name, app in each.items()}
        return found


def by_declaration(records: Mapping[str, Record]) -> dict[str, Record]:
    """As a tree sees them: a fleet that is declared in Git has the record of one of its targets."""
    targets = [each for each in records.values() if each.status.member and each.status.lineage]
    targets.sort(key=lambda each: not (each.is_spent or each.status.left_behind))
    others = {
        name: each for name, each in records.items() if not (each.status.member and each.status.lineage)
    }
    living = {name: each for name, each in others.items() if not each.status.left_behind}
    return others | {fleet_of(each.name): each for each in targets} | living


def is_same(one: App | None, other: App) -> bool:
    """As JSON, because in Python `true` equals `1`."""
    return one is not None and (one is other or one.model_dump_json() == other.model_dump_json())


def _alone(app: App) -> App:
    return app.model_copy(update={"stages": (), "clusters": None})
