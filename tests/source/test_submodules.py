from tests.source.helpers import add_submodule, app, refusal, text
from tests.support.repo import Repo


async def test_nested_submodules_are_grafted_at_their_recorded_commits(sources, repo, tmp_path):
    inner, lib = Repo(tmp_path / "inner"), Repo(tmp_path / "lib")
    lib.commit({"a.yaml": "library"})
    recorded = add_submodule(lib, "inner", inner.url, inner.commit({"dir/a.yaml": "inner"}))
    inner.commit({"dir/a.yaml": "later"})
    repo.commit({"a.yaml": "top", "other/b.yaml": ""})
    add_submodule(repo, "vendor/lib", "../lib", recorded)

    plain, grafted = [await sources.fetch(app(repo, submodules=wanted)) for wanted in (False, True)]
    assert plain.tree.entry("vendor/lib").kind == "submodule"
    assert grafted.tree.entry("vendor/lib/inner").kind == "directory"
    paths = ["vendor/lib/inner/dir/a.yaml", "a.yaml", "vendor/lib/a.yaml"]
    assert grafted.tree.read(paths, 99) == [b"inner", b"top", b"library"]
    # Renders are cached by these ids.
    assert grafted.tree.entry("vendor").id != plain.tree.entry("vendor").id
    assert grafted.tree.entry("other") == plain.tree.entry("other")
    assert await sources.fetch(app(repo, submodules=True)) is grafted

    add_submodule(repo, "vendor/lib", "../lib", lib.commit({"a.yaml": "newer"}))
    moved = await sources.fetch(app(repo, submodules=True))
    assert text(moved, "vendor/lib/a.yaml") == "newer"
    assert moved.tree.entry("vendor").id != grafted.tree.entry("vendor").id


async def test_a_submodule_commit_that_was_never_pushed_is_an_error(sources, repo, tmp_path):
    Repo(tmp_path / "lib").commit({})
    add_submodule(repo, "lib", "../lib", "1" * 40)
    message = await refusal(sources.fetch(app(repo, submodules=True)))
    assert message.startswith("submodule lib: ")
    assert "Check that it is pushed" in message
