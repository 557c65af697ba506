"""What would have become of a container, had it run. Its image's tag decides."""

import re

from gitsync.model.objects import Json, dig
from gitsync.sandbox.view import View

SLOW_SECONDS = 5
# A Job's backoffLimit counts the restarts of an OnFailure pod. They come once a second, up to this many.
MAX_RESTARTS = 10
_NOT_FOUND = (
    'Back-off pulling image "{image}": ErrImagePull: rpc error: code = NotFound desc = '
    'failed to pull and unpack image "{image}": failed to resolve reference "{image}": {image}: not found'
)


def waiting(container: Json, reason: str, message: str | None = None) -> Json:
    return _status(container, {"waiting": {"reason": reason, "message": message}})


def started_at(status: Json | None) -> str | None:
    state = dig(status, "state", "running") or dig(status, "state", "terminated")
    started: str | None = dig(state or dig(status, "lastState", "terminated"), "startedAt")
    return started


def exit_code(status: Json) -> int | None:
    code: int | None = dig(status, "state", "terminated", "exitCode")
    return code


def simulate(container: Json, before: Json | None, pod: Json, view: View, *, runs_to_end: bool) -> Json:
    """The container's status now, given the one last written."""
    image = container["image"]
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    if tag == "missing":
        return waiting(container, "ImagePullBackOff", _NOT_FOUND.format(image=image))
    start = started_at(before) if dig(before, "image") == image else None
    start = start or view.timestamp
    if tag == "crash":
        return _crashed(container, pod, start, view)
    if tag == "restarted" and not runs_to_end:
        last_run = {"terminated": _exit(1, start, view)["terminated"] | {"finishedAt": start}}
        running = _status(container, {"running": {"startedAt": start}}, ready=True)
        return running | {"lastState": last_run, "restartCount": 1}
    if not view.has_passed(_delay(tag), since=start):
        return _status(
            container, {"running": {"startedAt": start}}, ready=runs_to_end and _is_main(container, pod)
        )
    if runs_to_end:
        return _status(container, _exit(0, start, view), ready=not _is_main(container, pod))
    return _status(container, {"running": {"startedAt": start}}, ready=True)


def _is_main(container: Json, pod: Json) -> bool:
    return container in pod["spec"]["containers"]


def _delay(tag: str) -> int:
    slow = re.fullmatch(r"slow(?:-(\d{1,6}))?", tag)
    return int(slow[1] or SLOW_SECONDS) if slow else 0


def _crashed(container: Json, pod: Json, start: str, view: View) -> Json:
    policy, ending, restarts = pod["spec"]["restartPolicy"], _exit(1, start, view), 1
    if policy == "Never":
        return _status(container, ending)
    while policy == "OnFailure" and restarts < MAX_RESTARTS and view.has_passed(restarts, since=start):
        restarts += 1
    message = f"back-off 10s restarting failed container={container['name']} pod={pod['metadata']['name']}"
    return waiting(container, "CrashLoopBackOff", message) | {"lastState": ending, "restartCount": restarts}


def _exit(code: int, start: str, view: View) -> Json:
    reason = "Error" if code else "Completed"
    return {
        "terminated": {"exitCode": code, "reason": reason, "startedAt": start, "finishedAt": view.timestamp}
    }


def _status(container: Json, state: Json, *, ready: bool = False) -> Json:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "state": state,
        "ready": ready,
        "started": "running" in state,
        "restartCount": 0,
    }
