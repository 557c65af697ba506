"""Whoever comes late with an older commit leaves the newer one in the cluster and on record."""

import signal
import threading
from contextlib import contextmanager
from itertools import count

import pytest

from gitsync.model.yamltext import dump_yaml
from tests.daemon.helpers import edit, healthy_at, metric, settings, value
from tests.source.git_http import GitServer
from tests.support.cli import running
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import config_map, deployment
from tests.support.project import SHORT_LEASE
from tests.support.waiting import eventually

# Its sync keeps the claim for as long as it runs, since the second wave waits for the first.
STUCK = (deployment("web", tag="missing"), config_map("later", annotations={"gitsync.dev/wave": "1"}))
NEWEST = (settings("newest"), config_map("added"))


@contextmanager
def paused(command):
    command.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        command.process.send_signal(signal.SIGCONT)


def at_its_dry_run(request):
    return "dryRun" in request.query


def at_its_first_read(request):
    return "gitsync-app-" in request.path


@contextmanager
def held_sync(project, at=at_its_dry_run):
    """A real `gitsync sync`, stopped at that request. Yields a function that lets it run to its end."""
    arrived, freed = threading.Event(), threading.Event()

    def hold(request):
        if at(request):
            arrived.set()
            freed.wait(120)

    def finish():
        freed.set()
        return command.finish()

    with (
        FaultyProxy(project.cluster.sandbox, before=hold) as proxy,
        running("sync", "-c", project.config, env={"KUBECONFIG": proxy.kubeconfig}) as command,
    ):
        try:
            assert arrived.wait(60), command.err
            yield finish
        finally:
            freed.set()


def assert_gives_way(project, finish, saying="a newer sync of this app took over"):
    mark, record = project.cluster.mark(), project.record()
    result = finish()
    assert project.cluster.writes_since(mark) == []
    assert project.record() == record
    assert (result.code, saying in result.err) == (1, True), result


# Awake again, it either finds its wave ready and goes on to write, or has progress to record.
@pytest.mark.parametrize("tag", ["1", "crash"])
def test_a_paused_sync_that_was_overtaken_neither_writes_nor_records(project, tag):
    project.configure(settings=SHORT_LEASE)
    project.commit(*STUCK)
    with running("sync", "-c", project.config, cluster=project.cluster) as late:
        late.expect("waiting for Deployment")
        with paused(late):
            # The commit stays the same, so nothing but the record tells it to stop.
            project.configure(patches=[{"patch": dump_yaml(deployment("web", tag=tag, replicas=2))}])
            assert project.sync(timeout=30 if tag == "1" else 1).written["update"] == 1
            assert_gives_way(project, lambda: late.finish(signal.SIGCONT), saying="")


@pytest.mark.parametrize("newer", ["commit", "revert", "force push", "fixed ref"])
def test_a_slow_sync_gives_way_to_a_newer_one(project, newer):
    first = project.synced(*NEWEST).commit.revision
    project.repo.commit({"README.md": "Not part of the app"})
    assert project.sync().outcome == "healthy"
    older = project.commit(settings("older"))
    project.configure(ref=older if newer == "fixed ref" else "main")
    with held_sync(project) as finish:
        if newer == "force push":
            project.repo.git("reset", "--hard", first)
        else:
            newest = project.commit(*NEWEST, *([] if newer == "revert" else [config_map("third")]))
        if newer == "fixed ref":
            project.configure(ref=newest)
        assert project.sync().outcome == "healthy"
        assert_gives_way(project, finish)


@pytest.mark.parametrize("older", [settings("older"), settings("older") | {"kind": None}])
def test_a_sync_that_reached_git_long_before_the_cluster_gives_way(project, older, tmp_path):
    project.commit(older)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GITSYNC_CACHE_DIR", str(tmp_path / "cache"))
        with held_sync(project, at_its_first_read) as finish:
            patch.undo()
            eventually(lambda: list(tmp_path.glob("cache/**/refs/tips/*")))
            project.synced(*NEWEST)
            assert_gives_way(project, finish)


def test_a_sync_that_cannot_tell_which_is_newer_says_so_and_blames_no_commit(project):
    project.commit(settings("older"))
    with held_sync(project) as finish:
        project.synced(*NEWEST)
        project.repo.path.rename(project.repo.path.with_name("gone"))
        assert_gives_way(project, finish, saying="cannot tell whether")


def test_the_newer_of_two_slow_syncs_goes_on_whatever_else_is_pushed(project):
    project.commit(settings("older"))
    with held_sync(project) as finish_older:
        newest = project.commit(*NEWEST)
        with held_sync(project) as finish_newer:
            assert finish_older().code == 0
            project.repo.commit({"README.md": "Not part of the app"})
            assert finish_newer().code == 0
    assert project.record().status.healthy_revision == newest


def test_of_two_syncs_of_a_directory_the_last_one_wins(project):
    project.configure(repo=str(project.repo.path))
    project.commit(settings("older"))
    with held_sync(project) as finish_older:
        project.commit(settings("newer"))
        with held_sync(project) as finish_newer:
            assert finish_older().code == 0
            project.repo.commit({"README.md": "Not part of the app"})
            assert finish_newer().code == 0
    assert value(project) == "newer"


def test_an_old_commit_that_is_asked_for_by_name_is_synced(project):
    old = project.synced(settings("old")).commit.revision
    project.synced(settings("new"))
    project.configure(ref=old)
    assert (project.sync().outcome, value(project)) == ("healthy", "old")


def test_a_daemon_that_has_not_polled_yet_keeps_what_a_command_synced(project):
    project.configure(interval="1h")
    first = project.commit(settings("first"))
    with project.daemon():
        healthy_at(project, first)
        mark = project.cluster.mark()
        newest = project.commit(*NEWEST)
        assert project.sync().outcome == "healthy"
        edit(project, "by hand")
        eventually(lambda: value(project) != "by hand")
        assert value(project) == "newest"
        healthy_at(project, newest)
        written = sorted(each.name for each in project.cluster.writes_since(mark))
    assert written == ["added", "settings", "settings"]


@contextmanager
def served(project, monkeypatch):
    """Puts the repository behind a Git server, whose `on_request` can hold it up."""
    monkeypatch.setenv("TOKEN", "for-the-test")
    with GitServer(project.repo.path.parent, "for-the-test") as server:
        auth = {"token": {"env": "TOKEN"}, "caFile": str(server.ca_file)}
        project.configure(interval="1h", repo=f"{server.url}/{project.repo.path.name}", auth=auth)
        yield server


def test_a_rollback_does_not_wait_for_the_poll_that_a_commands_sync_sets_off(project, monkeypatch):
    asked, answer = threading.Event(), threading.Event()
    good = project.commit(settings("good"))
    with served(project, monkeypatch) as server, project.daemon() as daemon:
        healthy_at(project, good)
        with paused(daemon):
            project.synced(settings("bad"))
            server.on_request = lambda: (asked.set(), answer.wait(120))
        try:
            assert asked.wait(60)
            assert project.command("rollback", "app").code == 0
            eventually(lambda: value(project) == "good")
        finally:
            answer.set()


def test_a_daemon_needs_no_poll_to_follow_its_own_rollback(project):
    project.configure(interval="1h")
    good = project.synced(settings("good")).commit.revision
    newest = project.commit(*NEWEST)
    with project.daemon() as daemon:
        healthy_at(project, newest)
        # A resume fetches once, for the fix that may have been pushed.
        for order, revision, fetches in [("rollback", good, 1), ("resume", newest, 2)]:
            assert project.command(order, "app").code == 0
            healthy_at(project, revision)
            assert metric(daemon, "fetches_total") == fetches


def test_a_daemon_catches_up_with_one_poll_although_each_brings_a_new_commit(project, monkeypatch):
    first, numbers = project.commit(settings("first")), count()
    with served(project, monkeypatch) as server, project.daemon() as daemon:
        healthy_at(project, first)
        with paused(daemon):
            project.synced(settings("by a command"))
            server.on_request = lambda: project.commit(settings(f"busy {next(numbers)}"))
        eventually(lambda: value(project).startswith("busy"))
        assert metric(daemon, "fetches_total") == 2
