"""The kubelet's part: a pod's status, and the end of its deletion. Pods get no IP, so nothing dials them."""

from gitsync.model.objects import Json, dig
from gitsync.sandbox import containers
from gitsync.sandbox.client import Write, deletion, status_write
from gitsync.sandbox.scheduling import NODE_NAME, schedule
from gitsync.sandbox.view import View

_ENDED = ("Succeeded", "Failed")


def advance(pod: Json, view: View) -> list[Write]:
    """The next step in a pod's life. The watch event that it causes brings the one after."""
    if "deletionTimestamp" in pod["metadata"]:
        return _finish_deletion(pod)
    if "nodeName" not in pod["spec"]:
        return schedule(pod, view)
    if pod["spec"]["nodeName"] != NODE_NAME or pod["status"]["phase"] in _ENDED:
        return []
    status = _status(pod, view)
    if _essence(status) == _essence(pod["status"]):
        return []
    return [status_write("pods", pod, status)]


def _finish_deletion(pod: Json) -> list[Write]:
    if pod["metadata"].get("finalizers") and pod["status"]["phase"] not in _ENDED:
        return [status_write("pods", pod, {"phase": "Failed"})]  # a Job waits to see its pods end
    return [deletion("pods", pod)] if pod["metadata"].get("deletionGracePeriodSeconds") else []


def _container_statuses(status: Json) -> list[Json]:
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def _essence(status: Json) -> list[object]:
    """A status without its times."""
    return [status["phase"], status.get("observedGeneration")] + [
        (
            item["image"],
            item["ready"],
            item["restartCount"],
            *item["state"],
            dig(item, "state", "waiting", "message"),
        )
        for item in _container_statuses(status)
    ]


def _status(pod: Json, view: View) -> Json:
    spec = pod["spec"]
    before = {item["name"]: item for item in _container_statuses(pod["status"])}

    def status_of(container: Json, may_start: bool, runs_to_end: bool) -> Json:
        if not may_start:
            return containers.waiting(container, "PodInitializing")
        return containers.simulate(
            container, before.get(container["name"]), pod, view, runs_to_end=runs_to_end
        )

    init: list[Json] = []
    for container in spec.get("initContainers", []):
        is_sidecar = container.get("restartPolicy") == "Always"
        init.append(status_of(container, _all_ready(init), not is_sidecar))
    main = [
        status_of(container, _all_ready(init), spec["restartPolicy"] != "Always")
        for container in spec["containers"]
    ]
    return {
        "phase": _phase(init, main),
        "observedGeneration": pod["metadata"].get("generation"),
        "startTime": pod["status"].get("startTime", view.timestamp),
        "conditions": _conditions(pod, init, main, view),
        "initContainerStatuses": init,
        "containerStatuses": main,
    }


def _all_ready(statuses: list[Json]) -> bool:
    return all(status["ready"] for status in statuses)


def _phase(init: list[Json], main: list[Json]) -> str:
    codes = [containers.exit_code(status) for status in main]
    if any(map(containers.exit_code, init)):
        return "Failed"
    if None not in codes:
        return "Failed" if any(codes) else "Succeeded"
    return "Running" if all(map(containers.started_at, main)) else "Pending"


def _conditions(pod: Json, init: list[Json], main: list[Json], view: View) -> list[Json]:
    unready = "PodCompleted" if _phase(init, main) == "Succeeded" else "ContainersNotReady"
    conditions = {condition["type"]: condition for condition in pod["status"].get("conditions", [])}
    for name, holds, reason in (
        ("PodScheduled", True, ""),
        ("Initialized", _all_ready(init), "ContainersNotInitialized"),
        ("ContainersReady", _all_ready(main), unready),
        ("Ready", _all_ready(main), unready),
    ):
        if dig(conditions, name, "status") != str(holds):
            conditions[name] = {"type": name, "status": str(holds), "lastTransitionTime": view.timestamp}
        conditions[name] = conditions[name] | {"reason": "" if holds else reason}
    return list(conditions.values())
