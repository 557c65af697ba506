"""What a daemon records and tells, so that people see what is going on."""

import json
from datetime import UTC, datetime

from gitsync.model.changes import FieldChange
from tests.daemon.helpers import WITH_SLACK, edit, healthy_at, logged, settings, status_when, value
from tests.daemon.test_operating import succeeds
from tests.support.cli import gitsync
from tests.support.manifests import config_map, deployment, job
from tests.support.waiting import eventually


def told(daemon, kind):
    return [each["message"] for each in logged(daemon, event="Alert", kind=kind)]


def test_what_is_behind_a_stuck_hook_is_waiting_and_a_crash_is_told_before_the_timeout(project):
    project.configure("app", "crashing", timeout="10m")
    project.commit(
        job("migrate", "slow-600", annotations={"argocd.argoproj.io/hook": "PreSync"}), deployment("web")
    )
    project.commit(deployment("shop", "crash"), app="crashing")
    with project.daemon() as daemon:
        status_when(project, saying="migrate")
        objects = {each["name"]: each for each in project.view().as_json()["objects"]}
        assert (objects["web"]["health"], objects["web"]["message"]) == (
            "Progressing",
            "Waiting to be applied",
        )
        degraded = status_when(project, "crashing", health="Degraded")
        (alert,) = eventually(lambda: told(daemon, "failed"), 90)
        assert "CrashLoopBackOff" in alert
        assert (datetime.now(UTC) - degraded.since).total_seconds() >= 30


def test_a_suspension_a_rollback_and_an_app_left_behind_are_told_once(project):
    project.configure(interval="0.2s")
    first = project.commit(settings("1"))
    with project.daemon() as daemon:
        healthy_at(project, first)
        healthy_at(project, project.commit(settings("2")))
        succeeds(project, "suspend", "app", "--reason", "incident")
        assert "Asked to pin" in succeeds(project, "rollback", "app").out
        assert "It waits until it is resumed" in project.command("status").out
        assert ["incident" in each for each in eventually(lambda: told(daemon, "suspended"))] == [True]
    with project.daemon() as daemon:
        succeeds(project, "resume", "app", "--keep-pin")
        assert [first[:7] in each for each in eventually(lambda: told(daemon, "rollback"))] == [True]
        project.configure(settings={"apps": []})
        assert ["uninstall app" in each for each in eventually(lambda: told(daemon, "leftBehind"))] == [True]
        assert (len(told(daemon, "rollback")), told(daemon, "suspended")) == (1, [])


def test_drift_in_many_fields_is_counted_and_stays_one_entry_when_it_is_reverted_later(project):
    project.configure(interval="0.2s")
    revision = project.commit(
        config_map("many", {f"key-{number}": "1" for number in range(12)}), settings("1")
    )
    with project.daemon():
        healthy_at(project, revision)
        succeeds(project, "suspend", "app")
        eventually(lambda: project.record().status.alerted_suspension)
        project.cluster.patch(
            "ConfigMap", "many", project.namespace, {"data": {f"key-{number}": "2" for number in range(12)}}
        )
        edit(project, "2")
        eventually(lambda: len(project.record().status.drift) == 2)
        assert project.command("status", "app").out.count("and 4 more fields") == 1
        edit(project, "1")
        eventually(lambda: len(project.record().status.pending) == 1)
        succeeds(project, "resume", "app")
        healthy_at(project, revision)
    shown = project.command("status", "app").out
    assert (shown.count("; reverted"), shown.count("; no longer differs"), "not reverted" in shown) == (
        1,
        1,
        False,
    )


def test_of_a_long_value_the_changed_line_is_kept():
    old = "\n".join(f"line {number} of a long value" for number in range(1, 80))
    field = FieldChange("data.key", old, old.replace("line 40 of", "line 40 in")).focused(100)
    assert (field.old, field.new) == ("line 40: line 40 of a long value", "line 40: line 40 in a long value")
    field = FieldChange("data.key", "x" * 500 + "old", "x" * 500 + "new").focused(100)
    assert (field.old, field.new) == ("..." + "x" * 25 + "old", "..." + "x" * 25 + "new")


def test_its_own_configuration_is_refused_before_it_is_written_and_a_refused_file_shows(project, slack):
    def own(text):
        return config_map("gitsync-config", {"gitsync.yaml": text})

    project.configure(interval="0.2s", settings=WITH_SLACK)
    revision = project.commit(own("version: 1"), settings("1"))
    with project.daemon():
        healthy_at(project, revision)
        project.commit(own("verison: 1"), settings("2"))
        status_when(project, saying="did you mean version?", sync="Failed")
        assert (project.get("ConfigMap", "gitsync-config")["data"], value(project)) == (
            {"gitsync.yaml": "version: 1"},
            "1",
        )
        healthy_at(project, project.commit(own("version: 1"), settings("3")))

        good = project.config.read_text()
        project.config.write_text(f"{good}shrads: 2\n")
        eventually(lambda: "did you mean shards?" in json.dumps(slack.texts))
        shown = gitsync("status", "--state-namespace", project.namespace, cluster=project.cluster)
        assert (shown.code, "refuses its configuration" in shown.out) == (1, True)
        project.config.write_text(good)
        eventually(lambda: project.command("status").code == 0)
