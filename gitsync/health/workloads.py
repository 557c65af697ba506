"""The built-in kinds that run pods."""

from gitsync.health.reading import (
    because,
    conditions,
    count,
    degraded,
    entries,
    healthy,
    mapping,
    number,
    progressing,
    suspended,
    text,
)
from gitsync.model.objects import Json, dig
from gitsync.model.status import Verdict

_NOT_SEEN = progressing("Waiting for Kubernetes to start its pods")
_LOGS_ARE_GONE = "Kubernetes deletes its pod, and the logs with it. To keep them, set restartPolicy: Never"


def deployment(body: Json) -> Verdict:
    if dig(body, "spec", "paused") is True:
        return suspended("The rollout is paused (spec.paused)")
    status = mapping(body, "status")
    if not status:
        return _NOT_SEEN
    wanted = _wanted(body)
    updated = count(status, "updatedReplicas")
    waiting = _rollout(wanted, updated, count(status, "replicas"), count(status, "availableReplicas"))
    if not waiting:
        return healthy(_ready(wanted, wanted))
    progress = conditions(status).get("Progressing")
    refusal = _refusal(status)
    if progress and progress.reason == "ProgressDeadlineExceeded":
        if _deadline_predates_spec(body):
            return progressing(f"{refusal or waiting}. The rollout before this change ran out of time")
        cause = refusal or f"{waiting}. Check why its new pods do not become ready"
        return degraded(f"The rollout ran out of time (ProgressDeadlineExceeded). {cause}", final=True)
    if progress and progress.reason == "ReplicaSetCreateError":
        return degraded(because("Its pods cannot be created", progress.message))
    return degraded(refusal) if refusal else progressing(waiting)


def _deadline_predates_spec(body: Json) -> bool:
    """After a revert the controller acknowledges the new generation but keeps the old failure for a while.

    The counts can be the same as in a real failure. Only the times tell the two apart.
    """
    progress = (each for each in entries(body, "status", "conditions") if each.get("type") == "Progressing")
    exceeded = max((text(each, "lastUpdateTime") for each in progress), default="")
    writes = entries(body, "metadata", "managedFields")
    changes = (each for each in writes if not each.get("subresource") and mapping(each, "fieldsV1", "f:spec"))
    return bool(exceeded) and any(text(change, "time") >= exceeded for change in changes)


def stateful_set(body: Json) -> Verdict:
    status = mapping(body, "status")
    if not count(status, "observedGeneration"):
        return _NOT_SEEN
    wanted, total = _wanted(body), count(status, "replicas")
    ready = count(status, "availableReplicas" if count(body, "spec", "minReadySeconds") else "readyReplicas")
    updated = count(status, "updatedReplicas")
    if text(status, "updateRevision") and status["updateRevision"] == status.get("currentRevision"):
        updated = max(updated, count(status, "currentReplicas"))
    strategy = mapping(body, "spec", "updateStrategy")
    on_delete = strategy.get("type") == "OnDelete"
    due = 0 if on_delete else max(wanted - count(strategy, "rollingUpdate", "partition"), 0)
    if updated < due:
        return progressing(f"{updated} of {_pods(due)} updated")
    if ready < wanted:
        return progressing(_ready(ready, wanted))
    if total > wanted:
        return progressing(f"Waiting for {_pods(total - wanted, 'extra ')} to stop")
    return healthy(_ready(ready, wanted) + _held_back(wanted - updated, on_delete))


def daemon_set(body: Json) -> Verdict:
    status = mapping(body, "status")
    if not count(status, "observedGeneration"):
        return _NOT_SEEN
    wanted, updated = count(status, "desiredNumberScheduled"), count(status, "updatedNumberScheduled")
    on_delete = dig(body, "spec", "updateStrategy", "type") == "OnDelete"
    if updated < wanted and not on_delete:
        return progressing(f"{updated} of {_pods(wanted)} updated")
    if (available := count(status, "numberAvailable")) < wanted:
        return progressing(_ready(available, wanted))
    if not wanted:
        return healthy("No node matches it, so it runs no pods")
    return healthy(_ready(wanted, wanted) + _held_back(wanted - updated, on_delete))


def replica_set(body: Json) -> Verdict:
    status = mapping(body, "status")
    if not count(status, "observedGeneration"):
        return _NOT_SEEN
    if refusal := _refusal(status):
        return degraded(refusal)
    wanted, total = _wanted(body), count(status, "replicas")
    if (available := count(status, "availableReplicas")) < wanted:
        return progressing(_ready(available, wanted))
    if total > wanted:
        return progressing(f"Waiting for {_pods(total - wanted, 'extra ')} to stop")
    return healthy(_ready(wanted, wanted))


def job(body: Json) -> Verdict:
    status = mapping(body, "status")
    found = {name: each for name, each in conditions(status).items() if each.true}
    if failed := found.get("Failed") or found.get("FailureTarget"):
        cause = because(f"The job failed ({failed.reason or 'no reason given'})", failed.message)
        restarts = text(body, "spec", "template", "spec", "restartPolicy") == "OnFailure"
        advice = _LOGS_ARE_GONE if restarts else "Its pods' logs say why"
        # FailureTarget comes first, while pods are still stopping; only Failed says they have.
        return degraded(f"{cause}. {advice}", final="Failed" in found)
    if "Complete" in found:
        return healthy("Finished")
    if dig(body, "spec", "suspend") is True:
        return suspended("The job is suspended (spec.suspend)")
    failures = f"; {_pods(count(status, 'failed'))} failed so far" if count(status, "failed") else ""
    return progressing(f"Waiting for the job to finish{failures}")


def cron_job(body: Json) -> Verdict:
    """Its runs belong to the schedule, not to a commit, so none of them holds up a sync."""
    if dig(body, "spec", "suspend") is True:
        return suspended("The schedule is suspended (spec.suspend)")
    status = mapping(body, "status")
    if not status.get("active") and text(status, "lastScheduleTime") > text(status, "lastSuccessfulTime"):
        return healthy("Scheduled, but its last run did not succeed")
    return healthy("Scheduled")


def _wanted(body: Json) -> int:
    replicas = number(body, "spec", "replicas")
    return 1 if replicas is None else replicas


def _rollout(wanted: int, updated: int, total: int, available: int) -> str:
    """What a Deployment still waits for. `available` counts old pods too."""
    if updated < wanted:
        return f"{updated} of {_pods(wanted)} updated"
    if total > updated:
        return f"{_pods(total - updated, 'old ')} still running while the new ones start"
    if available < wanted:
        return _ready(available, wanted)
    if total > wanted:
        return f"Waiting for {_pods(total - wanted, 'extra ')} to stop"
    return ""


def _refusal(status: Json) -> str:
    failure = conditions(status).get("ReplicaFailure")
    if not (failure and failure.true):
        return ""
    cause = because("Kubernetes refuses to create its pods", failure.detail)
    if "quota" in failure.message:
        return f"{cause}. Set requests and limits that fit the namespace's quota, or have it raised"
    return cause


def _held_back(old: int, on_delete: bool) -> str:
    if old <= 0:
        return ""
    until = "deleted (OnDelete)" if on_delete else "the partition is lowered"
    return f"; {_pods(old)} on the old version until {until}"


def _ready(ready: int, wanted: int) -> str:
    return f"{ready} of {_pods(wanted)} ready" if wanted else "Scaled to zero"


def _pods(how_many: int, adjective: str = "") -> str:
    return f"{how_many} {adjective}pod{'' if how_many == 1 else 's'}"
