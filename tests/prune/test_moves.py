"""Objects that pass from one app to another."""

import asyncio

import pytest

from gitsync.config.app import App
from gitsync.config.settings import Settings
from gitsync.controller.commands import select_apps, sync_apps
from gitsync.engine.runtime import open_runtime
from gitsync.engine.setup import Setup, SyncOptions
from tests.prune.helpers import config_maps, deleted, held, inventory, names, pushed
from tests.support.cli import gitsync
from tests.support.waiting import eventually


def place(project, **contents):
    """One commit. Each keyword is an app, and each letter of its value a ConfigMap."""
    return project.repo.commit({f"{app}/objects.yaml": config_maps(*each) for app, each in contents.items()})


def sync_from(project, name, **source):
    """As `sync --from` does, with no configuration."""

    async def run():
        settings = Settings(apps=[App(name=name, namespace=project.namespace, **source)])
        setup = Setup(settings, None, str(project.kubeconfig), None, project.namespace)
        async with open_runtime(setup, lambda _: None) as runtime:
            return await sync_apps(runtime, await select_apps(runtime, []), SyncOptions())

    return asyncio.run(run())[0]


WAYS = {
    "configuration": lambda project, app: project.sync(app),
    "url": lambda project, app: sync_from(project, app, repo=project.repo.url, path=app),
    "url and commit": lambda project, app: sync_from(
        project, app, repo=project.repo.url, path=app, ref=project.repo.git("rev-parse", "HEAD")
    ),
    "directories": lambda project, app: sync_from(project, app, repo=str(project.repo.path / app)),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_object_moves_whichever_app_runs_first(project, way):
    def sync_both():
        for app in ("one", "two"):
            result = WAYS[way](project, app)
            assert result.outcome == "healthy", result.message

    # Both follow main, in different words.
    project.configure("one", {"name": "two", "ref": "main"})
    place(project, one="ax", two="b")
    sync_both()
    uid, mark = project.uid("ConfigMap", "x"), project.cluster.mark()
    for contents, owner in (({"one": "a", "two": "bx"}, "two"), ({"one": "ax", "two": "b"}, "one")):
        place(project, **contents)
        sync_both()
        assert project.get("ConfigMap", "x")["metadata"]["labels"]["gitsync.dev/app"] == owner

    assert (project.uid("ConfigMap", "x"), deleted(project, mark)) == (uid, [])
    assert (inventory(project, "one"), inventory(project, "two")) == ({"a", "x"}, {"b"})


def test_the_command_moves_an_object_with_no_configuration(project):
    def sync(app):
        target = ("--from", project.repo.url, "--path", app, "-n", project.namespace)
        return gitsync("sync", *target, "--state-namespace", project.namespace, cluster=project.cluster).code

    place(project, one="ax", two="b")
    for app in ("one", "two"):
        WAYS["url"](project, app)
    uid = project.uid("ConfigMap", "x")
    place(project, one="a", two="bx")
    assert (sync("one"), sync("two"), project.uid("ConfigMap", "x")) == (0, 0, uid)


def test_a_prune_waits_for_an_app_that_the_commit_broke_but_not_for_one_broken_before(project):
    project.configure("one", "two")
    place(project, one="axyz", two="b")
    asyncio.run(project.sync_all())
    project.repo.commit({"one/objects.yaml": config_maps(*"ayz"), "two/x.yaml": "kind: ["})
    result = project.sync("one")
    assert (result.outcome, held(project, "one")) == ("held", {"x"})
    assert "app two does not render" in result.message
    assert project.sync("one").outcome == "held"

    assert project.sync("one", approve_prune=True).outcome == "healthy"
    project.synced(*config_maps(*"ay"), app="one")
    assert names(project) == set("aby")


def test_two_apps_that_declare_one_object_do_not_fight(project):
    project.configure("one", "two")
    project.synced(*config_maps(*"ax"), app="one")
    uid, mark = project.uid("ConfigMap", "x"), project.cluster.mark()
    result = pushed(project, *config_maps(*"bx"), app="two")
    assert "declared by both app two and app one" in result.message
    assert [each.outcome for each in asyncio.run(project.sync_all())] == ["healthy", "failed"]
    assert project.cluster.writes_since(mark) == []

    project.synced(*config_maps("a"), app="one")
    assert (project.sync("two").outcome, project.uid("ConfigMap", "x")) == ("healthy", uid)


def test_a_sync_of_an_older_commit_does_not_take_an_object_back(project):
    older = place(project, one="ax", two="b")
    WAYS["url and commit"](project, "one")
    place(project, one="a", two="bx")
    WAYS["url and commit"](project, "two")
    mark = project.cluster.mark()
    result = sync_from(project, "one", repo=project.repo.url, path="one", ref=older)
    assert (result.outcome, project.cluster.writes_since(mark)) == ("failed", [])


def test_an_app_whose_settings_are_unknown_is_not_robbed(project):
    rename = '[{"op": "replace", "path": "/metadata/name", "value": "x"}]'
    project.repo.commit({"one/objects.yaml": config_maps("a"), "two/objects.yaml": config_maps("x")})
    project.configure({"name": "one", "patches": [{"target": {"name": "a"}, "patch": rename}]})
    assert project.sync("one").outcome == "healthy"
    result = WAYS["url"](project, "two")
    assert (result.outcome, inventory(project, "one")) == ("failed", {"x"})


def test_a_renamed_app_takes_its_objects_over_and_a_removed_one_is_left_behind(project):
    project.configure("one", "two")
    place(project, one="ax", two="b")
    asyncio.run(project.sync_all())
    mark = project.cluster.mark()
    project.configure({"name": "new", "path": "one"})
    place(project, one="a")
    assert project.sync("new").outcome == "healthy"

    shown = {
        each["name"]: each["leftBehind"] for each in project.command("status", "-o", "json").json["apps"]
    }
    assert shown == {"new": False, "one": True, "two": True}
    assert (deleted(project, mark), inventory(project, "new")) == ([], {"a"})
    assert project.command("uninstall", "one", "--yes").code == 0
    assert deleted(project, mark) == ["configmaps/x"]


def test_the_daemon_moves_objects_and_follows_renames(project):
    def owners():
        found = project.cluster.list("ConfigMap", project.namespace, "gitsync.dev/state-namespace")
        return {each["metadata"]["name"]: each["metadata"]["labels"]["gitsync.dev/app"] for each in found}

    def settles(**contents):
        wanted = {name: app for app, each in contents.items() for name in each}
        eventually(lambda: owners() == wanted)
        for app, each in contents.items():
            eventually(lambda app=app, each=each: inventory(project, app) == set(each))
            eventually(lambda app=app: project.record(app).status.sync == "Synced")

    project.configure("one", "two", interval="1s")
    place(project, one="ax", two="by")
    mark = project.cluster.mark()
    with project.daemon():
        settles(one="ax", two="by")
        place(project, one="ay", two="bx")
        settles(one="ay", two="bx")

        project.repo.commit({"one/objects.yaml": config_maps("a"), "two/objects.yaml": "kind: ["})
        eventually(lambda: held(project, "one") == {"y"})
        place(project, two="bxy")
        settles(one="a", two="bxy")

        refused = project.command("uninstall", "two", "--yes")
        assert (refused.code, "a daemon still has two" in refused.err) == (1, True)
        project.configure({"name": "new", "path": "one"}, interval="1s")
        eventually(lambda: owners()["a"] == "new" and project.record("two").status.left_behind)
        assert deleted(project, mark) == []
        assert project.command("uninstall", "two", "--yes").code == 0
        assert names(project) == {"a"}
