import json
from pathlib import Path

import pytest

from gitsync.config.load import load_settings
from gitsync.config.schema import configuration_schema

FOLDER = Path(__file__).parents[2] / "config"


@pytest.mark.parametrize("example", sorted(FOLDER.glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_loads(example):
    assert load_settings(example).apps


def test_the_schema_is_current():
    stored = json.loads((FOLDER / "gitsync.schema.json").read_text())
    assert stored == configuration_schema(), "run: python scripts/write_schema.py"
