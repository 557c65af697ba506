import os
import shutil

import pytest

from gitsync.model.errors import SourceError
from gitsync.source.directory import from_bytes, read_directory
from tests.source.helpers import app, refusal, text


@pytest.fixture
def folder(repo):
    repo.commit({"a.yaml": "one", "base/b.yaml": "two"})
    return repo.path


def test_the_revision_follows_content_not_place(folder, tmp_path):
    first = read_directory(folder)
    assert first.commit.revision.startswith("sha256:")
    assert read_directory(shutil.copytree(folder, tmp_path / "copy")).commit == first.commit
    (folder / "a.yaml").write_text("uno")
    second = read_directory(folder)
    assert second.commit != first.commit
    assert second.tree.entry("base") == first.tree.entry("base")


def test_tool_folders_and_pipes_are_left_out_and_huge_files_are_not_read(folder):
    for name in ("node_modules/x.yaml", ".venv/x.yaml", "env/pyvenv.cfg", "env/x.yaml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    os.mkfifo(folder / "pipe.yaml")
    (folder / "disk.img").touch()
    os.truncate(folder / "disk.img", 2**40)
    tree = read_directory(folder).tree
    assert list(tree.children("")) == ["a.yaml", "base", "disk.img", "env"]
    assert not tree.children("env")
    with pytest.raises(SourceError, match=r"disk\.img: .* over the limit"):
        tree.read(["disk.img"], 2**20)


def test_links_are_not_followed(folder):
    (folder / "loop").symlink_to("./")
    snapshot = read_directory(folder)
    assert (snapshot.tree.entry("loop").kind, text(snapshot, "loop")) == ("link", "./")
    assert snapshot.tree.entry("loop/a.yaml") is None


@pytest.mark.parametrize("size", [3, 2**20])
def test_a_file_that_changed_since_the_snapshot_is_not_read(folder, size):
    (folder / "data").write_text("x" * size)
    snapshot = read_directory(folder)
    assert len(text(snapshot, "data")) == size
    (folder / "data").write_text("x" * (size + 1))
    with pytest.raises(SourceError, match="changed while"):
        text(snapshot, "data")


def test_a_missing_directory_is_an_error_not_an_empty_tree(tmp_path):
    with pytest.raises(SourceError, match="No such file"):
        read_directory(tmp_path / "typo")


def test_standard_input_is_one_file():
    assert text(from_bytes(b"one"), "stdin.yaml") == "one"
    assert from_bytes(b"one").commit == from_bytes(b"one").commit != from_bytes(b"two").commit


async def test_a_directory_is_a_source_without_history(sources, folder):
    first = await sources.fetch(app(folder))
    assert await sources.fetch(app(folder)) is first
    (folder / "a.yaml").write_text("edited")
    assert text(await sources.fetch(app(folder))) == "edited"
    assert "keeps no history" in await refusal(sources.at(app(folder), first.commit.revision))
    assert text(await sources.fetch(app(folder, ref="main"))) == "one"
