"""Annotations for order, and what the audit log and the events say of it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from gitsync.model.events import Waiting
from tests.support.manifests import pod_template, widget_definition
from tests.support.waiting import eventually

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
WITH_CONDITIONS = ANYTHING | {"properties": {"conditions": {"type": "array", "items": ANYTHING}}}


def wave(number):
    return {"gitsync.dev/wave": str(number)}


def depends_on(*references):
    return {"config.kubernetes.io/depends-on": ",".join(references)}


def helm_hook(names, weight=None, delete=None):
    notes = {"hook": names, "hook-weight": weight, "hook-delete-policy": delete}
    return {f"helm.sh/{key}": str(value) for key, value in notes.items() if value is not None}


def argo_hook(names, wave=None, delete=None):
    notes = {"hook": names, "sync-wave": wave, "hook-delete-policy": delete}
    return {f"argocd.argoproj.io/{key}": str(value) for key, value in notes.items() if value is not None}


def written(project, mark):
    """The names written, in order; a deletion has a minus."""
    writes = project.cluster.writes_since(mark)
    return [f"-{each.name}" if each.verb == "delete" else each.name for each in writes if each.code < 300]


def install_widgets(project, status=WITH_CONDITIONS, annotations=None):
    group = f"{project.namespace}.example.com"
    project.cluster.apply(widget_definition(group, status=status, annotations=annotations))
    project.cluster.path(f"Widget.{group}")
    return group


def set_status(project, group, name, **status):
    project.cluster.patch(
        f"Widget.{group}", name, project.namespace, {"status": status}, "operator", subresource="status"
    )


def condition(name, status="True", **fields):
    return [{"type": name, "status": status, **fields}]


def quota_refuses_pods(cluster, namespace):
    """Admission reads quotas from a cache, and lets pods in until that has the quota's status."""
    pod = {"metadata": {"name": "trial"}, "spec": pod_template("trial")["spec"]}
    reply = cluster.request("POST", cluster.path("Pod", None, namespace), json=pod, params={"dryRun": "All"})
    return "exceeded quota" in reply.text


class Syncing:
    def __init__(self):
        self.future, self._unready = None, {}

    def hear(self, event):
        if isinstance(event, Waiting):
            self._unready = event.unready

    def waits_for(self, name, words=""):
        """The verdict, once the sync tells of one with these words."""

        def told():
            assert not self.future.done(), self.future.result()[0].message
            found = (each for key, each in self._unready.items() if key.name == name)
            return next((each for each in found if words in each.message), None)

        return eventually(told)

    def result(self):
        return self.future.result()[0]


@contextmanager
def syncing(project, name="app", **options):
    """A sync in the background, so that the test can play the operator."""
    sync = Syncing()
    with ThreadPoolExecutor(1) as pool:
        sync.future = pool.submit(asyncio.run, project.sync_all(name, listener=sync.hear, **options))
        yield sync


def status_of(project, name="app"):
    return eventually(lambda: project.record(name)).status


def becomes_healthy(project, sha, name="app"):
    eventually(
        lambda: (status := status_of(project, name)).healthy_revision == sha and status.health == "Healthy"
    )
