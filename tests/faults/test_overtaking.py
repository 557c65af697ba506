"""Whoever comes late with an older commit leaves the newer one in the cluster and on record."""

import signal
from contextlib import contextmanager

import pytest

from gitsync.model.yamltext import dump_yaml
from tests.daemon.helpers import edit, healthy_at, settings, value
from tests.support.cli import running
from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

# Its sync keeps the claim for as long as it runs, since the second wave waits for the first.
STUCK = (deployment("web", tag="missing"), config_map("later", annotations={"gitsync.dev/wave": "1"}))


def sync_in_a_process(project):
    return running("sync", "-c", project.config, cluster=project.cluster)


@contextmanager
def paused(command):
    command.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        command.process.send_signal(signal.SIGCONT)


def assert_ends_without_a_write(project, late, mark, revision):
    result = late.finish()
    assert project.cluster.writes_since(mark) == []
    assert project.record().status.commit.revision == revision
    assert result.code == 1
    return result


# Awake again, it either finds its wave ready and goes on to write, or has progress to record.
@pytest.mark.parametrize("tag", ["1", "missing"])
def test_a_paused_holders_claim_lapses_and_it_neither_writes_nor_records(project, tag):
    project.configure(settings={"leaseDuration": "3s"})
    project.commit(*STUCK)
    with sync_in_a_process(project) as late:
        late.expect("waiting for Deployment")
        with paused(late):
            assert project.record().claim.holder
            newest = project.commit(deployment("web", tag=tag), config_map("new"))
            assert project.sync(wait=tag == "1").sync == "Synced"
            mark = project.cluster.mark()
        assert_ends_without_a_write(project, late, mark, newest)


def test_a_paused_holder_does_not_undo_other_settings_for_the_same_commit(project):
    project.configure(settings={"leaseDuration": "3s"})
    revision = project.commit(*STUCK)
    with sync_in_a_process(project) as late:
        late.expect("waiting for Deployment")
        with paused(late):
            project.configure(patches=[{"patch": dump_yaml(deployment("web", tag="crash"))}])
            assert project.sync(timeout=1).written == {"update": 1}
            mark = project.cluster.mark()
        assert_ends_without_a_write(project, late, mark, revision)


@pytest.mark.parametrize("typo", [{}, {"typo": 1}])
def test_a_sync_that_queued_behind_a_newer_one_gives_way(project, typo):
    project.commit(*STUCK)
    with sync_in_a_process(project) as holder:
        holder.expect("created Deployment")
        project.commit(deployment("web") | typo)
        with sync_in_a_process(project) as late:
            late.expect("waiting for another sync")
            with paused(late):
                holder.finish(signal.SIGINT)
                newest = project.synced(deployment("web"), config_map("new")).commit.revision
                mark = project.cluster.mark()
            result = assert_ends_without_a_write(project, late, mark, newest)
    assert "a newer sync of this app took over" in result.err


def test_a_sync_that_queued_behind_an_older_one_goes_on(project):
    project.commit(*STUCK)
    with sync_in_a_process(project) as holder:
        holder.expect("created Deployment")
        project.commit(deployment("web"))
        with sync_in_a_process(project) as older:
            older.expect("waiting for another sync")
            newest = project.commit(deployment("web"), config_map("new"))
            with sync_in_a_process(project) as newer:
                newer.expect("waiting for another sync")
                with paused(newer):
                    holder.finish(signal.SIGINT)
                    assert older.finish().code == 0
                assert newer.finish().code == 0
    assert project.record().status.healthy_revision == newest


def test_a_daemon_that_has_not_polled_yet_keeps_what_a_command_synced(project):
    project.configure(interval="1h")
    first = project.commit(settings("1"))
    with project.daemon():
        healthy_at(project, first)
        mark = project.cluster.mark()
        newest = project.commit(settings("2"), config_map("new"))
        assert project.sync().outcome == "healthy"
        edit(project, "by hand")
        eventually(lambda: value(project) != "by hand")
        assert value(project) == "2"
        healthy_at(project, newest)
        written = sorted(each.name for each in project.cluster.writes_since(mark))
    assert written == ["new", "settings", "settings"]
