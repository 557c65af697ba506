"""Errors that say nothing about a commit are shown for what they are, and are not remembered."""

import threading

from tests.daemon.helpers import settings, value
from tests.resilience.helpers import (
    PATIENCE,
    QUICK,
    green_at,
    output,
    shows,
    soon,
    with_startup_code,
    written,
)
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import deployment, widget, widget_definition
from tests.support.waiting import eventually

TRIES_OF_A_REQUEST = 9
BREAK_RENDERS = """
import os
from gitsync.render.pipeline import Pipeline

run = Pipeline.run

async def run_unless_broken(*args, **options):
    if os.path.exists(os.environ["BROKEN_WHILE"]):
        raise RuntimeError("nobody foresaw this")
    return await run(*args, **options)

Pipeline.run = run_unless_broken
"""


def test_a_list_that_keeps_failing_makes_the_app_unknown_and_rolls_nothing_back(project):
    """The commit brings the kind, so its list can only fail after something was written."""
    group, refused, mended = f"{project.namespace}.example.com", [], threading.Event()

    def network(request):
        is_list = request.method == "GET" and group in request.path and request.path.endswith("/widgets")
        if is_list and not mended.is_set():
            refused.append(request)
            return 500
        return None

    project.configure(**QUICK, rollbackOnFailure=True, timeout="10m")
    revision = project.commit(settings("1"))
    with (
        FaultyProxy(project.cluster.sandbox, before=network) as proxy,
        project.daemon({"KUBECONFIG": proxy.kubeconfig}),
    ):
        green_at(project, revision)
        mark = project.cluster.mark()
        revision = project.commit(settings("2"), widget_definition(group), widget(group, "thing"))
        eventually(lambda: len(refused) > TRIES_OF_A_REQUEST, 2 * PATIENCE)
        shows(project, health="Unknown", revision=revision, pinnedRevision=None)
        mended.set()
        green_at(project, revision)
    assert sorted(written(project, mark)) == ["settings", "thing", f"widgets.{group}"]
    assert not any(each["rollback"] for each in output(project, "history", "app", "-o", "json").json)


def test_a_render_that_raises_something_unexpected_fails_the_app(project, tmp_path):
    broken = tmp_path / "broken"
    project.configure(**QUICK)
    revision = project.commit(settings("1"))
    with project.daemon(with_startup_code(tmp_path, BREAK_RENDERS) | {"BROKEN_WHILE": broken}):
        green_at(project, revision)
        broken.touch()
        project.commit(settings("2"))
        shows(project, sync="Failed")
        assert (project.command("status").code, value(project)) == (1, "1")
        broken.unlink()
        green_at(project, project.commit(settings("3")))


def test_a_key_that_was_refused_once_is_asked_for_again(project):
    refused = []

    def network(request):
        if request.path.endswith("/secrets/gitsync-key") and not refused:
            refused.append(request)
            return 403
        return None

    def commit(text, other):
        web = deployment("web", container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
        return project.commit(web, settings(text), settings(other, "other"))

    project.configure(**QUICK, reload=True)
    revision = commit("1", other="1")
    with (
        FaultyProxy(project.cluster.sandbox, before=network) as proxy,
        project.daemon({"KUBECONFIG": proxy.kubeconfig}),
    ):
        green_at(project, revision)
        assert refused
        green_at(project, commit("1", other="2"))
        soon(lambda: project.get("Secret", "gitsync-key"))
        green_at(project, commit("1", other="3"))
        before = project.get("Deployment", "web")["spec"]["template"]
        green_at(project, commit("2", other="3"))
        assert project.get("Deployment", "web")["spec"]["template"] != before, "reloading needs the key"
