"""Pods: whether one is ready, and in plain words why not."""

import re
from datetime import UTC, datetime, timedelta

from gitsync.health.reading import (
    MAX_MESSAGE,
    because,
    conditions,
    count,
    degraded,
    entries,
    healthy,
    listed,
    mapping,
    progressing,
    quote,
    text,
)
from gitsync.model.objects import Json
from gitsync.model.status import Health, Verdict

# An autoscaler takes a few minutes to bring up a node.
NODE_PATIENCE = timedelta(minutes=5)
_NO_NODE = "No node can run the pod (Unschedulable)"

# Without a readiness probe, a container in a crash loop is ready at each of its starts. So after a short
# run it must stay up for twice as long, plus the time that the kubelet may take to report its end.
_SHORT_RUN, _REPORTING = timedelta(minutes=1), timedelta(seconds=10)
LONGEST_PROBATION = 2 * _SHORT_RUN + _REPORTING
_ON_PROBATION = "Waiting to see whether it stays up"

_PULL = (
    "cannot pull the image {image}",
    "Check the image's name and tag, and imagePullSecrets if it is private",
)
_START = ("cannot be started", "Check its command, volumes and securityContext")
_STUCK = {
    "ImagePullBackOff": _PULL,
    "ErrImagePull": _PULL,
    "ImageInspectError": _PULL,
    "RegistryUnavailable": _PULL,
    "InvalidImageName": ("has an image name that is not valid, {image}", "Correct the name"),
    "ErrImageNeverPull": ("needs the image {image}, which the node lacks", "Change imagePullPolicy"),
    "CreateContainerConfigError": (
        "cannot be set up",
        "Check its securityContext, and that each ConfigMap, Secret and key it uses exists",
    ),
    "CreateContainerError": _START,
    "RunContainerError": _START,
}
_EXIT_CODES = {126: "its command cannot be run", 127: "its command was not found", 137: "it was killed"}
_STOPPED_BY_SIGNAL = (137, 143)
# The kubelet and containerd wrap a cause in so much of this that it would be cut off.
_WRAPPING = re.compile(
    r'^((Back-off pulling image|failed to pull and unpack image|failed to resolve reference) "[^"]*"(: |$)'
    r"|ErrImagePull: |rpc error: code = \w+ desc = |failed to create (containerd|shim) task: "
    r"|(OCI runtime|runc) create failed: |unable to start container process: )+"
)
_HOOK_MARKS = ("helm.sh/hook", "argocd.argoproj.io/hook")


def pod_trouble(pod: Json) -> Verdict | None:
    """The pod's own cause with a next step, or None for a pod that is fine or merely starting."""
    status = mapping(pod, "status")
    if status.get("phase") == "Succeeded":
        return None
    if cause := _unschedulable(status):
        return progressing(quote(cause, MAX_MESSAGE))
    cause = _failure(pod) if status.get("phase") == "Failed" else _containers(pod)
    return degraded(quote(cause, MAX_MESSAGE)) if cause else None


def node_deadline(pod: Json) -> datetime | None:
    """When a pod that waits for a node has waited too long."""
    if not _unschedulable(mapping(pod, "status")):
        return None
    scheduled = (each for each in entries(pod, "status", "conditions") if each.get("type") == "PodScheduled")
    since = text(next(scheduled, None), "lastTransitionTime") or text(pod, "metadata", "creationTimestamp")
    moment = _moment(since)
    return moment and moment + NODE_PATIENCE


def probation(pod: Json) -> tuple[Verdict, datetime] | None:
    """For a pod whose container runs again after a short run: what it is, and until when."""
    found = []
    for noun, container in _suspects(pod):
        started = _moment(text(container, "state", "running", "startedAt"))
        # The kubelet may have removed the last run already.
        ended = mapping(container, "lastState", "terminated")
        start, end = _moment(text(ended, "startedAt")), _moment(text(ended, "finishedAt"))
        ran = end - start if start and end else timedelta()
        if started and count(container, "restartCount") and ran <= _SHORT_RUN:
            what = f"{noun} {text(container, 'name')} has just been restarted. {_ON_PROBATION}"
            cause = f". It last ended{_ending(pod, container, ended, ' --previous')}" if ended else ""
            found.append((progressing(quote(what + cause, MAX_MESSAGE)), started + 2 * ran + _REPORTING))
    return max(found, key=lambda each: each[1], default=None)


def _moment(timestamp: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(timestamp).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return moment if 1970 <= moment.year < 9999 else None  # so that sums cannot overflow


def as_of(verdict: Verdict, deadline: datetime | None, now: datetime) -> Verdict:
    overdue = deadline is not None and now >= deadline and verdict.health is Health.PROGRESSING
    return degraded(verdict.message) if overdue else verdict


def waits_for_node(verdict: Verdict) -> bool:
    return _NO_NODE in verdict.message


def changes_with_time(verdict: Verdict) -> bool:
    """No watch event tells when such a wait is over."""
    return waits_for_node(verdict) or _ON_PROBATION in verdict.message


def was_disrupted(pod: Json) -> bool:
    """Evicted, preempted or lost with its node, rather than ended by its own containers."""
    status = mapping(pod, "status")
    target = conditions(status).get("DisruptionTarget")
    return text(status, "reason") not in ("", "DeadlineExceeded") or bool(target and target.true)


def pod(body: Json) -> Verdict:
    status = mapping(body, "status")
    phase = status.get("phase")
    if phase == "Succeeded":
        return healthy("Finished")
    if trouble := pod_trouble(body):
        trouble = as_of(trouble, node_deadline(body), datetime.now(UTC))
        return Verdict(trouble.health, trouble.message, final=phase == "Failed")
    ready = conditions(status).get("Ready")
    if phase != "Running":
        return progressing("Waiting for the pod to start")
    if _runs_to_completion(body):
        return progressing("Still running; waiting for it to finish")
    if ready and ready.true:
        return healthy("Running and ready")
    unready = [text(each, "name") for each in entries(status, "containerStatuses") if not each.get("ready")]
    return progressing(because("Running, but not ready yet", listed(unready)))


def _runs_to_completion(body: Json) -> bool:
    marks = mapping(body, "metadata", "annotations")
    if any(mark in marks for mark in _HOOK_MARKS):
        return True
    serves = marks.get("argocd.argoproj.io/ignore-restart-policy") == "true"
    return text(body, "spec", "restartPolicy") in ("Never", "OnFailure") and not serves


def _failure(pod: Json) -> str:
    status = mapping(pod, "status")
    if reason := text(status, "reason"):
        return because(f"The pod failed ({reason})", text(status, "message")) + ". " + _describe(pod)
    return _containers(pod) or because("The pod failed", text(status, "message")) + ". " + _describe(pod)


def _unschedulable(status: Json) -> str:
    scheduled = conditions(status).get("PodScheduled")
    refused = scheduled and scheduled.false and scheduled.reason == "Unschedulable"
    if not (scheduled and refused) or status.get("phase") == "Failed":
        return ""
    cause = because(_NO_NODE, scheduled.message)
    return f"{cause}. Unless a node is on its way, check its requests, node selector, tolerations and volumes"


def _containers(pod: Json) -> str:
    for noun, container in _suspects(pod):
        if cause := _container(pod, container):
            return f"{noun} {text(container, 'name')} {cause}"
    return ""


def _suspects(pod: Json) -> list[tuple[str, Json]]:
    """The containers that may be at fault, the likeliest first."""
    main = entries(pod, "status", "containerStatuses")
    inits = entries(pod, "spec", "initContainers")
    sidecars = {text(each, "name") for each in inits if each.get("restartPolicy") == "Always"}
    # The kubelet stops sidecars once the work is over, and how they end decides nothing.
    over = text(pod, "status", "phase") == "Failed" or (
        bool(main) and all(mapping(each, "state", "terminated") for each in main)
    )
    suspects = [
        ("Init container", each)
        for each in entries(pod, "status", "initContainerStatuses")
        if not (over and text(each, "name") in sidecars)
    ]
    suspects += [("Container", each) for each in main]

    def only_stopped(container: Json) -> bool:
        ended = mapping(container, "state", "terminated")
        return count(ended, "exitCode") in _STOPPED_BY_SIGNAL and ended.get("reason") != "OOMKilled"

    return sorted(suspects, key=lambda pair: only_stopped(pair[1]))


def _container(pod: Json, container: Json) -> str:
    waiting = mapping(container, "state", "waiting")
    reason = text(waiting, "reason")
    if reason in _STUCK:
        problem, fix = _STUCK[reason]
        summary = f"{problem.format(image=quote(text(container, 'image'), 150))} ({reason})"
        detail = _WRAPPING.sub("", text(waiting, "message")).removeprefix(f"{text(container, 'image')}: ")
        return f"{because(summary, detail)}. {fix}"
    if reason == "CrashLoopBackOff":
        ending = _ending(pod, container, mapping(container, "lastState", "terminated"), " --previous")
        return f"keeps crashing (CrashLoopBackOff){ending}"
    ended = mapping(container, "state", "terminated")
    if count(ended, "exitCode") or ended.get("reason") == "OOMKilled":
        return f"failed{_ending(pod, container, ended, '')}"
    return ""


def _ending(pod: Json, container: Json, ended: Json, flag: str) -> str:
    code = count(ended, "exitCode")
    if ended.get("reason") == "OOMKilled":
        return f": it ran out of memory (OOMKilled, exit code {code}). Raise resources.limits.memory"
    logs = f"See `kubectl logs {_address(pod)} -c {text(container, 'name')}{flag}`"
    if not ended:
        return f". {logs}"
    meaning = _EXIT_CODES.get(code, "") if code else "it ends, though it is meant to keep running"
    if code in (0, *_STOPPED_BY_SIGNAL) and (probes := _probes_that_kill(pod, container)):
        meaning = f"perhaps it was stopped as its {probes} fails, which `kubectl describe pod` would show"
    said = _WRAPPING.sub("", text(ended, "message"))
    return f"{because(f' with exit code {code}', said or meaning)}. {logs}"


def _probes_that_kill(pod: Json, container: Json) -> str:
    specs = (*entries(pod, "spec", "initContainers"), *entries(pod, "spec", "containers"))
    spec = next((each for each in specs if text(each, "name") == text(container, "name")), {})
    return " or ".join(probe for probe in ("startupProbe", "livenessProbe") if spec.get(probe))


def _describe(pod: Json) -> str:
    return f"See `kubectl describe pod {_address(pod)}`"


def _address(pod: Json) -> str:
    name, namespace = text(pod, "metadata", "name"), text(pod, "metadata", "namespace")
    return f"{name} -n {namespace}" if namespace else name
