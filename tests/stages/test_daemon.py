import json

from tests.daemon.conftest import slack  # noqa: F401
from tests.daemon.helpers import (
    WITH_SLACK,
    complaints,
    healthy_at,
    let_it_poll,
    metric,
    record_writes,
    settings,
)
from tests.stages.helpers import Places, arrives, release, stage_when, succeeds
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import config_map, deployment, job
from tests.support.project import APP
from tests.support.waiting import eventually


def two_stages(project, staging=None, prod=None, places=None, settings=None, **app):
    places = places or Places(project, "staging", "prod")
    stages = [places.stage("staging", **staging or {}), places.stage("prod", **prod or {})]
    project.configure({"name": APP, "stages": stages} | app, interval="0.2s", settings=settings)
    return places


def test_an_approval_names_one_revision_and_a_waiting_stage_repairs_towards_its_own(project, slack):  # noqa: F811
    places = two_stages(project, prod={"approval": "manual"}, settings=WITH_SLACK)
    first = release(project, "1")
    with project.daemon() as daemon:
        stage_when(project, "prod", f"approval of {first[:7]}", revision=None, nextRevision=first)
        assert places.get("prod") is None
        succeeds(project, "promote", APP, "--stage", "prod")
        arrives(project, first)

        second = release(project, "2")
        stage_when(project, "prod", f"approval of {second[:7]}")
        eventually(lambda: f"--stage prod --revision {second[:7]}" in json.dumps(slack.texts))
        status = project.command("status")
        assert status.code == 1
        assert f"`gitsync promote app --stage prod --revision {second[:7]}`" in status.out
        diff = project.command("diff", APP, "--stage", "prod")
        assert (diff.code, "app:2" in diff.out) == (1, True), diff.err
        assert (
            "healthy in staging"
            in succeeds(project, "wait", APP, "--revision", second, "--stage", "staging").out
        )
        late = project.command("wait", APP, "--revision", second, "--timeout", "0.1s")
        assert (late.code, "stage prod waits for approval" in late.err) == (1, True)

        project.cluster.delete("Deployment", "web", places.namespaces["prod"])
        places.reaches("prod", "1")

        third = release(project, "3")
        stage_when(project, "prod", f"approval of {third[:7]}")
        succeeds(project, "promote", APP, "--stage", "prod", "--revision", second[:7])
        stage_when(project, "prod", f"approval of {third[:7]}", healthyRevision=second)
        assert (places.tag("staging"), places.tag("prod")) == ("3", "2")
        steps = succeeds(project, "history", APP, "--stage", "prod", "-o", "json").json
        assert [(each["revision"], each["how"], bool(each["by"])) for each in steps] == [
            (second, "approved", True),
            (first, "approved", True),
        ]
        assert complaints(daemon) == []


def test_only_what_a_commit_changes_needs_a_soak_or_an_approval(project):
    def configure(soak):
        staging, prod = {"path": "staging"} | soak, {"path": "prod", "approval": "manual"}
        return two_stages(project, staging, prod, places)

    places = Places(project, "staging", "prod")
    configure({"soak": "1s"})
    release(project, "1", "staging")
    first = release(project, "1", "prod")
    with project.daemon():
        stage_when(project, "prod", "approval")
        succeeds(project, "promote", APP, "--stage", "prod")
        arrives(project, first)

        mark, unrelated = project.cluster.mark(), project.repo.commit({"README": "read me"})
        arrives(project, unrelated)
        assert record_writes(project, mark) == []
        succeeds(project, "wait", APP, "--revision", first)

        arrives(project, project.repo.commit({"prod/notes.md": "The same objects."}))
        arrives(project, release(project, "2", "staging"))

        broken = release(project, "crash", "staging")
        stage_when(project, "staging", f"{broken[:7]} has failed")
        for_prod = release(project, "2", "prod")
        stage_when(project, "staging", "has failed", revision=for_prod)
        refused = project.command("promote", APP, "--stage", "prod", "--revision", for_prod)
        assert (refused.code, "has not passed stage staging" in refused.err) == (1, True)

        succeeds(project, "promote", APP, "--stage", "prod", "--revision", for_prod, "--hotfix")
        places.reaches("prod", "2")
        assert "hotfix" in succeeds(project, "history", APP).out


def test_a_rollback_runs_no_hook_and_holds_until_a_revision_differs(project):
    def with_hook(tag):
        hook = job("migrate", tag, annotations={"argocd.argoproj.io/hook": "PreSync"})
        return project.commit(deployment("web", tag), hook)

    places, first = two_stages(project), with_hook("1")
    with project.daemon() as daemon:
        arrives(project, first)
        arrives(project, with_hook("2"))
        hook = places.get("prod", "Job", "migrate")["metadata"]["uid"]
        assert "--stage" in project.command("rollback", APP).err
        succeeds(project, "rollback", APP, "--stage", "prod")
        stage_when(project, "prod", "rolled back", revision=first)
        places.reaches("prod", "1")

        same = project.repo.commit({"app/README.md": "No fix."})
        stage_when(project, "prod", "the same here", nextRevision=same)
        assert (places.tag("prod"), places.get("prod", "Job", "migrate")["metadata"]["uid"]) == ("1", hook)
        arrives(project, with_hook("3"))

        succeeds(project, "suspend", APP, "--stage", "prod", "--reason", "sale")
        fourth = with_hook("4")
        stage_when(project, "prod", "suspension", nextRevision=fourth)
        project.cluster.delete("Deployment", "web", places.namespaces["prod"])
        let_it_poll(daemon, 6)
        assert places.get("prod") is None
        succeeds(project, "resume", APP, "--stage", "prod")
        arrives(project, fourth)


def test_while_progress_cannot_be_written_nothing_moves_and_drift_is_still_repaired(project):
    def refuse_progress(request):
        return 403 if request.is_write and "gitsync-stages-" in request.path else None

    places, first = two_stages(project), release(project, "1")
    with project.daemon():
        arrives(project, first)
    second = release(project, "2")
    with (
        FaultyProxy(project.cluster.sandbox, before=refuse_progress) as proxy,
        project.daemon({"KUBECONFIG": proxy.kubeconfig}) as daemon,
    ):
        daemon.expect("not allowed to write")
        project.cluster.delete("Deployment", "web", places.namespaces["prod"])
        places.reaches("prod", "1")
        assert places.tag("staging") == "1"
        proxy.before = None
        arrives(project, second)


def test_settings_walk_the_stages_too_and_lost_progress_moves_nothing(project):
    def configure(text):
        two_stages(project, prod={"approval": "manual"}, places=places, substitute={"TEXT": text})

    def values():
        return [(places.get(each, "ConfigMap", "settings") or {}).get("data") for each in ("staging", "prod")]

    places = Places(project, "staging", "prod")
    configure("old")
    commit = project.commit(settings("${TEXT}"))
    with project.daemon():
        stage_when(project, "prod", "approval")
        succeeds(project, "promote", APP, "--stage", "prod")
        arrives(project, commit)
        configure("new")
        stage_when(project, "prod", f"approval of {commit[:7]}+")
        assert values() == [{"key": "new"}, {"key": "old"}]
    assert "new" not in project.get("ConfigMap", "gitsync-stages-app")["data"]["stages"].split('"')

    project.cluster.delete("ConfigMap", "gitsync-stages-app", project.namespace)
    project.cluster.delete("ConfigMap", "settings", places.namespaces["prod"])
    with project.daemon():
        stage_when(project, "prod", "approval")
        eventually(lambda: values() == [{"key": "new"}, {"key": "old"}])


def test_settings_that_come_after_a_review_do_not_ride_along(project):
    def configure(text):
        two_stages(project, prod={"approval": "manual"}, places=places, substitute={"TEXT": text})

    places = Places(project, "staging", "prod")
    configure("reviewed")
    commit = project.commit(settings("${TEXT}"))
    with project.daemon():
        stage_when(project, "prod", "approval")
        configure("later")
        name = stage_when(project, "prod", f"approval of {commit[:7]}+")["waitingFor"].split()[-1]
        succeeds(project, "promote", APP, "--stage", "prod", "--revision", commit)
        stage_when(project, "prod", name, healthyRevision=commit)
        assert places.get("prod", "ConfigMap", "settings")["data"] == {"key": "reviewed"}
        succeeds(project, "promote", APP, "--stage", "prod", "--revision", name)
        eventually(lambda: places.get("prod", "ConfigMap", "settings")["data"] == {"key": "later"})


def test_labels_walk_the_stages_and_each_overlay_shows_what_waits(project):
    def configure(key, **labels):
        stages = [{"name": "prod", "clusters": {}, "approval": "manual", "path": f"{{label.{key}}}"}]
        clusters = [places.cluster(name, **{key: value}) for name, value in labels.items()]
        project.configure(
            {"name": APP, "stages": stages}, namespace=None, interval="0.2s", settings={"clusters": clusters}
        )

    places = Places(project, "a", "b")
    configure("region", a="eu", b="us")
    release(project, "1", "eu")
    first = release(project, "2", "us")
    with project.daemon():
        stage_when(project, "prod", "approval")
        succeeds(project, "promote", APP, "--stage", "prod")
        arrives(project, first)

        configure("zone", a="eu", b="eu")
        stage_when(project, "prod", f"approval of {first[:7]}+")
        project.cluster.delete("Deployment", "web", places.namespaces["b"])
        places.reaches("b", "2")

        configure("zone", a="eu", b="us")
        broken = project.repo.commit({"us/broken.yaml": "a: ["})
        eventually(lambda: f"{broken[:7]} would fail in stage prod" in project.command("status").out)


def test_a_revision_that_fails_in_staging_does_not_enter_when_a_target_is_let_go(project):
    places = two_stages(project)
    first = release(project, "1")
    with project.daemon() as daemon:
        arrives(project, first)
        succeeds(project, "suspend", "app.prod")
        second = release(project, "2")
        stage_when(project, "prod", "it is suspended", revision=second)
        succeeds(project, "rollback", APP, "--stage", "staging")
        stage_when(project, "prod", "has since failed in stage staging")
        succeeds(project, "resume", "app.prod")
        project.cluster.delete("Deployment", "web", places.namespaces["prod"])
        places.reaches("prod", "1")
        let_it_poll(daemon, 3)
        assert places.tag("prod") == "1"
        arrives(project, release(project, "3"))


def test_a_soak_starts_only_once_a_held_prune_is_done(project):
    two_stages(project)
    with project.daemon():
        arrives(project, project.commit(*(config_map(f"map-{n}") for n in range(30))))
        project.commit(config_map("map-0"))
        eventually(lambda: project.record("app.staging").status.sync == "Held")
        assert project.record("app.staging").status.member.healthy_since is None


def test_an_app_that_gains_stages_keeps_its_objects_and_its_revision(project):
    places = Places(project, "staging", "prod")
    project.configure(namespace=places.namespaces["prod"], interval="0.2s")
    hook = job("migrate", annotations={"argocd.argoproj.io/hook": "PreSync"})
    first = project.commit(deployment("web", "1"), hook)
    with project.daemon() as daemon:
        healthy_at(project, first)
        uid = places.get("prod")["metadata"]["uid"]
        run = places.get("prod", "Job", "migrate")["metadata"]["uid"]
        two_stages(project, {"soak": "1h"}, places=places)
        stage_when(project, "staging", "the soak")
        release(project, "2")
        healthy_at(project, first, "app.prod")
        eventually(lambda: project.record(APP) is None)
        assert (places.get("prod")["metadata"]["uid"], places.tag("prod")) == (uid, "1")
        assert places.get("prod", "Job", "migrate")["metadata"]["uid"] == run
        assert complaints(daemon) == []


def test_max_parallel_bounds_a_stage_and_a_failure_stops_the_rest(project):
    def configure(*names):
        clusters = [places.cluster(name, env="prod") for name in names]
        stages = [{"name": "prod", "clusters": {"env": "prod"}, "maxParallel": 1}]
        project.configure(
            {"name": APP, "stages": stages}, namespace=None, interval="0.2s", settings={"clusters": clusters}
        )

    places = Places(project, "a", "b", "c")
    configure("a", "b")
    first = release(project, "1")
    with project.daemon() as daemon:
        arrives(project, first)
        assert metric(daemon, "render_duration_seconds_count") == 1
        release(project, "crash")
        stage_when(project, "prod", "has failed on app.a", healthyRevision=first)
        configure("a", "b", "c")
        healthy_at(project, first, "app.c")
        assert [places.tag(each) for each in "abc"] == ["crash", "1", "1"]
        fix = release(project, "2")
        arrives(project, fix)

        configure("a", "c")
        eventually(lambda: project.record("app.b").status.left_behind)
        arrives(project, release(project, "3"))
        assert [places.tag(each) for each in "abc"] == ["3", "2", "3"]
        assert "Left behind, with their objects: app.b" in succeeds(project, "status").out
        succeeds(project, "uninstall", "app.b", "--yes")
        assert (places.get("b"), complaints(daemon)) == (None, [])


def test_a_declared_app_has_stages_and_is_held_when_it_leaves_git(project):
    places = Places(project, "staging", "prod")
    stages = [places.stage("staging"), places.stage("prod", approval="manual")]
    shop = {"apiVersion": "gitsync.dev/v1", "kind": "App", "metadata": {"name": "shop"}}
    project.configure(children=True, interval="0.2s")
    project.commit(config_map("root"), shop | {"spec": {"path": "shop", "stages": stages}})
    first = release(project, "1", "shop")
    with project.daemon() as daemon:
        stage_when(project, "prod", "approval", "shop")
        succeeds(project, "promote", "shop", "--stage", "prod")
        succeeds(project, "wait", APP, "--revision", first)
        listed = succeeds(project, "status", "-o", "json").json["apps"]
        assert [(each["name"], each["parent"]) for each in listed] == [(APP, None), ("shop", APP)]

        project.commit(config_map("root"))
        eventually(lambda: [each.status.sync for each in project.view("shop").targets] == ["Held", "Held"])
        assert places.tag("prod") == "1"
        succeeds(project, "approve", "shop")
        eventually(lambda: project.view("shop") is None)
        assert (places.get("prod"), complaints(daemon)) == (None, [])
