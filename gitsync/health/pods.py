"""Pods: whether one is ready, and in plain words why not."""

import re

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
from gitsync.model.status import Verdict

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
# Says no more than the reason does. A cause may follow it.
_BACK_OFF = re.compile(r'^Back-off pulling image "[^"]*"(: )?')
_HOOK_MARKS = ("helm.sh/hook", "argocd.argoproj.io/hook")


def pod_trouble(pod: Json) -> Verdict | None:
    """The pod's own cause with a next step, or None for a pod that is fine or merely starting."""
    status = mapping(pod, "status")
    if status.get("phase") == "Succeeded":
        return None
    cause = _failure(pod) if status.get("phase") == "Failed" else _unschedulable(status) or _containers(pod)
    return degraded(quote(cause, MAX_MESSAGE)) if cause else None


def pod(body: Json) -> Verdict:
    status = mapping(body, "status")
    phase = status.get("phase")
    if phase == "Succeeded":
        return healthy("Finished")
    if trouble := pod_trouble(body):
        return degraded(trouble.message, final=phase == "Failed")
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
    if not (scheduled and scheduled.false and scheduled.reason == "Unschedulable"):
        return ""
    cause = because("No node can run the pod (Unschedulable)", scheduled.message)
    return f"{cause}. Check its resource requests, node selector, tolerations and volumes"


def _containers(pod: Json) -> str:
    for key, noun in (("initContainerStatuses", "Init container"), ("containerStatuses", "Container")):
        for container in entries(pod, "status", key):
            if cause := _container(pod, container):
                return f"{noun} {text(container, 'name')} {cause}"
    return ""


def _container(pod: Json, container: Json) -> str:
    waiting = mapping(container, "state", "waiting")
    reason = text(waiting, "reason")
    if reason in _STUCK:
        problem, fix = _STUCK[reason]
        summary = f"{problem.format(image=quote(text(container, 'image'), 150))} ({reason})"
        detail = _BACK_OFF.sub("", text(waiting, "message"))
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
    return f"{because(f' with exit code {code}', text(ended, 'message') or meaning)}. {logs}"


def _describe(pod: Json) -> str:
    return f"See `kubectl describe pod {_address(pod)}`"


def _address(pod: Json) -> str:
    name, namespace = text(pod, "metadata", "name"), text(pod, "metadata", "namespace")
    return f"{name} -n {namespace}" if namespace else name
