import signal
import threading

import httpx
import pytest

from gitsync.model.yamltext import dump_yaml
from tests.order.helpers import argo_hook, becomes_healthy, helm_hook, status_of, syncing, written
from tests.prune.helpers import notices
from tests.render.helpers import FileServer, Project, run
from tests.support.cli import running
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import config_map, deployment, job
from tests.support.waiting import eventually


def account(name, annotations):
    return {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": name, "annotations": annotations},
    }


def settings(version):
    return config_map("settings", {"version": str(version)})


def release(project, name):
    project.cluster.patch("Job", name, project.namespace, {"spec": {"suspend": False}}, manager="queue")


def test_helm_hooks_run_by_weight_and_only_for_their_event(project):
    hooks = [
        job("a-second", annotations=helm_hook("pre-install", 10, "hook-succeeded")),
        job("z-first", annotations=helm_hook("pre-install", 2)),
        account("runner", helm_hook("pre-install", -5, "hook-succeeded")),
        config_map("upgrading", annotations=helm_hook("pre-upgrade")),
        config_map("after", annotations=helm_hook("post-install, post-upgrade")),
    ]
    mark = project.cluster.mark()
    project.synced(settings(1), *hooks)
    log = written(project, mark)
    assert log[:3] + log[5:] == ["runner", "z-first", "a-second", "settings", "after"]
    assert sorted(log[3:5]) == ["-a-second", "-runner"]
    project.assert_settled()

    mark = project.cluster.mark()
    project.synced(settings(2), *hooks)
    assert written(project, mark) == ["upgrading", "settings", "after"]


def test_no_hook_runs_for_a_drift_repair_or_a_rollback(project):
    hook = config_map("before", annotations=argo_hook("PreSync"))
    project.synced(settings(1), hook)
    project.cluster.delete("ConfigMap", "settings", project.namespace)
    mark = project.cluster.mark()

    assert project.sync().outcome == "healthy"
    project.synced(settings(0), hook, rollback=True)
    assert written(project, mark) == ["settings", "settings"]
    project.assert_settled()


def test_hooks_that_a_sync_does_not_run_are_never_applied(project):
    notes = [helm_hook(name) for name in ("pre-delete", "post-rollback", "crd-install", "pre-instal")]
    notes += [argo_hook("Skip"), argo_hook("PostDelete"), helm_hook("test")]
    mark = project.cluster.mark()
    project.synced(settings(1), *(job(f"hook-{index}", annotations=each) for index, each in enumerate(notes)))

    assert written(project, mark) == ["settings"]
    assert "hook-3 is skipped: a sync runs no pre-instal hook" in notices(project)
    assert notices(project).count("Did you mean") == 1
    assert "there is no hook pre-instal. Did you mean pre-install?" in notices(project)


@pytest.mark.parametrize(
    "mark", [argo_hook("Skip"), argo_hook("Pre-Sync"), helm_hook("pre-delete"), helm_hook("test")]
)
def test_an_object_that_becomes_a_skipped_hook_is_let_go_and_not_pruned(project, mark):
    others = [config_map(f"other-{index}") for index in range(5)]
    project.synced(config_map("web"), *others)
    uid = project.uid("ConfigMap", "web")
    project.synced(config_map("web", annotations=mark), *others)
    assert "/web is kept and no longer managed" in notices(project)
    project.synced(*others)
    assert project.uid("ConfigMap", "web") == uid
    project.assert_settled()


def test_neither_an_empty_sync_nor_the_default_account_makes_an_install_an_upgrade(project):
    project.synced({"apiVersion": "v1", "kind": "List", "items": []})
    eventually(lambda: project.get("ServiceAccount", "default"))
    mark = project.cluster.mark()
    hooks = (config_map(name, annotations=helm_hook(name)) for name in ("pre-install", "pre-upgrade"))
    project.synced(account("default", {"team": "shop"}), *hooks)
    assert written(project, mark) == ["pre-install", "default"]


def test_a_hook_may_have_no_weight_and_a_twin_that_is_never_applied(project):
    mark = project.cluster.mark()
    project.synced(
        settings(1),
        account("runner", helm_hook("pre-install", "")),
        account("runner", helm_hook("pre-delete")),
    )
    assert written(project, mark) == ["runner", "settings"]
    project.assert_settled()


def test_an_immutable_hook_is_made_anew_only_when_it_changes(project):
    def frozen(version):
        notes = helm_hook("pre-install,pre-upgrade")
        return config_map("frozen", {"version": version}, notes) | {"immutable": True}

    project.synced(settings(1), frozen("1"))
    mark = project.cluster.mark()
    project.synced(settings(2), frozen("1"))
    assert "-frozen" not in written(project, mark)
    project.synced(settings(2), frozen("2"))
    assert project.get("ConfigMap", "frozen")["data"] == {"version": "2"}


def test_a_rollback_names_the_hook_whose_settings_it_leaves(project):
    def app(version):
        hook = argo_hook("PreSync")
        return settings(version), config_map("early", {"v": version}, hook), config_map("same", None, hook)

    project.synced(*app("1"))
    project.synced(*app("2"))
    project.synced(*app("1"), rollback=True)
    assert notices(project).count("not rolled back") == 1
    assert "/early is a hook, so it is not rolled back" in notices(project)


def test_a_failed_hook_with_a_rule_of_its_own_ends_the_sync_and_can_be_rerun(project):
    notes = argo_hook("PreSync") | {"gitsync.dev/ready-when": "status.succeeded == 1"}
    project.commit(settings(1), job("migrate", "crash", annotations=notes))
    assert "The job failed" in project.sync().message
    mark = project.cluster.mark()
    project.sync(rerun=True)
    assert written(project, mark) == ["-migrate", "migrate"]


def test_a_failed_migration_stops_the_rollout_until_it_is_rerun_or_fixed(project):
    def app(tag):
        migrate = job("migrate", tag, annotations=argo_hook("PreSync"))
        return settings(1), migrate, config_map("alarm", annotations=argo_hook("SyncFail"))

    project.commit(*app("crash"))
    mark = project.cluster.mark()
    failed = project.sync()
    assert failed.outcome == "failed"
    for words in ("Job", "/migrate", "exit code 1", "kubectl logs", "stops the rollout", "--rerun"):
        assert words in failed.message
    assert project.sync().message == failed.message
    assert written(project, mark) == ["migrate", "alarm"]

    mark = project.cluster.mark()
    assert project.sync(rerun=True).outcome == "failed"
    assert written(project, mark) == ["-migrate", "migrate"]

    mark = project.cluster.mark()
    project.synced(*app("1"))
    assert written(project, mark) == ["-migrate", "migrate", "settings"]


def test_a_failed_hook_names_its_pods_cause_although_the_watch_on_pods_lags(project):
    watching, ended = threading.Event(), threading.Event()

    def lag(request):
        if request.is_watch and request.path.endswith("/pods"):
            watching.set()
            ended.wait(120)

    hook = argo_hook("PreSync")
    # The Job that cannot start has pods listed and watched before the other one has any.
    project.commit(
        job("stuck", "missing", annotations=hook), job("migrate", "crash", None, hook, suspend=True)
    )
    with FaultyProxy(project.cluster.sandbox, before=lag) as proxy:
        project.kubeconfig = proxy.kubeconfig
        try:
            with syncing(project) as sync:
                assert watching.wait(60)
                eventually(lambda: project.get("Job", "migrate"))
                release(project, "migrate")
                assert "exit code 1" in sync.result().message
        finally:
            ended.set()


def test_a_rerun_of_a_later_hook_keeps_the_account_that_it_shares_with_an_earlier_one(project):
    runner = account("runner", helm_hook("pre-install,post-install", delete="hook-succeeded"))
    project.commit(
        settings(1), runner, job("check", "crash", annotations=helm_hook("post-install", 1, "hook-failed"))
    )
    mark = project.cluster.mark()

    assert "The rest of the commit is applied" in project.sync().message
    assert project.sync(rerun=True).outcome == "failed"
    assert written(project, mark) == ["runner", "-runner", "settings", "runner", *["check", "-check"] * 2]


def test_argo_hooks_surround_the_waves_and_the_last_waits_for_health(project):
    generated = job("unnamed", annotations=argo_hook("Sync", -1, "HookSucceeded"))
    generated["metadata"]["generateName"] = generated["metadata"].pop("name") + "-"
    smoke = config_map("smoke", annotations=argo_hook("PostSync"))
    project.configure(ignore=[{"kind": "Deployment", "paths": ["spec.template.spec.containers[*].image"]}])
    project.commit(smoke, deployment("web", "missing"), generated)
    mark = project.cluster.mark()
    with syncing(project) as sync:
        sync.waits_for("web", "ImagePullBackOff")
        assert project.get("ConfigMap", "smoke") is None
        project.cluster.kubectl("set", "image", "deployment/web", "main=web:1", "-n", project.namespace)
        assert sync.result().outcome == "healthy"
    log = [
        name.partition("unnamed-")[0] + "job" if "unnamed-" in name else name
        for name in written(project, mark)
    ]
    assert log == ["job", "web", "-job", "smoke"]


def test_a_hook_runs_once_across_a_killed_sync(project):
    project.commit(settings(1), job("migrate", annotations=helm_hook("pre-install"), suspend=True))
    mark = project.cluster.mark()
    with running("sync", "-c", project.config, cluster=project.cluster) as first:
        uid = eventually(lambda: project.uid("Job", "migrate"))
        first.finish(signal.SIGKILL)
    assert project.get("ConfigMap", "settings") is None
    for lease in project.cluster.list("Lease", project.namespace):  # which would lapse by itself
        project.cluster.delete("Lease", lease["metadata"]["name"], project.namespace)

    with syncing(project) as second:
        second.waits_for("migrate", "suspended")
        release(project, "migrate")
        assert second.result().outcome == "healthy"
    assert (written(project, mark), project.uid("Job", "migrate")) == (["migrate", "settings"], uid)


def test_a_fix_replaces_a_hook_that_cannot_start_but_lets_one_at_work_finish(project):
    def commit(version, tag, **spec):
        return project.commit(
            settings(version), job("migrate", tag, annotations=argo_hook("PreSync"), **spec)
        )

    project.configure(interval="1s", timeout="15m")
    no_account = job("migrate", annotations=argo_hook("PreSync"))
    no_account["spec"]["template"]["spec"]["serviceAccountName"] = "mistyped"
    commit(1, "missing")
    with project.daemon() as daemon:
        eventually(lambda: "ImagePullBackOff" in status_of(project).message)
        project.commit(settings(1), no_account)
        eventually(lambda: "Waiting for the job" in status_of(project).message)
        commit(2, "2", suspend=True)
        eventually(lambda: "suspended" in status_of(project).message)
        mark, uid = project.cluster.mark(), project.uid("Job", "migrate")
        sha = commit(3, "3")
        eventually(
            lambda: (
                "render_duration_seconds_count 4" in httpx.get(f"{daemon.url}/metrics", trust_env=False).text
            )
        )
        assert project.uid("Job", "migrate") == uid
        release(project, "migrate")
        becomes_healthy(project, sha)
    assert written(project, mark) == ["-migrate", "migrate", "settings"]


def test_a_hook_that_a_chart_names_at_random_runs_once_for_a_change(project):
    names = ("seed-{{ randAlphaNum 8 | lower }}", 'migrate-{{ now | date "2006-01-02-150405" }}')
    hook = helm_hook("pre-install,pre-upgrade")
    jobs = "---\n".join(
        dump_yaml(job("placeholder", annotations=hook)).replace("placeholder", name) for name in names
    )
    chart = {"apiVersion": "v2", "name": "app", "version": "1.0.0"}
    project.repo.commit({"app/Chart.yaml": chart, "app/templates/jobs.yaml": jobs})
    mark = project.cluster.mark()
    assert project.sync().outcome == "healthy"
    migrate, seed = written(project, mark)
    assert (migrate[:-6], seed[:-6]) == ("migrate-", "seed-")
    project.assert_settled()

    mark = project.cluster.mark()
    project.repo.commit({"app/templates/settings.yaml": settings(1)})
    assert project.sync().outcome == "healthy"
    assert written(project, mark) == [f"-{migrate}", migrate, f"-{seed}", seed, "settings"]


def test_a_chart_from_a_repository_upgrades_through_its_hook(project, tmp_path):
    version = "{{ .Chart.Version }}"
    source = Project(tmp_path / "charts")
    source.write(
        {
            "shop/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
            "shop/templates/web.yaml": dump_yaml(deployment("web", version)),
            "shop/templates/hook.yaml": dump_yaml(
                job("migrate", version, annotations=helm_hook("pre-upgrade"))
            ),
        }
    )
    for each in ("1.0.0", "2.0.0"):
        run("helm", "package", "shop", f"--version={each}", cwd=source.path)
    run("helm", "repo", "index", source.path)
    project.repo.commit({"app/README.md": "The chart is elsewhere."})

    with FileServer(source.path) as server:
        for each, expected in (("1.0.0", ["web"]), ("2.0.0", ["migrate", "web"])):
            project.configure(helm={"repo": server.url, "chart": "shop", "version": each})
            mark = project.cluster.mark()
            result = project.sync()
            assert (result.outcome, written(project, mark)) == ("healthy", expected), result.message
        project.assert_settled()
    assert project.get("Job", "migrate")["status"]["succeeded"] == 1
