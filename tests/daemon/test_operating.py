"""The commands and settings with which people steer a running daemon."""

import signal
from datetime import UTC, datetime

import httpx

from tests.daemon.helpers import (
    alerts,
    complaints,
    edit,
    healthy_at,
    let_it_poll,
    logged,
    metric,
    settings,
    status_when,
    tip_reaches,
    value,
    waiting_changes,
)
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import deployment, job, widget, widget_definition
from tests.support.waiting import eventually

CLOSED = [{"kind": "deny", "schedule": "* * * * *", "duration": "1h"}]


def succeeds(project, *arguments):
    done = project.command(*arguments)
    assert done.code == 0, done.out + done.err
    return done


def test_a_trigger_fetches_now_and_only_rerun_repeats_a_failed_job(project):
    project.configure(interval="1h")
    first = project.commit(settings("1"))
    with project.daemon() as daemon:
        healthy_at(project, first)
        second = project.commit(settings("2"), job("migrate", "crash"), message="Migrate")
        succeeds(project, "trigger", "app")
        waited = project.command("wait", "app", "--revision", second)
        assert (waited.code, value(project)) == (1, "2")
        assert f"Job {project.namespace}/migrate" in waited.err

        uid, handled = project.uid("Job", "migrate"), project.record().status.handled_trigger
        succeeds(project, "trigger", "app")
        eventually(lambda: project.record().status.handled_trigger != handled)
        assert project.uid("Job", "migrate") == uid
        succeeds(project, "trigger", "app", "--rerun")
        eventually(lambda: project.uid("Job", "migrate") not in (uid, None))
        eventually(lambda: project.record().status.history[0].outcome == "failed")
        history = succeeds(project, "history", "app", "-o", "json").json
        assert (history[0]["subject"], history[-1]["revision"]) == ("Migrate", first)
        assert metric(daemon, "fetches_total") == 4
        assert not complaints(daemon)


def test_a_suspended_app_is_left_alone_until_it_is_resumed_or_its_time_is_up(project):
    project.configure(interval="0.3s")
    revision = project.commit(settings("1"), settings("git", "other"))
    with project.daemon() as daemon:
        healthy_at(project, revision)
        succeeds(project, "suspend", "app", "--reason", "incident")
        eventually(lambda: metric(daemon, "app_suspended", app="app") == 1)
        edit(project, "by hand", "other")
        status_when(project, saying="other: differs from Git")
        revision = project.commit(settings("2"), settings("git", "other"))
        assert waiting_changes(project) == ["settings"]
        status = status_when(project, saying="a commit waits: the app is suspended")
        assert [each.object.name for each in status.pending] == ["other"]
        assert (value(project), value(project, "other")) == ("1", "by hand")
        succeeds(project, "resume", "app")
        healthy_at(project, revision)
        assert (value(project), value(project, "other")) == ("2", "git")

        succeeds(project, "suspend", "app", "--for", "2s")
        until = project.view().requests.suspend.until
        edit(project, "by hand")
        eventually(lambda: value(project) == "2")
        assert datetime.now(UTC) >= until


def test_a_rollback_holds_the_last_healthy_commit_until_resume(project):
    project.configure(interval="0.3s")
    good = project.commit(settings("good"))
    with project.daemon():
        healthy_at(project, good)
        project.commit(settings("bad"), deployment("web", "missing"))
        status_when(project, saying="ImagePullBackOff")
        assert good[:7] in succeeds(project, "rollback", "app").out
        eventually(lambda: value(project) == "good" and not project.get("Deployment", "web"))
        eventually(lambda: project.record().status.history[0].outcome == "healthy")
        tip_reaches(project, fixed := project.commit(settings("fixed")))
    with project.daemon():
        edit(project, "by hand")
        eventually(lambda: value(project) == "good")
        shown = project.command("status", "-o", "json").json["apps"][0]
        assert (shown["revision"], shown["pinnedRevision"], shown["health"]) == (good, good, "Healthy")
        succeeds(project, "resume", "app")
        status = healthy_at(project, fixed)
    outcomes = [(each.outcome, each.rollback) for each in status.history]
    assert outcomes == [("healthy", False), ("healthy", True), ("superseded", False), ("healthy", False)]


def test_resume_fetches_the_fix_and_does_not_bring_back_what_was_rolled_back(project):
    project.configure(interval="1h")
    good = project.commit(settings("good"))
    with project.daemon():
        healthy_at(project, good)
        bad = project.commit(settings("bad"))
        succeeds(project, "trigger", "app")
        healthy_at(project, bad)
        succeeds(project, "rollback", "app")
        healthy_at(project, good)
        fixed = project.commit(settings("fixed"))
        succeeds(project, "resume", "app")
        status = healthy_at(project, fixed)
    assert [each.commit.revision for each in status.history] == [fixed, good, bad, good]


def test_a_failed_commit_is_rolled_back_until_one_changes_the_app(project):
    project.configure(interval="0.3s", rollbackOnFailure=True)
    good = project.commit(settings("good"))
    with project.daemon() as daemon:
        healthy_at(project, good)
        bad = project.commit(settings("bad"), job("migrate", "crash"))
        assert project.command("wait", "app", "--revision", bad).code == 1
        eventually(lambda: value(project) == "good" and not project.get("Job", "migrate"))
        assert healthy_at(project, good).pin.failed_revision == bad

        mark = project.cluster.mark()
        tip_reaches(project, project.repo.commit({"README.md": "Hello"}))
        let_it_poll(daemon)
        assert project.cluster.writes_since(mark) == []
        assert healthy_at(project, project.commit(settings("fixed"))).pin is None
        assert alerts(daemon) == ["failed", "recovered"]
        assert "after a rollback" in logged(daemon, kind="recovered")[0]["message"]


def test_commits_wait_for_a_window_and_for_the_apps_they_depend_on(project):
    shop = {"name": "shop", "dependsOn": ["app"]}
    project.configure("app", shop, interval="1h")
    group = f"{project.namespace}.example.com"
    definition, thing = widget_definition(group), widget(group, "thing")
    project.commit(settings("1", "shop"), thing, app="shop")
    project.commit(deployment("db", "missing"))
    with project.daemon() as daemon:
        status_when(project, "shop", saying="waits: it depends on app app, which is not healthy yet")
        status_when(project, saying="ImagePullBackOff")  # A trigger needs the app's record.
        revision = project.commit(deployment("db"), definition)
        succeeds(project, "trigger", "app")
        healthy_at(project, revision, "shop")
        assert alerts(daemon, "shop") == [], "a kind that the dependency has yet to bring is no failure"

        project.configure({"name": "app", "windows": CLOSED}, shop, interval="1h")
        daemon.expect("the configuration is reloaded")
        project.commit(settings("2", "shop"), thing, app="shop")
        revision = project.commit(deployment("db", "2"), definition)
        succeeds(project, "trigger", "app")
        status_when(project, sync="OutOfSync", saying="waits: no sync window is open")
        assert waiting_changes(project) == ["db"]
        status_when(project, "shop", saying=f"which has not reached {revision[:7]} yet")
        edit(project, "by hand", "shop")
        eventually(lambda: value(project, "shop") == "1")
        assert metric(daemon, "fetches_total") == 3, "a trigger that has to wait fetches only once"

        mark = project.cluster.mark()
        project.configure("app", shop, interval="1h")
        healthy_at(project, revision, "shop")
        assert [each.name for each in project.cluster.writes_since(mark)] == ["db", "shop"]


def test_a_refused_write_is_retried_with_growing_pauses(project):
    project.configure(interval="1h")
    revision = project.commit(settings("1"))
    with FaultyProxy(project.cluster.sandbox) as proxy:
        proxy.before = lambda request: (
            403 if request.is_write and request.path.endswith("/settings") else None
        )
        project.kubeconfig = proxy.kubeconfig
        with project.daemon() as daemon:
            first = status_when(project, sync="Failed").retry_at
            second = eventually(lambda: (at := project.record().status.retry_at) != first and at)
            proxy.before = None
            assert (second - first).total_seconds() >= 4
            status = healthy_at(project, revision)
            assert datetime.now(UTC) >= second
            eventually(lambda: alerts(daemon) == ["failed", "recovered"])
    assert [each.outcome for each in status.history] == ["healthy"]


def test_a_daemon_shows_what_it_does_and_stops_cleanly_in_the_middle_of_a_wait(project):
    project.configure(interval="0.3s")
    revision = project.commit(settings("1"))
    with project.daemon() as daemon:
        healthy_at(project, revision)
        assert [httpx.get(f"{daemon.url}/{probe}").text for probe in ("healthz", "readyz")] == ["ok\n"] * 2
        # Others can read the record before the daemon has the reply to its write.
        eventually(lambda: metric(daemon, "app_health", app="app", status="Healthy") == 1)
        assert metric(daemon, "leader") == 1
        assert metric(daemon, "objects_written_total", action="create") == 1
        events = ["events", "-n", project.namespace, "--for", "configmap/gitsync-app-app"]
        eventually(lambda: "SyncHealthy" in project.cluster.kubectl(*events))

        project.commit(settings("1"), deployment("web", "missing"))
        status_when(project, saying="ImagePullBackOff")
        assert daemon.finish(signal.SIGTERM).code == 0
        assert logged(daemon, level="error") == []
    leases = project.cluster.list("Lease", project.namespace)
    assert [each["spec"].get("holderIdentity", "") for each in leases] == [""]
    assert project.record().claim.holder == ""
    assert project.command("status", "-o", "json").json["daemon"] == "down"
