import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from gitsync.config.load import load_settings, parse_settings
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


def test_the_manual_names_every_setting_and_its_examples_load():
    manual = (FOLDER.parent / "docs" / "configuration.md").read_text()
    schema = configuration_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    assert {key for key in keys if not re.search(rf"\b{key}\b", manual)} == set()
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        assert parse_settings(example.encode(), Path("configuration.md")).apps
