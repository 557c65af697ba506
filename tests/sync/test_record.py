from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually


def test_a_commit_becomes_healthy_and_is_recorded(project):
    sha = project.commit(config_map("settings"), deployment("web"))
    result = project.sync()

    assert (result.outcome, result.written) == ("healthy", {"create": 2})
    status = project.record().status
    assert (status.sync, status.health, status.healthy_revision) == ("Synced", "Healthy", sha)
    assert project.record().claim.holder == ""
    project.assert_settled()


def test_the_daemon_follows_commits(project):
    project.configure(interval="1s")
    sha = project.commit(config_map("settings"))
    with project.daemon() as daemon:
        eventually(lambda: (view := project.view()) and view.status.healthy_revision == sha)
        assert daemon.url.startswith("http://127.0.0.1:")
        assert project.command("status").code == 0
