"""A poll that finds nothing new starts no process, and still sees all that git would."""

import threading

import pytest

from gitsync.model.errors import SourceError
from gitsync.source import process, readers
from gitsync.source.peek import listed_target
from tests.source.git_http import GitServer
from tests.source.helpers import app, refusal, text
from tests.support.repo import Repo

TOKEN = "a-token-for-polls"
ONE, TWO = "1" * 40, "2" * 40


@pytest.fixture
def started(monkeypatch):
    """The subcommand of each git that gitsync starts."""
    commands, real = [], process.started

    def noting(program, arguments, setup):
        commands.append(arguments[0])
        return real(program, arguments, setup)

    for module in (process, readers):
        monkeypatch.setattr(module, "started", noting)
    return commands


@pytest.fixture
def server(tmp_path, repo, monkeypatch):
    repo.commit({"a.yaml": "one"})
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("TOKEN", TOKEN)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    with GitServer(tmp_path, TOKEN) as server:
        server.keeps_alive = True
        yield server


def served(server, **fields):
    auth = {"token": {"env": "TOKEN"}, "caFile": str(server.ca_file)}
    return app(f"{server.url}/repo", auth=auth, **fields)


@pytest.mark.parametrize("ref", [None, "main", "v1"])
@pytest.mark.parametrize("way", ["file", "https"])
async def test_only_a_ref_that_has_moved_is_fetched(sources, repo, server, started, way, ref):
    repo.git("tag", "-am", "first", "v1")
    repo.git("branch", "main-2")
    followed = app(repo, ref=ref) if way == "file" else served(server, ref=ref)
    first = await sources.fetch(followed)
    started.clear()
    assert await sources.fetch(followed) is first
    repo.git("pack-refs", "--all")
    assert await sources.fetch(followed) is first
    assert set(started) <= {"config"}

    repo.commit({"a.yaml": "two"})
    repo.git("tag", "-fam", "second", "v1")
    assert text(await sources.fetch(followed)) == "two"


async def test_a_new_default_branch_is_followed(sources, repo, server):
    apps = app(repo), served(server)
    for each in apps:
        await sources.fetch(each)
    repo.git("switch", "-c", "next")
    repo.commit({"a.yaml": "two"})
    assert [text(await sources.fetch(each)) for each in apps] == ["two", "two"]


async def test_a_revoked_token_is_an_error_though_nothing_has_moved(sources, server):
    for _ in range(2):
        await sources.fetch(served(server))
    server.token = "another-token"
    assert "refused the credentials" in await refusal(sources.fetch(served(server)))


async def test_a_url_that_git_rewrites_is_left_to_git(sources, repo, server, tmp_path):
    repo.git("clone", ".", tmp_path / "elsewhere")
    elsewhere = Repo(tmp_path / "elsewhere")
    (tmp_path / "gitconfig").write_text(f'[url "{elsewhere.url}"]\ninsteadOf = {repo.url}\n')
    await sources.fetch(app(repo))
    elsewhere.commit({"a.yaml": "two"})
    assert text(await sources.fetch(app(repo))) == "two"


@pytest.mark.parametrize("setting", ["configuration", "variable"])
async def test_gits_own_http_settings_are_not_passed_by(
    sources, server, tmp_path, monkeypatch, started, setting
):
    if setting == "variable":
        monkeypatch.setenv("GIT_HTTP_USER_AGENT", "git/ours")
    else:
        (tmp_path / "gitconfig").write_text("[http]\nextraHeader = X-Team: shop\n")
    for _ in range(2):
        await sources.fetch(served(server))
    assert started.count("fetch") == 2


async def test_a_server_without_the_second_protocol_is_soon_left_to_git(sources, server):
    server.protocol_v2, counts = False, []
    for _ in range(3):
        before = server.requests
        assert text(await sources.fetch(served(server))) == "one"
        counts.append(server.requests - before)
    assert counts[2] < counts[1]


async def test_a_deleted_cache_is_filled_by_the_next_poll(sources, repo, cache, started):
    repo.commit({"a.yaml": "one"})
    await sources.fetch(app(repo))
    (cache / "git").rename(cache / "gone")
    await sources.fetch(app(repo))
    assert started.count("fetch") == 2


async def test_reads_in_a_row_share_a_process(sources, repo, started, monkeypatch):
    monkeypatch.setattr(readers, "IDLE_SECONDS", 600)
    repo.commit({f"{number}.yaml": str(number) for number in range(5)})
    snapshot = await sources.fetch(app(repo))
    assert [text(snapshot, f"{number}.yaml") for number in range(5)] == list("01234")
    assert started.count("cat-file") == 1


async def test_a_read_that_is_refused_halfway_does_not_disturb_the_next(sources, repo):
    repo.commit({"a.yaml": "small", "large.yaml": "x" * 1000})
    snapshot = await sources.fetch(app(repo))
    with pytest.raises(SourceError, match="over the limit"):
        snapshot.tree.read(["large.yaml", "a.yaml"], 100)
    assert text(snapshot) == "small"


def lines(*texts):
    return b"".join(b"%04x%s\n" % (len(each) + 5, each.encode()) for each in texts)


@pytest.mark.parametrize(
    ("answer", "target"),
    [
        (lines(f"{ONE} refs/heads/main", f"{TWO} refs/heads/main-2") + b"0000", ONE),
        (lines(f"{TWO} refs/heads/main-2") + b"0000", None),
        (lines(f"{ONE} refs/heads/main"), None),
        (lines(f"{ONE} refs/heads/main-2")[:-3], None),
        (lines(f"{ONE} refs/heads/main", "ERR overloaded") + b"0000", None),
        (b"<html>Sign in</html>", None),
        (b"", None),
    ],
)
def test_only_a_whole_answer_counts(answer, target):
    assert listed_target(answer, "refs/heads/main") == target


def test_a_job_that_starts_no_process_still_ends_at_its_deadline():
    never = threading.Event()
    with process.Job("repo", 0.01) as job, pytest.raises(SourceError, match="no result within"):
        job.call(never.wait)
    never.set()
