"""A fleet is an app with `clusters` or `stages`. Each of its targets is synced as an app of its own."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

from gitsync.config.app import App
from gitsync.config.applying import Cluster
from gitsync.config.checks import Fault, app_faults
from gitsync.config.names import LABEL_RULE, OF_A_CLUSTER, is_dns_label, is_remote
from gitsync.config.patterns import expand_pattern, with_texts
from gitsync.config.stages import Member, Stage, count_of

T = TypeVar("T")

MAX_STAGES = 20
MAX_TARGETS = 5000
# A target's name is a label's value, and starts with the whole name of its app.
MAX_NAME, MAX_APP_NAME = 63, 50

# Where a target runs and what it may do are no part of a revision.
OF_A_PLACE = ("namespace", "service_account", "allowed_namespaces", "depends_on", "decryption")
_FILLED = (
    *OF_A_PLACE,
    *("path", "ref"),
    *("include", "exclude", "helm", "kustomize", "patches", "substitute", "substitute_from"),
)


class Slot(NamedTuple):
    """The place of one target."""

    name: str
    stage: str
    cluster: Cluster | None  # None where the stage selects none, and has the app's own


def in_stage(app: App, stage: Stage | None) -> App:
    return app.model_copy(update=(stage.overrides if stage else {}) | {"stages": ()})


def target_app(settings: App, slot: Slot) -> App:
    """`settings` are those of its stage."""
    cluster = slot.cluster
    member = Member(stage=slot.stage, cluster=cluster.name if cluster else "", follows=settings.followed)
    update: dict[str, object] = {"name": slot.name, "member": member, "clusters": None}
    if cluster:
        update |= {name: _filled(getattr(settings, name), cluster) for name in _FILLED}
        update["cluster"] = cluster.ref
    return settings.model_copy(update=update)


def slots_of(app: App, clusters: Sequence[Cluster]) -> list[Slot]:
    """A cluster belongs to the first stage that selects it for that namespace."""
    slots, taken = [], set()
    for stage in app.stages or [None]:
        settings, name = in_stage(app, stage), stage.name if stage else ""
        if settings.clusters is None:
            slots.append(Slot(_name(app.name, name), name, None))
            continue
        for cluster in (each for each in clusters if _selects(settings.clusters, each)):
            namespace = _filled(settings.namespace, cluster)
            if (cluster.name, namespace) not in taken:
                taken.add((cluster.name, namespace))
                own = namespace if namespace != _filled(app.namespace, cluster) else None
                slots.append(Slot(_name(app.name, cluster.name, own or ""), name, cluster))
    return slots


def targets_of(app: App, clusters: Sequence[Cluster]) -> list[App]:
    """For an app that is no fleet, itself."""
    if not app.is_fleet:
        return [app]
    settings = {stage.name: in_stage(app, stage) for stage in app.stages} or {"": app}
    return [target_app(settings[slot.stage], slot) for slot in slots_of(app, clusters)]


def fleet_faults(app: App, clusters: Sequence[Cluster]) -> Iterator[Fault]:
    """In place of `app_faults`, which it applies to each target."""
    if faults := list(_stage_faults(app)):
        yield from faults
        return
    if app.is_pattern:
        if faults := list(app_faults(app)):
            yield from faults
            return
        app = expand_pattern(app, app.path.replace("*", "x"))
    slots = slots_of(app, clusters)
    if len(slots) > MAX_TARGETS:
        yield ("stages" if app.stages else "clusters",), f"an app may have {MAX_TARGETS:,} targets; split it"
        return
    found = dict(_selection_faults(app, slots, clusters))
    twins: dict[str, Slot] = {}
    for index, stage in enumerate(app.stages or [None]):
        settings = in_stage(app, stage)
        for slot in (each for each in slots if each.stage == (stage.name if stage else "")):
            target = target_app(settings, slot).model_copy(update={"name": app.name})
            for location, cause in list(_unfilled(settings, slot.cluster)) or app_faults(target):
                is_own = stage and location[0] in {*map(_alias, stage.overrides)}
                found.setdefault(("stages", index, *location) if is_own else location, cause)
            twin = twins.setdefault(target.model_dump_json(include={"cluster", *_FILLED}), slot)
            if twin.stage != slot.stage:
                cause = f"{twin.name} and {slot.name} would be the same objects; give one another namespace"
                found.setdefault(("stages", index), cause)
    yield from found.items()


def _stage_faults(app: App) -> Iterator[Fault]:
    names = [stage.name for stage in app.stages]
    if len(app.name) > MAX_APP_NAME:
        yield ("name",), f"the name of an app with clusters or stages has at most {MAX_APP_NAME} characters"
    if len(names) > MAX_STAGES:
        yield ("stages",), f"an app may have {MAX_STAGES} stages"
        return
    for index, stage in enumerate(app.stages):
        if not is_dns_label(stage.name):
            yield ("stages", index, "name"), f"{stage.name!r} is not a valid name; {LABEL_RULE}"
        elif names.index(stage.name) < index:
            yield ("stages", index, "name"), f"an earlier stage is also named {stage.name}"
        if stage.overrides.get("cluster") and in_stage(app, stage).clusters is not None:
            cause = "the stage has a selector in `clusters` too; list this cluster there, and select it"
            yield ("stages", index, "cluster"), cause
        if stage.max_parallel is not None and not count_of(stage.max_parallel, 1):
            yield ("stages", index, "maxParallel"), "with 0 nothing would ever move; give at least 1"
    if names and app.children:
        yield ("children",), "an app with stages declares no apps; give the apps below it stages instead"
    if names and app.sync == "manual":
        yield ("sync",), "an app with stages waits for a person through `approval: manual` on a stage"
    if names and not (is_remote(app.repo) or app.followed):
        yield ("repo",), "stages need the earlier revisions, which a directory lacks; give a Git URL or a ref"
    if names and OF_A_CLUSTER.search(app.ref or ""):
        yield ("ref",), "one revision walks through all stages, so it cannot depend on the cluster"


def _selection_faults(app: App, slots: Sequence[Slot], clusters: Sequence[Cluster]) -> Iterator[Fault]:
    hint = "check the labels under `clusters`" if clusters else "list the clusters under `clusters`"
    if not app.stages and not slots:
        yield ("clusters",), f"it selects no cluster; {hint}"
    used = {slot.stage for slot in slots}
    for index, stage in enumerate(app.stages):
        if stage.name not in used:
            is_late = any(_selects(in_stage(app, stage).clusters or {}, each) for each in clusters)
            cause = "earlier stages have all its clusters" if is_late else f"it selects no cluster; {hint}"
            yield ("stages", index, "clusters"), f"stage {stage.name}: {cause}"
    placed = {slot.cluster.name for slot in slots if slot.cluster}
    selected = (each.name for each in clusters if app.clusters is not None and _selects(app.clusters, each))
    if left_out := [name for name in selected if name not in placed]:
        yield ("clusters",), f"no stage has {', '.join(left_out[:5])}; add a stage, or narrow this selector"
    first: dict[str, Slot] = {}
    for slot in slots:
        if first.setdefault(slot.name, slot) is not slot:
            yield ("stages",), f"two targets would be named {slot.name}; rename the stage or the cluster"


def labels_in(settings: object) -> set[str]:
    return {match["label"] for match in _placeholders(settings) if match["label"]}


def _placeholders(value: object) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []

    def note(text: str) -> str:
        found.extend(OF_A_CLUSTER.finditer(text))
        return text

    with_texts(value, note)
    return found


def _unfilled(settings: App, cluster: Cluster | None) -> Iterator[Fault]:
    for name in _FILLED:
        for match in _placeholders(getattr(settings, name)):
            if cluster is None:
                yield (_alias(name),), f"{match[0]} needs a selector in `clusters`"
            elif match["label"] and match["label"] not in cluster.labels:
                yield (_alias(name),), f"cluster {cluster.name} has no label {match['label']}; add it there"


def _filled(value: T, cluster: Cluster) -> T:
    def text_for(match: re.Match[str]) -> str:
        return cluster.labels.get(match["label"], match[0]) if match["label"] else cluster.name

    return cast(T, with_texts(value, lambda text: OF_A_CLUSTER.sub(text_for, text)))


def _selects(selector: Mapping[str, str], cluster: Cluster) -> bool:
    return selector.items() <= cluster.labels.items()


def _alias(field: str) -> str:
    return App.model_fields[field].alias or field


def _name(app: str, *parts: str) -> str:
    name = ".".join((app, *filter(None, parts)))
    if len(name) <= MAX_NAME:
        return name
    mark = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{name[: MAX_NAME - 7].rstrip('.-')}-{mark}"
