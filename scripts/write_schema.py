"""Rewrites config/gitsync.schema.json from the settings' models."""

import json
from pathlib import Path

from gitsync.config.schema import configuration_schema

path = Path(__file__).parent.parent / "config" / "gitsync.schema.json"
path.write_text(json.dumps(configuration_schema(), indent=2) + "\n", encoding="utf-8")
