"""Which of a workload's troubled pods keeps its rollout from finishing."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gitsync.health.builtin import CHECKS
from gitsync.health.generations import lagging
from gitsync.health.pods import LONGEST_PROBATION, as_of, node_deadline, pod_trouble, probation, was_disrupted
from gitsync.health.reading import conditions, count, entries, mapping, text, type_of
from gitsync.model.objects import Json, labels
from gitsync.model.status import Health, Verdict

# A Deployment names its newest ReplicaSet only in the message of its Progressing condition.
_REPLICA_SET_HASH = re.compile(r'(?i)replica ?set "[^"]*-(\w+)"')


@dataclass
class TroubledPod:
    name: str
    created: str
    labels: dict[str, str]
    images: dict[str, str]
    verdict: Verdict  # never quoted: a watch serves all apps, so its message is not masked
    ended: bool
    disrupted: bool
    node_deadline: datetime | None
    until: datetime | None  # when a restarted container has run for long enough to be no trouble
    body: Json = field(compare=False)
    cause: str = field(default="", compare=False)  # masked, once its app has asked

    def health(self, now: datetime) -> Health:
        return as_of(self.verdict, self.node_deadline, now).health


def trouble_of(pod: Json) -> TroubledPod | None:
    verdict, until = (trouble, None) if (trouble := pod_trouble(pod)) else probation(pod) or (None, None)
    if verdict is None or "deletionTimestamp" in pod["metadata"] or (until and until <= datetime.now(UTC)):
        return None
    ended = text(pod, "status", "phase") == "Failed"
    return TroubledPod(
        text(pod, "metadata", "name"),
        text(pod, "metadata", "creationTimestamp"),
        labels(pod),
        _images(mapping(pod, "spec")),
        verdict,
        ended,
        ended and was_disrupted(pod),
        node_deadline(pod),
        until,
        pod,
    )


def may_hide_a_crash_loop(workload: Json, verdict: Verdict, now: datetime) -> bool:
    """Whether it is healthy by its counts alone, which changed so lately that a pod may be on probation."""
    check, since = CHECKS.get(type_of(workload)), f"{now - LONGEST_PROBATION:%Y-%m-%dT%H:%M:%SZ}"
    writes = (each for each in entries(workload, "metadata", "managedFields") if each.get("subresource"))
    is_recent = any(text(each, "time") >= since for each in writes)
    return bool(is_recent and check and verdict.health is Health.HEALTHY and check(workload) == verdict)


def selector_of(workload: Json) -> Json:
    spec = mapping(workload, "spec")
    return mapping(spec, "selector", "matchLabels") or mapping(spec, "template", "metadata", "labels")


def culprit(
    workload: Json, verdict: Verdict, pods: Collection[TroubledPod], now: datetime
) -> TroubledPod | None:
    """The pod that best explains why a workload is not ready."""
    if lagging(workload):
        return None
    kind, selector = text(workload, "kind"), selector_of(workload)
    troubled = (pod for pod in pods if pod.until is None or now < pod.until)
    own = [pod for pod in troubled if selector.items() <= pod.labels.items() and _matters(pod, kind, verdict)]
    # A pod of the version that this commit replaces says nothing about this one.
    current = [pod for pod in own if _is_current(pod, workload)]
    # A StatefulSet replaces no pod that is stuck, so there the old pod is the cause.
    suspects = current or (own if kind == "StatefulSet" else [])
    return max(
        suspects,
        key=lambda pod: (pod.health(now) is Health.DEGRADED, not pod.disrupted, pod.created, pod.name),
        default=None,
    )


def blame(workload: Json, verdict: Verdict, pod: TroubledPod, cause: str, now: datetime) -> Verdict:
    """The workload's verdict, given its culprit and that pod's masked cause."""
    said, health = f"Pod {pod.name}: {cause}", pod.health(now)
    if health is Health.DEGRADED and not _is_current(pod, workload):
        said = f"Pod {pod.name} is stuck on an earlier version, and is replaced only once you delete it"
    if verdict.final:
        return Verdict(Health.DEGRADED, f"{verdict.message.partition('. ')[0]}. {said}", final=True)
    if verdict.health is Health.DEGRADED and health is not Health.DEGRADED:
        return verdict
    retrying = text(workload, "kind") == "Job" and count(workload, "status", "ready")
    return Verdict(Health.PROGRESSING if retrying else health, said)


def _is_current(pod: TroubledPod, workload: Json) -> bool:
    images = _images(mapping(workload, "spec", "template", "spec"))
    return _revision(workload).items() <= pod.labels.items() and _runs(pod.images, images)


def _matters(pod: TroubledPod, kind: str, verdict: Verdict) -> bool:
    """A pod that has ended stays listed long after it was replaced. Only a Job counts it."""
    if kind != "Job":
        return not pod.ended
    return not pod.disrupted or verdict.health is Health.DEGRADED


def _revision(workload: Json) -> dict[str, str]:
    """The label that its controller puts on pods of the newest template, where that is known."""
    progress = conditions(mapping(workload, "status")).get("Progressing")
    named = _REPLICA_SET_HASH.search(progress.message) if progress else None
    generation = text(workload, "metadata", "annotations", "deprecated.daemonset.template.generation")
    label, value = {
        "Deployment": ("pod-template-hash", named[1] if named else ""),
        "StatefulSet": ("controller-revision-hash", text(workload, "status", "updateRevision")),
        "DaemonSet": ("pod-template-generation", generation),
        "Rollout": ("rollouts-pod-template-hash", text(workload, "status", "currentPodHash")),
    }.get(text(workload, "kind"), ("", ""))
    return {label: value} if value else {}


def _images(spec: Json) -> dict[str, str]:
    containers = (*entries(spec, "initContainers"), *entries(spec, "containers"))
    return {text(each, "name"): text(each, "image") for each in containers}


def _runs(pod_images: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    """Webhooks add containers, and rewrite images to a mirror or a digest."""
    return all(image.rpartition("/")[2] in pod_images.get(name, "") for name, image in wanted.items())
