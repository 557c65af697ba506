"""The JSON Schema of the configuration file, for editors."""

from typing import Any

from gitsync.config.settings import Settings
from gitsync.config.stages import NOT_OF_A_STAGE


def configuration_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema()
    app = schema["$defs"]["App"]
    # Anything but the name may come from `defaults`.
    del app["required"]
    overridden = {key: each for key, each in app["properties"].items() if key not in NOT_OF_A_STAGE}
    schema["$defs"]["Stage"]["properties"] |= overridden
    schema["properties"]["defaults"] = {
        "$ref": "#/$defs/App",
        "description": "Settings for every app that does not give its own. Mappings merge.",
    }
    schema["properties"]["apps"]["items"]["required"] = ["name"]
    schema["properties"]["apps"]["description"] = "What to sync."
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "gitsync configuration",
    }
