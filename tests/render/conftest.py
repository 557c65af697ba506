import os
import shutil
import tempfile
from pathlib import Path

import pytest

from gitsync.render import workspace
from gitsync.tools.install import ensure_program
from tests.render.helpers import FileServer, Project, chart, run


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Also checks that no render, however it ended, left a temporary file."""
    on_disk, in_memory = tmp_path / "disk", tmp_path / "memory"
    on_disk.mkdir()
    in_memory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(on_disk))
    monkeypatch.setattr(workspace, "MEMORY_FOLDER", str(in_memory))
    monkeypatch.setenv("GITSYNC_CACHE_DIR", str(tmp_path / "cache"))
    yield Project(tmp_path / "project")
    assert [*on_disk.iterdir(), *in_memory.iterdir()] == []


@pytest.fixture(params=["helm3", "helm"])
def each_helm(request, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/helm").symlink_to(ensure_program(request.param))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A chart repository's files: `cache` at 1.0.0 and 1.1.0, which says its own version."""
    folder = tmp_path_factory.mktemp("published")
    source = Project(folder / "source")
    source.write(chart("cache", "said: {{ .Values.colour }} {{ .Chart.Version }}"))
    for version in ("1.0.0", "1.1.0"):
        run("helm", "package", source.path / "cache", f"--version={version}", cwd=folder)
    shutil.rmtree(source.path)
    run("helm", "repo", "index", folder)
    return folder


@pytest.fixture
def server(tmp_path, published):
    with FileServer(Path(shutil.copytree(published, tmp_path / "served"))) as running:
        yield running
