"""Public charts go through the same history under `helm upgrade --install` and under gitsync."""

import json
import re
import subprocess

import pytest

from gitsync.model import marks
from gitsync.tools.install import ensure_program
from tests.daemon.helpers import healthy_at, let_it_poll
from tests.support.public_charts import PLACES, VALUES, copy_chart

KINDS = "deploy,sts,svc,cm,secret,sa,role,rolebinding,pdb,netpol"
CHANGES = {
    "postgresql": {"primary": {"extraEnvVars": [{"name": "CHANGED", "value": "yes"}]}},
    "redis": {"replica": {"extraEnvVars": [{"name": "CHANGED", "value": "yes"}]}},
    "grafana": {"env": {"CHANGED": "yes"}},
    "podinfo": {"ui": {"message": "changed"}},
}
ROTATIONS = {
    "postgresql": {"auth": {"postgresPassword": "rotated-secret"}},
    "redis": {"auth": {"password": "rotated-secret"}},
    "grafana": {"adminPassword": "rotated-secret"},
    "podinfo": {},
}


def helm(project, namespace, *arguments):
    command = [ensure_program("helm"), f"--kubeconfig={project.kubeconfig}", "-n", namespace, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def upgrade(project, namespace):
    folder = project.repo.path / "app"
    helm(project, namespace, "upgrade", "--install", "app", folder, "-f", folder / "ours.yaml")


def objects(project, namespace):
    listed = json.loads(project.cluster.kubectl("get", KINDS, "-n", namespace, "-o", "json"))["items"]
    others = ("gitsync-", "sh.helm.", "kube-", "default")
    return {
        (each["kind"], name): each
        for each in listed
        if not (name := each["metadata"]["name"]).startswith(others)
    }


def essence(body):
    """Without each tool's marks, what the server assigns, and what is made from a drawn password."""
    metadata = body["metadata"]
    notes = {**metadata.get("annotations", {}), **metadata.get("labels", {})}
    marked = (marks.PREFIX, "meta.helm.sh/", "deployment.kubernetes.io/", "app.kubernetes.io/managed-by")
    body = body | {
        "metadata": {key: each for key, each in notes.items() if not key.startswith(marked)},
        "status": None,
    }
    text = json.dumps(body, sort_keys=True).replace(metadata["namespace"], "NAMESPACE")
    text = re.sub(r'"127\.96[.\d]+"', '"IP"', text)
    if body["kind"] == "Secret":
        text = re.sub(r'(password": ")[^"]+', r"\1", text)
    return json.loads(re.sub(r'("checksum/[\w-]+": ")\w+', r"\1", text))


def templates(found):
    return {
        key: each["spec"]["template"] for key, each in found.items() if "template" in each.get("spec", ())
    }


def passwords(found):
    return {key: each["data"] for key, each in found.items() if key[0] == "Secret"}


@pytest.fixture(params=PLACES)
def chart(request, project, corpus):
    copy_chart(corpus, request.param, project.repo.path / "app")
    project.configure(helm={"valuesFiles": ["ours.yaml"]}, interval="1s", timeout="90s")
    return request.param


def test_both_end_each_step_with_the_same_objects(project, chart):
    theirs, values = project.cluster.new_namespace(), VALUES.get(chart, {})
    before, restarts_in_hand = {theirs: {}, project.namespace: {}}, set()

    def compare(step):
        found = {namespace: objects(project, namespace) for namespace in before}
        helms, ours = ({key: essence(each) for key, each in side.items()} for side in found.values())
        assert ours == helms, step
        by_helm, by_us = (
            {key for key, each in templates(found[side]).items() if each != templates(before[side]).get(key)}
            for side in before
        )
        # A checksum of a drawn password settles at Helm's first upgrade, and so at gitsync's first change.
        assert by_us <= by_helm | restarts_in_hand, step
        if step in ("values", "version"):
            assert passwords(found[project.namespace]) == passwords(before[project.namespace]), step
        restarts_in_hand.clear()
        restarts_in_hand.update(by_helm if step == "nothing" else ())
        before.update(found)
        return by_us

    def both(step, files):
        revision = project.repo.commit(files)
        upgrade(project, theirs)
        healthy_at(project, revision)
        return compare(step)

    metadata = (project.repo.path / "app/Chart.yaml").read_text()
    project.repo.commit({"app/ours.yaml": values})
    upgrade(project, theirs)
    assert project.sync().outcome == "healthy"
    compare("install")
    mark = project.cluster.mark()
    with project.daemon() as daemon:
        let_it_poll(daemon)
        assert project.cluster.writes_since(mark) == []
        upgrade(project, theirs)
        compare("nothing")
        values = values | CHANGES[chart]
        assert both("values", {"app/ours.yaml": values})
        both("version", {"app/Chart.yaml": re.sub(r"(?m)^version: .*", "version: 99.0.0", metadata)})
        bumped = project.record().status.healthy_revision
        if ROTATIONS[chart]:
            both("rotation", {"app/ours.yaml": values | ROTATIONS[chart]})
            assert all("cm90YXRlZC1zZWNyZXQ=" in str(passwords(side)) for side in before.values())
        helm(project, theirs, "rollback", "app")
        assert project.command("rollback", "app").code == 0
        healthy_at(project, bumped if ROTATIONS[chart] else project.repo.git("rev-parse", "HEAD~").strip())
        compare("rollback")


def test_a_release_that_helm_installed_is_taken_over_with_its_passwords(project, chart):
    project.repo.commit({"app/ours.yaml": VALUES.get(chart, {})})
    for _ in range(2):
        upgrade(project, project.namespace)
    before = objects(project, project.namespace)
    assert project.sync(adopt=True).outcome == "healthy"
    after = objects(project, project.namespace)
    assert (passwords(after), templates(after)) == (passwords(before), templates(before))
    assert project.record().status.releases[0].number == 3
    project.assert_settled()
