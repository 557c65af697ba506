"""`gitsync uninstall`, through the real command."""

import asyncio
import os
import pty
import subprocess

from gitsync.controller.uninstall import plan_removal, uninstall
from gitsync.engine.runtime import open_runtime
from tests.prune.helpers import (
    FINALIZER,
    config_maps,
    deleted,
    group_of,
    names,
    notices,
    set_metadata,
    with_metadata,
)
from tests.support.cli import COMMAND
from tests.support.manifests import config_map, deployment, namespace_object, widget, widget_definition

GUARDED = {"argocd.argoproj.io/sync-options": "Delete=false"}


def answered(project, answer):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, answer)
        command = [*COMMAND, "uninstall", "app", "-c", project.config, "--kubeconfig", project.kubeconfig]
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_it_lists_asks_and_spares_what_is_guarded(project):
    more = f"{project.namespace}-more"
    guarded = config_map("guarded", annotations=GUARDED, namespace=more)
    objects = [config_map("a"), deployment("web"), namespace_object(more), guarded]
    project.synced(*objects)
    mark = project.cluster.mark()

    unasked = project.command("uninstall", "app")
    assert (unasked.code, "add --yes" in unasked.err) == (1, True)
    assert (unasked.out.count("will delete"), unasked.out.count("will keep")) == (2, 2), unasked.out
    assert answered(project, b"\n").returncode == 1
    assert deleted(project, mark) == []

    assert "Uninstalled app: 2 deleted, 2 kept" in answered(project, b"y\n").stdout
    assert deleted(project, mark) == ["deployments/web", "configmaps/a"]
    assert project.record() is None


def test_keep_objects_only_forgets(project):
    project.synced(*config_maps("a", "b"))
    assert project.command("uninstall", "app", "--keep-objects", "--yes").code == 0
    assert (names(project), project.record()) == ({"a", "b"}, None)


def test_a_finalizer_keeps_the_operator_and_the_record_until_it_is_done(project):
    group = group_of(project)
    resource = with_metadata(widget(group, "w"), finalizers=[FINALIZER])
    objects = [widget_definition(group), deployment("operator"), resource, config_map("kept", None, GUARDED)]
    project.synced(*objects)
    stuck = project.command("uninstall", "app", "--yes", "--timeout", "1s")
    assert (stuck.code, FINALIZER in stuck.err) == (1, True), stuck.err
    assert names(project, "Deployment") == {"operator"}

    set_metadata(project, f"Widget.{group}", "w", "operator", finalizers=None)
    assert project.command("uninstall", "app", "--yes").code == 0
    assert project.cluster.get("CustomResourceDefinition", f"widgets.{group}") is None

    project.synced(objects[-1])
    assert "inventory was lost" not in notices(project)


def test_it_deletes_nothing_if_the_app_grew_while_the_question_was_open(project):
    async def run():
        async with open_runtime(project.setup(), lambda _: None) as runtime:
            removal = await plan_removal(runtime, "app", keep_objects=False)
            project.commit(*config_maps("a", "b"))
            await project.sync_all()
            return await uninstall(runtime, removal, timeout=30)

    project.synced(config_map("a"))
    assert [key.name for key in asyncio.run(run())] == ["b"]
    assert (names(project), project.record() is None) == ({"a", "b"}, False)
