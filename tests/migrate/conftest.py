import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from gitsync.config.load import parse_settings
from gitsync.config.settings import Settings
from gitsync.migrate.convert import convert
from gitsync.migrate.inputs import read_files
from gitsync.model.yamltext import dump_yaml, load_documents
from gitsync.tools.install import ensure_program


class Imported(NamedTuple):
    text: str
    notes: list[str]
    settings: Settings

    def app(self, name):
        return next(app for app in self.settings.apps if app.name == name)

    def mentions(self, words):
        return any(words in note for note in self.notes)

    def parked(self):
        return {app.name for app in self.settings.apps if any(w.schedule == "* * * * *" for w in app.windows)}


@pytest.fixture
def imported(tmp_path):
    def imported(tool, *bodies):
        (tmp_path / "in.yaml").write_text("---\n".join(map(dump_yaml, bodies)))
        outcome = convert(tool, read_files([str(tmp_path / "in.yaml")]))
        text = outcome.text()
        assert all(f"# - {note}\n" in text for note in outcome.notes())
        return Imported(text, outcome.notes(), parse_settings(text.encode(), Path("/config/gitsync.yaml")))

    return imported


@pytest.fixture(scope="session")
def flux():
    """What the real CLI exports for `flux create ...`, with further keys for its spec."""

    def create(arguments, **spec):
        command = [ensure_program("flux"), "create", *arguments.split(), "--export"]
        (document,) = load_documents(subprocess.run(command, capture_output=True, check=True).stdout, "flux")
        return document.value | {"spec": document.value["spec"] | spec}

    return create
