"""Ways to watch a running daemon from outside."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

from gitsync.state.tips import decode_tip
from tests.support.cluster import WRITE_VERBS
from tests.support.project import APP
from tests.support.waiting import eventually

WEBHOOK_SECRET = "what-the-host-signs-with"
WITH_WEBHOOK = {"webhook": {"secret": {"env": "WEBHOOK_SECRET"}}}
WITH_SLACK = {"notifications": [{"type": "slack", "url": {"env": "SLACK_URL"}}]}


def metric(daemon, name, **labels):
    """The sum of the matching series."""
    families = text_string_to_metric_families(httpx.get(f"{daemon.url}/metrics", timeout=60).text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"gitsync_{name}" and labels.items() <= sample.labels.items()
    )


def let_it_poll(daemon, times=2):
    """Gives the daemon the chance to do what a test says it will not."""
    before = metric(daemon, "fetches_total")
    eventually(lambda: metric(daemon, "fetches_total") >= before + times)


def logged(daemon, **fields):
    lines = map(json.loads, daemon.err.rpartition("\n")[0].splitlines())
    return [line for line in lines if fields.items() <= line.items()]


def alerts(daemon, app=APP):
    """Those about its health, drift and holds."""
    kinds = (line["kind"] for line in logged(daemon, event="Alert", app=app))
    return [kind for kind in kinds if kind in ("drift", "failed", "held", "recovered")]


def complaints(daemon):
    """What the daemon logged as errors of its own, as opposed to an app's failures."""
    return [line["message"] for line in logged(daemon, level="error") if "event" not in line]


def call_webhook(daemon, repo):
    """As GitLab does."""
    headers = {"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": WEBHOOK_SECRET}
    push = {"ref": "refs/heads/main", "project": {"git_http_url": repo.url}}
    assert httpx.post(f"{daemon.url}/webhook", json=push, headers=headers, timeout=60).status_code == 202


def status_when(project, app=APP, saying="", timeout=60, **fields):
    """Waits until the app's own record has these values, and its message says that."""
    seen = []

    def matches():
        if record := project.record(app):
            seen[:] = [status := record.status]
            return saying in status.message and all(getattr(status, k) == v for k, v in fields.items())
        return False

    try:
        eventually(matches, timeout)
    except AssertionError:
        raise AssertionError(f"{app} never had {fields} {saying!r}: {seen}") from None
    return seen[0]


def healthy_at(project, revision, app=APP):
    return status_when(project, app, healthy_revision=revision, sync="Synced", health="Healthy")


def waiting_changes(project, app=APP):
    """The names of the objects that a held-back commit would change. A slow render tells them late."""
    return [each.object.name for each in eventually(lambda: project.record(app).status.waiting).changes]


def tip_reaches(project, revision):
    def tips():
        bodies = project.cluster.list("ConfigMap", project.namespace)
        return [decode_tip(body) for body in bodies if body["metadata"]["name"].startswith("gitsync-repo-")]

    eventually(lambda: any(tip.commit.revision == revision for tip in tips()))


def value(project, name="settings"):
    """Of a ConfigMap made by `settings`; None while it is missing."""
    return (project.get("ConfigMap", name) or {}).get("data", {}).get("key")


def settings(text, name="settings"):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": text}}


def edit(project, text, name="settings", manager="kubectl-edit"):
    project.cluster.patch("ConfigMap", name, project.namespace, {"data": {"key": text}}, manager)


def all_writes(project, mark):
    """The names of all that gitsync wrote, its state and dry runs included, but for Leases and Events."""
    return [
        each.name
        for each in project.cluster.requests_since(mark)
        if each.verb in WRITE_VERBS
        and each.user_agent.startswith("gitsync/")
        and each.resource not in ("leases", "events")
    ]


def record_writes(project, mark):
    return [name for name in all_writes(project, mark) if name.startswith("gitsync-app-")]
