import asyncio
import subprocess

import pytest

from gitsync.model.commit import Commit
from gitsync.model.errors import SourceError
from gitsync.source.single_flight import SingleFlight
from gitsync.source.sources import source_key
from tests.source.helpers import add_commits, app, refusal, text
from tests.support.repo import Repo


async def test_a_snapshot_holds_the_commit_its_files_and_its_parents(sources, repo, events):
    first = repo.commit({"a.yaml": "one"})
    (repo.path / "link").symlink_to("a.yaml")
    (repo.path / "run").touch(0o755)
    second = repo.commit({"dir/é b.yaml": "two", "dir.yaml": ""}, "Add b\n\nBecause.")
    snapshot = await sources.fetch(app(repo))
    assert snapshot.commit == Commit(second, "gitsync tests", "Add b")
    assert snapshot.parents == {second: (first,), first: ()}
    assert [(name, entry.kind) for name, entry in snapshot.tree.children("").items()] == [
        ("a.yaml", "file"),
        ("dir", "directory"),
        ("dir.yaml", "file"),
        ("link", "link"),
        ("run", "executable"),
    ]
    assert snapshot.tree.read(["dir/é b.yaml", "link", "run", "dir.yaml"], 9) == [b"two", b"a.yaml", b"", b""]
    assert [(event.repo, event.error) for event in events] == [(repo.url, "")]
    with pytest.raises(SourceError, match=r"a\.yaml: its 3 bytes are over the limit of 2"):
        snapshot.tree.read(["run", "a.yaml"], 2)
    with pytest.raises(SourceError, match="no such file"):
        text(snapshot, "dir")


async def test_many_files_are_read_in_one_go(sources, repo):
    files = {f"d{number % 150}/{number}.yaml": f"{number}\n" * 100 for number in range(400)}
    repo.commit(files)
    tree = (await sources.fetch(app(repo))).tree
    assert tree.read(list(files), 1000) == [content.encode() for content in files.values()]


async def test_a_ref_that_has_not_moved_gives_the_identical_snapshot(sources, repo):
    repo.commit({"a.yaml": "one"})
    first = await sources.fetch(app(repo))
    assert await sources.fetch(app(repo)) is first
    repo.commit({"a.yaml": "two"})
    assert (text(await sources.fetch(app(repo))), text(first)) == ("two", "one")


@pytest.mark.parametrize("ref", ["old", "refs/heads/old", "light", "annotated", "refs/pull/1/head", 40, 7])
async def test_every_kind_of_ref_resolves(sources, repo, ref):
    wanted = repo.commit({"a.yaml": "one"})
    repo.git("branch", "old")
    repo.git("tag", "light")
    repo.git("tag", "-am", "release", "annotated")
    repo.git("update-ref", "refs/pull/1/head", wanted)
    repo.commit({"a.yaml": "two"})
    pinned = app(repo, ref=wanted[:ref] if isinstance(ref, int) else ref)
    snapshot = await sources.fetch(pinned)
    assert (snapshot.commit.revision, text(snapshot)) == (wanted, "one")
    assert await sources.fetch(pinned) is snapshot


async def test_a_tag_cannot_stand_in_for_a_branch(sources, repo):
    repo.commit({"a.yaml": "tag"})
    repo.git("tag", "main")
    repo.commit({"a.yaml": "branch"})
    assert text(await sources.fetch(app(repo, ref="main"))) == "branch"


async def test_resets_force_pushes_and_moved_tags_are_followed(sources, repo):
    first, second = repo.commit({"a.yaml": "one"}), repo.commit({"a.yaml": "two"})

    async def follows(revision, content):
        repo.git("tag", "-fam", "release", "v1")
        for ref in ("main", "v1", None):
            snapshot = await sources.fetch(app(repo, ref=ref))
            assert (snapshot.commit.revision, text(snapshot)) == (revision, content)

    await follows(second, "two")
    repo.git("reset", "--hard", first)
    await follows(first, "one")
    await follows(repo.commit({"a.yaml": "three"}), "three")


async def test_a_deleted_branch_is_an_error_until_it_returns(sources, repo, events):
    repo.commit({"a.yaml": "one"})
    repo.git("branch", "prod")
    await sources.fetch(app(repo, ref="prod"))
    repo.git("branch", "-D", "prod")
    assert "no branch or tag named 'prod'" in await refusal(sources.fetch(app(repo, ref="prod")))
    assert "prod" in events[-1].error
    repo.git("branch", "prod")
    assert text(await sources.fetch(app(repo, ref="prod"))) == "one"


async def test_failures_name_their_cause(sources, repo, tmp_path):
    assert "is empty" in await refusal(sources.fetch(app(repo)))
    repo.commit({})
    assert "no such repository" in await refusal(sources.fetch(app((tmp_path / "typo").as_uri())))
    assert "neither a directory nor" in await refusal(sources.fetch(app(tmp_path / "typo")))
    assert "has no commit" in await refusal(sources.fetch(app(repo, ref="1" * 40)))
    assert "not a valid ref" in await refusal(sources.fetch(app(repo, ref="--all")))
    assert "not a commit" in await refusal(sources.at(app(repo), "main"))


async def test_a_commit_older_than_the_cached_history_is_fetched(sources, repo):
    first = repo.commit({"a.yaml": "first"})
    second = repo.commit({"a.yaml": "second"})
    add_commits(repo, [b"%d" % number for number in range(250)])
    assert len((await sources.fetch(app(repo))).parents) == 200
    assert text(await sources.at(app(repo), first)) == "first"
    assert text(await sources.fetch(app(repo, ref=second[:8]))) == "second"


async def test_a_shallow_clone_can_be_the_source(sources, repo, tmp_path):
    repo.commit({"a.yaml": "one"})
    repo.commit({"a.yaml": "two"})
    repo.git("clone", "--depth=1", repo.url, tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    assert text(await sources.fetch(app(clone))) == "two"
    clone.commit({"a.yaml": "three"})
    assert text(await sources.fetch(app(clone))) == "three"


async def test_a_name_that_would_leave_the_checkout_is_refused(sources, repo):
    repo.commit({"a.yaml": "one"})
    listing = f"040000 tree {repo.git('rev-parse', 'HEAD^{tree}')}\t..\n"
    tree = subprocess.check_output(["git", "mktree"], cwd=repo.path, input=listing, text=True).strip()
    repo.git("update-ref", "HEAD", repo.git("commit-tree", "-m", "up", tree))
    assert "named '..'" in await refusal(sources.fetch(app(repo)))


async def test_the_variables_of_a_git_hook_do_not_redirect_the_fetch(sources, repo, tmp_path, monkeypatch):
    repo.commit({"a.yaml": "one"})
    for name in ("GIT_DIR", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(tmp_path / "theirs"))
    assert text(await sources.fetch(app(repo))) == "one"
    assert not (tmp_path / "theirs").exists()


async def test_apps_of_one_source_share_a_fetch(sources, repo, events):
    repo.commit({"a.yaml": "one"})
    apps = [app(repo, path=f"team-{number}") for number in range(100)]
    assert len(set(map(source_key, [*apps, app(repo, ref="main"), app(repo, submodules=True)]))) == 3
    assert len(set(map(id, await asyncio.gather(*map(sources.fetch, apps))))) == 1
    assert len(events) == 1


async def test_a_caller_never_gets_a_flight_that_began_before_it_and_may_leave_alone():
    flights, began, release, runs = SingleFlight(), asyncio.Event(), asyncio.Event(), []

    async def work():
        runs.append(None)
        began.set()
        await release.wait()
        return len(runs)

    early = asyncio.create_task(flights.join(work))
    await began.wait()
    late, later, impatient = (asyncio.create_task(flights.join(work)) for _ in range(3))
    await asyncio.sleep(0)
    impatient.cancel()
    release.set()
    assert await asyncio.gather(early, late, later) == [1, 2, 2]
