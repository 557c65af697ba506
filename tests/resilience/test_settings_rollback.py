"""A change to the configuration is a revision like any other: it is in the history, and can be undone."""

import base64
import json
import zlib
from contextlib import ExitStack, suppress

import pytest

from tests.daemon.helpers import WITH_SLACK
from tests.render.helpers import FileServer, encoded, run
from tests.resilience.helpers import QUICK, green_at, output, shows, soon, tag
from tests.support.manifests import deployment, secret

AUTHOR = "Unrelated Author"
CANARY = "canary-8f3a61c2"
GOOD = {"chart": "web", "version": "1.0.0", "values": {"password": f"{CANARY}-old"}}
BAD = {
    "helm.version": GOOD | {"version": "1.1.0"},
    "helm.values": GOOD | {"values": {"password": f"{CANARY}-new", "tag": "crash"}},
}


@pytest.fixture(scope="module")
def charts(tmp_path_factory):
    """A chart repository in which `web` works at 1.0.0 and crashes at 1.1.0."""
    source, published = tmp_path_factory.mktemp("chart"), tmp_path_factory.mktemp("published")
    objects = [
        deployment("web", "{{ .Values.tag | default .Chart.AppVersion }}"),
        secret("login", {"password": "{{ .Values.password }}"}),
    ]
    (source / "templates").mkdir()
    (source / "templates/objects.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    (source / "Chart.yaml").write_bytes(encoded({"apiVersion": "v2", "name": "web", "version": "1.0.0"}))
    for version, image in (("1.0.0", "1"), ("1.1.0", "crash")):
        run("helm", "package", source, f"--version={version}", f"--app-version={image}", cwd=published)
    run("helm", "repo", "index", published)
    with FileServer(published) as server:
        yield server


def configure(project, charts, helm, **defaults):
    app = {"name": "app", "path": ".", "helm": helm | {"repo": charts.url}}
    # Only what is meant to fail gets a timeout that a stall could use up.
    timeout = "4s" if helm in BAD.values() else "30s"
    project.configure(app, **QUICK, timeout=timeout, settings=WITH_SLACK, **defaults)


def become_healthy_at_an_unrelated_commit(project):
    green_at(project, project.repo.git("rev-parse", "HEAD"))
    project.repo.git("commit", "--allow-empty", "-m", "Fix a typo", f"--author={AUTHOR} <a@example.com>")
    green_at(project, project.repo.git("rev-parse", "HEAD"))


def old_chart_is_back(project):
    soon(lambda: tag(project) == "1")
    shows(project, health="Healthy")
    assert base64.b64decode(project.get("Secret", "login")["data"]["password"]).decode() == f"{CANARY}-old"


def readable_state(project):
    """ConfigMaps and Events, with what is packed in them."""
    for body in project.cluster.list("ConfigMap", project.namespace):
        yield json.dumps(body)
        for text in body.get("binaryData", {}).values():
            content = base64.b64decode(text)
            with suppress(zlib.error):
                content = zlib.decompress(content)
            yield content.decode(errors="replace")
    yield json.dumps(project.cluster.list("Event", project.namespace))


def assert_rightly_told(project, slack, setting, outputs):
    history = output(project, "history", "app").out
    assert setting in history
    assert AUTHOR not in history
    assert not [text for text in slack.texts if AUTHOR in text]
    for arguments in (["history", "app", "-o", "json"], ["status", "app"], ["status", "-o", "json"]):
        outputs.append(project.command(*arguments))
    texts = [history, *slack.texts, *readable_state(project), *(each.out + each.err for each in outputs)]
    assert not [text for text in texts if CANARY in text]


@pytest.mark.parametrize(
    ("setting", "restart"), [("helm.version", False), ("helm.version", True), ("helm.values", True)]
)
def test_a_rollback_brings_the_old_settings_back(project, shared_slack, charts, setting, restart):
    project.repo.commit({"README.md": "Hello"})
    configure(project, charts, GOOD)
    with ExitStack() as stack:
        daemon = stack.enter_context(project.daemon())
        become_healthy_at_an_unrelated_commit(project)
        configure(project, charts, BAD[setting])
        soon(lambda: tag(project) == "crash" and shared_slack.texts)
        outputs = [daemon]
        if restart:
            daemon.process.terminate()
            daemon.finish()
            outputs.append(stack.enter_context(project.daemon()))

        outputs.append(output(project, "rollback", "app"))
        old_chart_is_back(project)
        project.cluster.delete("Deployment", "web", project.namespace)
        assert soon(lambda: tag(project)) == "1"
        assert_rightly_told(project, shared_slack, setting, outputs)
        output(project, "resume", "app")
        soon(lambda: tag(project) == "crash")


@pytest.mark.parametrize("setting", BAD)
def test_settings_that_fail_are_rolled_back_until_they_change_again(project, slack, charts, setting):
    project.repo.commit({"README.md": "Hello"})
    configure(project, charts, GOOD, rollbackOnFailure=True)
    with project.daemon() as daemon:
        become_healthy_at_an_unrelated_commit(project)
        configure(project, charts, BAD[setting], rollbackOnFailure=True)
        # The Deployment has this image only until the rollback, but its ReplicaSet stays.
        soon(lambda: "app:crash" in json.dumps(project.cluster.list("ReplicaSet", project.namespace)))
        old_chart_is_back(project)
        soon(lambda: slack.texts)
        assert_rightly_told(project, slack, setting, [daemon])

        fixed = BAD[setting] | {"values": GOOD["values"] | {"tag": "2"}}
        configure(project, charts, fixed, rollbackOnFailure=True)
        soon(lambda: tag(project) == "2")
        shows(project, health="Healthy", pinnedRevision=None)
