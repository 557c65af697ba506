"""A Job that has run and cleaned itself up leaves only a record, which must follow it from app to app."""

import pytest

from tests.daemon.helpers import let_it_poll, settings
from tests.resilience.helpers import QUICK, green_at, jobs_started, output, shows, soon
from tests.support.manifests import job

MIGRATION = job("migrate", ttlSecondsAfterFinished=0)


def has_run(project, revision, *apps):
    green_at(project, revision, *apps)
    soon(lambda: not project.get("Job", "migrate"))


@pytest.mark.parametrize("others", [[settings("1")], []], ids=["beside another object", "alone"])
def test_renaming_a_directory_does_not_run_its_job_again(project, others):
    project.configure({"name": "team-{dir}", "path": "teams/*"}, **QUICK)
    mark, revision = project.cluster.mark(), project.commit(MIGRATION, *others, app="teams/red")
    with project.daemon():
        has_run(project, revision, "team-red")
        project.repo.git("mv", "teams/red", "teams/blue")
        green_at(project, project.repo.commit({}), "team-blue")
        assert jobs_started(project.cluster, mark) == ["migrate"]

        changed = job("migrate", "2", ttlSecondsAfterFinished=0)
        green_at(project, project.commit(changed, *others, app="teams/blue"), "team-blue")
        assert jobs_started(project.cluster, mark) == ["migrate"] * 2


def test_a_job_that_one_commit_moves_to_another_app_does_not_run_again(project):
    def give_to(owner):
        objects = {app: [settings("1", app), *[MIGRATION] * (app == owner)] for app in ("one", "two")}
        return project.repo.commit({f"{app}/objects.yaml": each for app, each in objects.items()})

    project.configure("one", "two", **QUICK)
    mark, revision = project.cluster.mark(), give_to("one")
    with project.daemon():
        has_run(project, revision, "one", "two")
        for owner in ("two", "one"):
            green_at(project, give_to(owner), "one", "two")
            assert jobs_started(project.cluster, mark) == ["migrate"]


def test_a_job_whose_record_is_lost_is_unknown_until_a_rerun_is_asked_for(project):
    project.configure(**QUICK)
    mark, revision = project.cluster.mark(), project.commit(MIGRATION, settings("1"))
    with project.daemon():
        has_run(project, revision)
    project.cluster.delete("ConfigMap", "gitsync-app-app", project.namespace)
    with project.daemon() as daemon:
        shows(project, health="Unknown", saying="--rerun")
        let_it_poll(daemon)
        assert jobs_started(project.cluster, mark) == ["migrate"]
        output(project, "trigger", "app", "--rerun")
        green_at(project, revision)
        assert jobs_started(project.cluster, mark) == ["migrate"] * 2
