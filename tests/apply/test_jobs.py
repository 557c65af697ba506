"""A Job runs once for each spec. Each `project.sync` is a new engine, as after a restart."""

from tests.apply.helpers import applied
from tests.daemon.helpers import status_when
from tests.support.manifests import config_map, job
from tests.support.waiting import eventually


def starts(project, mark):
    return sum(each.resource == "jobs" and each.code == 201 for each in project.cluster.writes_since(mark))


def test_a_job_that_cleans_itself_up_runs_once_for_each_spec(project):
    mark = project.cluster.mark()
    project.synced(job("migrate", ttlSecondsAfterFinished=0))
    eventually(lambda: not project.get("Job", "migrate"))
    project.assert_settled()
    project.synced(
        job("migrate", ttlSecondsAfterFinished=0, annotations={"note": "new"}), config_map("other")
    )
    assert starts(project, mark) == 1

    project.synced(job("migrate", "2", ttlSecondsAfterFinished=0))
    assert starts(project, mark) == 2


def test_a_finished_job_runs_again_only_for_a_new_spec(project):
    project.synced(job("migrate"))
    first = project.uid("Job", "migrate")
    project.synced(job("migrate", annotations={"note": "new"}))
    assert project.uid("Job", "migrate") == first
    project.synced(job("migrate", "2"))
    assert project.uid("Job", "migrate") != first
    project.assert_settled()


def test_a_failed_job_stays_failed_until_a_rerun_is_asked_for(project):
    mark = project.cluster.mark()
    project.commit(job("gone", "crash", ttlSecondsAfterFinished=0))
    first = project.sync()
    eventually(lambda: not project.get("Job", "gone"))
    assert (first.outcome, project.sync().outcome, starts(project, mark)) == ("failed", "failed", 1)

    with project.daemon():
        status_when(project, daemon=True)
        assert project.command("trigger", "app", "--rerun").code == 0
        eventually(lambda: starts(project, mark) > 1)
        eventually(lambda: not project.get("Job", "gone") and project.record().status.health == "Degraded")
    assert starts(project, mark) == 2


def test_a_job_that_vanished_unseen_is_unknown_and_not_run_again(project):
    mark = project.cluster.mark()
    applied(project, job("migrate", "missing", ttlSecondsAfterFinished=0))
    project.cluster.delete("Job", "migrate", project.namespace)
    result = project.sync()
    assert (result.health, starts(project, mark)) == ("Unknown", 1)
    assert "--rerun" in result.message
    project.sync(rerun=True, wait=False)
    assert starts(project, mark) == 2
