"""With polls an hour apart, only a webhook can bring a commit in."""

import threading

from tests.daemon.helpers import (
    WEBHOOK_SECRET,
    WITH_WEBHOOK,
    call_webhook,
    healthy_at,
    metric,
    settings,
    value,
)
from tests.support.faulty_proxy import FaultyProxy
from tests.support.gitea import Gitea
from tests.support.manifests import job
from tests.support.waiting import eventually


def test_a_push_to_gitea_is_synced_and_shows_its_status_there(project, webhook_secret):
    def states(revision):
        return [each["status"] for each in gitea.statuses("deploy", revision)]

    with Gitea() as gitea:
        url, token = gitea.create_repo("deploy"), {"env": "TOKEN"}
        statuses = {"notifications": [{"type": "gitea", "apiUrl": gitea.url, "token": token}]}
        project.configure(repo=url, auth={"token": token}, interval="1h", settings=WITH_WEBHOOK | statuses)
        first = project.commit(settings("1"))
        gitea.push(project.repo, "deploy")
        with project.daemon({"TOKEN": gitea.token}) as daemon:
            healthy_at(project, first)
            gitea.add_webhook("deploy", f"{daemon.url}/webhook", WEBHOOK_SECRET)
            good = project.commit(settings("2"))
            gitea.push(project.repo, "deploy")
            eventually(lambda: "success" in states(good))
            assert value(project) == "2"

            bad = project.commit(settings("2"), job("migrate", "crash"))
            gitea.push(project.repo, "deploy")
            eventually(lambda: "failure" in states(bad))
            assert f"Job {project.namespace}/migrate" in gitea.statuses("deploy", bad)[-1]["description"]
            assert gitea.token not in daemon.err


def test_a_webhook_in_the_middle_of_a_sync_is_not_lost(project, webhook_secret):
    writing, go_on = threading.Event(), threading.Event()

    def hold_up(request):
        if request.is_write and request.path.endswith("/settings"):
            writing.set()
            go_on.wait(60)

    project.configure(interval="1h", settings=WITH_WEBHOOK)
    project.commit(settings("1"))
    with FaultyProxy(project.cluster.sandbox, before=hold_up) as proxy:
        project.kubeconfig = proxy.kubeconfig
        with project.daemon() as daemon:
            assert writing.wait(60)
            for text in ("2", "3"):
                revision = project.commit(settings(text))
                call_webhook(daemon, project.repo)
            eventually(lambda: metric(daemon, "fetches_total") > 1)
            go_on.set()
            healthy_at(project, revision)
    assert value(project) == "3"
