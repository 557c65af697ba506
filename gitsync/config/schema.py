"""The JSON Schema of the configuration file, for editors."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gitsync.config.base import Section
from gitsync.config.settings import Settings
from gitsync.config.stages import NOT_OF_A_STAGE


class _Described(GenerateJsonSchema):
    """pydantic's own option for the fields' docstrings would parse them at every start of gitsync."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result, model = super().model_schema(schema), schema["cls"]
        for section in (each for each in reversed(model.__mro__) if issubclass(each, Section)):
            for name, text in _docstrings(section).items():
                if (key := model.model_fields[name].alias) in result["properties"]:
                    result["properties"][key]["description"] = text
        return result


def _docstrings(section: type) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(section)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def configuration_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema(schema_generator=_Described)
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
