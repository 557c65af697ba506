"""Where nothing has changed, the daemon writes nothing and tells nobody."""

import signal

from tests.daemon.helpers import (
    WITH_SLACK,
    alerts,
    all_writes,
    complaints,
    edit,
    healthy_at,
    let_it_poll,
    logged,
    metric,
    record_writes,
    settings,
    status_when,
    tip_reaches,
    value,
    waiting_changes,
)
from tests.support.manifests import deployment, job, secret
from tests.support.waiting import eventually

CLOSED = [{"kind": "deny", "schedule": "* * * * *", "duration": "1h"}]


def test_no_state_of_an_app_makes_a_write_or_an_alert_at_rest_or_after_a_restart(project):
    apps = [
        "app",
        "broken",
        "invalid",
        {"name": "crashing", "timeout": "1s"},
        "failed-job",
        "held",
        {"name": "edited", "drift": "report"},
    ]
    apps += [{"name": "closed", "windows": CLOSED}, {"name": "later", "dependsOn": ["broken"]}]
    project.configure(*apps, interval="0.3s")
    files = {
        "app": [deployment("web"), secret("login", {"pin": "from-git-1"})],
        "broken": "kind: [oops",
        "invalid": deployment("invalid", replicas=-1),
        "failed-job": job("once", "crash"),
        "crashing": deployment("crashing", "missing"),
        **{name: settings("git", name) for name in ("held", "edited", "closed", "later")},
    }
    revision = project.repo.commit({f"{app}/objects.yaml": content for app, content in files.items()})
    with project.daemon() as daemon:
        for app in ("app", "held", "edited"):
            healthy_at(project, revision, app)
        edit(project, "by hand", "edited")
        tip_reaches(project, tip := project.repo.commit({"held/objects.yaml": "# nothing"}))
        expected = {"broken": "Failed", "invalid": "Failed", "held": "Held", "edited": "OutOfSync"}
        for app, sync in expected.items():
            status_when(project, app, sync=sync)
        status_when(project, "failed-job", failing=True, saying="exit code 1")
        status_when(project, "crashing", failing=True, saying="ImagePullBackOff")
        status_when(project, "closed", saying="no sync window is open")
        status_when(project, "later", saying="it depends on app broken")
        assert waiting_changes(project, "closed") == ["closed"]
        # The tip is written again for each app that is late to look at it.
        for app in ("app", "broken", "invalid", "crashing", "failed-job", "edited"):
            eventually(lambda app=app: project.view(app).revision == tip)
        let_it_poll(daemon, 4)

        mark = project.cluster.mark()
        let_it_poll(daemon, 8)
        # The dry run that is refused is tried again, since the cluster may be at fault.
        assert set(all_writes(project, mark)) <= {"invalid"}
        assert project.cluster.writes_since(mark) == []
        assert [alerts(daemon, app) for app in expected] == [["failed"], ["failed"], ["held"], ["drift"]]
        assert not complaints(daemon)
        assert daemon.finish(signal.SIGTERM).code == 0

    mark = project.cluster.mark()
    with project.daemon() as daemon:
        let_it_poll(daemon, 6)
        assert logged(daemon, event="Alert") == []
    assert project.cluster.writes_since(mark) == []
    assert record_writes(project, mark) == []


def test_a_waiting_app_keeps_its_reason_while_it_renders_after_a_restart(project, tmp_path):
    gate = tmp_path / "gate"
    script = f"until [ -e {gate} ]; do sleep 0.05; done; cat objects.yaml"
    later = {"name": "later", "renderer": {"command": ["sh", "-c", script], "trusted": True}}
    project.configure("broken", later | {"dependsOn": ["broken"]}, interval="0.3s")
    project.repo.commit({"broken/objects.yaml": "kind: [oops", "later/objects.yaml": settings("git")})
    gate.touch()
    with project.daemon() as daemon:
        status_when(project, "broken", sync="Failed")
        status_when(project, "later", saying="it depends on app broken")
        let_it_poll(daemon, 4)

    gate.unlink()
    mark = project.cluster.mark()
    with project.daemon() as daemon:
        let_it_poll(daemon, 4)
        gate.touch()
        let_it_poll(daemon, 4)
    assert record_writes(project, mark) == []


def test_a_commit_costs_only_the_app_that_it_changes(project, slack):
    def shown_revisions():
        shown = project.command("status", "-o", "json").json["apps"]
        return {(app["revision"], app["healthyRevision"]) for app in shown}

    names = [f"app-{number}" for number in range(12)]
    everything = {"notifications": [WITH_SLACK["notifications"][0] | {"events": ["healthy", "failed"]}]}
    project.configure(*names, interval="0.3s")
    revision = project.repo.commit({f"{name}/objects.yaml": settings("1", name) for name in names})
    with project.daemon() as daemon:
        for name in names:
            healthy_at(project, revision, name)
        # An alert follows its record, and one that came after the reload would go to Slack.
        eventually(lambda: len(logged(daemon, event="Alert", kind="healthy")) == len(names))
        project.configure(*names, interval="0.3s", settings=everything)
        daemon.expect("the configuration is reloaded")

        mark = project.cluster.mark()
        unrelated = project.repo.commit({"README.md": "Hello"})
        assert project.command("wait", "app-3", "--revision", unrelated).code == 0
        # The tip is recorded without the apps that are slow to render, and again with them.
        eventually(lambda: shown_revisions() == {(unrelated, unrelated)})
        assert record_writes(project, mark) == []

        tip_reaches(project, changed := project.commit(settings("2", "app-5"), app="app-5"))
        healthy_at(project, changed, "app-5")
        eventually(lambda: slack.texts)
        assert set(record_writes(project, mark)) == {"gitsync-app-app-5"}
        assert [each.name for each in project.cluster.writes_since(mark)] == ["app-5"]
        assert [text.splitlines()[0] for text in slack.texts] == ["Healthy: app-5"]


def test_a_remote_that_breaks_gives_one_alert_and_one_recovery_and_drift_is_still_undone(project):
    away = project.repo.path.with_name("away")
    project.configure(interval="0.3s")
    revision = project.commit(settings("git"))
    with project.daemon() as daemon:
        healthy_at(project, revision)
        project.repo.path.rename(away)
        status_when(project, sync="Failed", health="Healthy")
        eventually(lambda: alerts(daemon))  # It follows the record.
        let_it_poll(daemon)
        assert alerts(daemon) == ["failed"]
        assert metric(daemon, "app_sync", app="app", status="Failed") == 1
    with project.daemon() as daemon:
        edit(project, "by hand")
        eventually(lambda: value(project) == "git")
        away.rename(project.repo.path)
        status = healthy_at(project, revision)
        eventually(lambda: alerts(daemon) == ["drift", "recovered"])
    assert [each.outcome for each in status.history] == ["healthy"]
