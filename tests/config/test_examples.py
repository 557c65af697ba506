import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from gitsync.config.load import load_settings
from gitsync.config.schema import configuration_schema

FOLDER = Path(__file__).parents[2] / "config"


@pytest.mark.parametrize("example", sorted(FOLDER.glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_loads(example):
    assert load_settings(example).apps


def test_the_schema_is_current():
    stored = json.loads((FOLDER / "gitsync.schema.json").read_text())
    assert stored == configuration_schema(), "run: python scripts/write_schema.py"


def test_the_schema_takes_the_examples_and_refuses_a_typo():
    validator = Draft202012Validator(configuration_schema())
    for example in FOLDER.glob("*.yaml"):
        validator.validate(yaml.safe_load(example.read_bytes()))
    assert not validator.is_valid({"defaults": {"intervall": "1m"}})
    assert not validator.is_valid({"apps": [{"repo": "https://h/r"}]})
