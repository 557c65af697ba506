import pytest
from aiohttp import web

from gitsync.config.notifications import Notification
from gitsync.model.commit import Commit
from gitsync.model.events import StageChanged
from gitsync.model.status import Outcome
from gitsync.notify.status_hosts import statuses_url
from tests.notify.helpers import DASHBOARD, finished, started
from tests.support.waiting import async_eventually

A, B = "a" * 40, "b" * 40
TOKEN = {"env": "TOKEN"}
CONTRACTS = {
    "github": ("/api/v3/repos/acme/deploy", "Authorization", "Bearer the-token", 140, {"failure", "error"}),
    "gitlab": ("/api/v4/projects/acme%2Fdeploy", "PRIVATE-TOKEN", "the-token", 255, {"failed", "canceled"}),
}


@pytest.fixture
def host(notifier, server, results, monkeypatch):
    """Plays events to a host that keeps to its documented limits, each once the last is delivered."""
    monkeypatch.setenv("TOKEN", "the-token")

    async def play(kind, *events):
        path, header, token, length, states = CONTRACTS[kind]
        accepted = []

        def answer(request):
            if request.headers.get(header) != token or not request.path.startswith(f"{path}/statuses/"):
                return web.Response(status=404)
            state, description = request.json["state"], request.json["description"]
            if (
                state not in {"pending", "success", *states}
                or len(description) > length
                or "😀" in description
            ):
                return web.Response(status=422)
            status = request.path[-1], state
            if kind == "gitlab" and state == "pending" and accepted[-1:] == [status]:
                return web.json_response({"message": "Cannot transition status via :enqueue"}, status=400)
            accepted.append(status)
            return web.Response(status=201)

        server.answer = answer
        notify = notifier({"type": kind, "token": TOKEN, "apiUrl": server.url})
        (receiver,) = notify._receivers.values()
        for make, *arguments in events:
            notify(make(f"{server.url}/acme/deploy.git", *arguments))
            if receiver.worker:
                await receiver.worker
        assert not results["failed"]
        return accepted

    return play


@pytest.mark.parametrize(("kind", "failure"), [("github", "failure"), ("gitlab", "failed")])
async def test_a_commit_gets_each_change_of_state_once(host, kind, failure):
    attempt = [(started, A), (finished, A, Outcome.FAILED, "😀 long\n" * 100)]
    repair = [(started, A), (finished, A, Outcome.HEALTHY)]
    assert await host(kind, *attempt * 3, *repair * 2) == [("a", "pending"), ("a", failure), ("a", "success")]


async def test_gitlabs_refusal_of_a_repeated_state_is_harmless(host):
    assert await host("gitlab", (started, A), (finished, A, Outcome.HELD, "7 objects")) == [("a", "pending")]


@pytest.mark.parametrize("told", [[], [(finished, A, Outcome.SUPERSEDED)]])
async def test_a_superseded_commit_does_not_stay_pending(host, told):
    accepted = await host("gitlab", (started, A), *told, (started, B))
    assert accepted == [("a", "pending"), ("a", "canceled"), ("b", "pending")]


@pytest.mark.parametrize(("before", "count"), [(Outcome.HEALTHY, 1), (Outcome.FAILED, 2)])
async def test_a_commit_that_leaves_an_app_alone_gets_a_status_only_if_it_mends_it(host, before, count):
    untouched = (finished, B, Outcome.HEALTHY, "", "shop", 0)
    assert len(await host("github", (finished, A, before), untouched)) == count


async def test_what_is_not_a_commit_gets_no_status(host):
    assert await host("github", (finished, "", Outcome.FAILED), (started, f"sha256:{A}")) == []


@pytest.mark.parametrize(("dashboard", "page"), [("", None), (DASHBOARD, f"{DASHBOARD}/apps/shop")])
async def test_a_status_links_to_its_apps_page(notifier, server, monkeypatch, dashboard, page):
    monkeypatch.setenv("TOKEN", "the-token")
    notify = notifier({"type": "gitlab", "token": TOKEN, "apiUrl": server.url}, dashboard=dashboard)
    repo = f"{server.url}/acme/deploy"
    notify(started(repo, A))
    notify(StageChanged("shop", repo, "prod", Commit(A), Outcome.HELD, "Waits for approval"))
    await notify.close(30)
    assert [each.json.get("target_url") for each in server.requests] == [page, page]


async def test_a_conflict_is_retried_and_a_lost_status_is_sent_again(notifier, server, results, monkeypatch):
    monkeypatch.setenv("TOKEN", "the-token")
    answers = iter([409, 403, 201])
    server.answer = lambda _: web.Response(status=next(answers))
    notify = notifier({"type": "gitlab", "token": TOKEN, "apiUrl": server.url})
    for result in ("failed", "sent"):
        notify(finished(f"{server.url}/acme/deploy", A, Outcome.HEALTHY))
        await async_eventually(lambda result=result: results[result])
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("kind", "api", "repo", "expected"),
    [
        ("github", None, "git@github.com:Acme/deploy.git", "https://api.github.com/repos/Acme/deploy"),
        ("github", None, "https://github.com/acme/deploy", "https://api.github.com/repos/acme/deploy"),
        ("gitlab", None, "https://gitlab.com/a/b/c.git", "https://gitlab.com/api/v4/projects/a%2Fb%2Fc"),
        ("gitlab", "https://h/lab/api/v4/", "https://h/lab/a/b", "https://h/lab/api/v4/projects/a%2Fb"),
        ("gitea", "https://h", "ssh://git@h:2222/a/b.git", "https://h/api/v1/repos/a/b"),
        ("github", None, "https://gitlab.com/acme/deploy", None),
        ("gitea", "https://h", "https://h:8443/a/b", None),
        ("gitea", "https://h", "https://h/a/../b", None),
        ("gitea", "https://h", "file:///a/b", None),
        ("gitea", "https://h", "/srv/a/b", None),
    ],
)
def test_only_repositories_on_the_receivers_host_have_a_status_url(kind, api, repo, expected):
    url = statuses_url(Notification(type=kind, token=TOKEN, apiUrl=api), repo)
    assert url == (expected and f"{expected}/statuses")
