"""Rewrites docs/settings.md from the settings' docstrings, and docs/commands.md from the commands' help."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import EnumType
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
import yaml

from gitsync.cli.main import application_for
from gitsync.config.base import Section
from gitsync.config.schema import configuration_schema
from gitsync.config.stages import Stage
from gitsync.model.durations import format_duration

ROOT = Path(__file__).parent.parent
# An option that this many commands have is described once.
SHARED_BY = 3

SETTINGS = """\
# Settings

This page lists every key of the configuration file, and [Configuration](configuration.md) explains the file.
`scripts/write_reference.py` generates it from the docstrings in `gitsync/config`.
"""
COMMANDS = """\
# Commands

This page lists every command and option, and [The command line](cli.md) has examples.
`scripts/write_reference.py` generates it from the commands' `--help`.

Results go to standard output, and progress and errors to standard error. Unless its entry says otherwise,
a command exits 0 on success, 1 if it fails or is refused, and 2 for a wrong call, a bad configuration or an
unreachable cluster. `gitsync --version` prints the version.
"""
STATUS = """\
## The JSON of status

`gitsync status -o json` and [the dashboard's API](dashboard.md#the-json-api) give the same `Apps` object.
It may gain fields, and loses none.
"""
_WORDS = {"string": "text", "boolean": "boolean", "integer": "number", "object": "mapping"}
_TITLES = {"App": "An app", "SecretRef": "A secret", "Selector": "A selector"}

Schema = dict[str, Any]


def one_line(text: str) -> str:
    """With variables and example addresses as code, which Markdown would otherwise act on."""
    return re.sub(
        r"(`[^`]*`)|(https://\S*\w|\$\w+)", lambda it: it[1] or f"`{it[2]}`", " ".join(text.split())
    )


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
    return "\n".join(
        [f"| {' | '.join(headers)} |", "|---" * len(headers) + "|", *map("| {} |".format, lines)]
    )


def link(text: str, title: str) -> str:
    return f"[{text}](#{re.sub(r'[^a-z -]', '', title.lower()).replace(' ', '-')})"


def code(values: Iterable[object]) -> str:
    return ", ".join(f"`{each}`" for each in values)


def type_of(field: Schema, models: Schema, titles: dict[str, str]) -> str:
    if name := field.get("$ref", "").rpartition("/")[2]:
        if name not in titles:
            return type_of(models[name], models, titles)
        return link({"SecretRef": "secret"}.get(name, "mapping"), titles[name])
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return code(choices)
    if "anyOf" in field:
        options = (type_of(each, models, titles) for each in field["anyOf"] if each.get("type") != "null")
        return " or ".join(dict.fromkeys(options))
    if "examples" in field:
        return "duration"
    if field["type"] == "array":
        return f"list of {type_of(field['items'], models, titles)}".replace("mapping]", "mappings]")
    if keys := field.get("propertyNames", {}).get("enum"):
        return f"mapping with {code(keys)}"
    kinds = field["type"] if isinstance(field["type"], list) else [field["type"]]
    return " or ".join(_WORDS.get(each, each) for each in kinds)


def default_of(field: Schema) -> str:
    default = field.get("default")
    if default in (None, "", []) or isinstance(default, dict):
        return ""
    if "examples" in field:
        return code([format_duration(default)]) if default else ""
    return code(default if isinstance(default, list) else [json.dumps(default).strip('"')])


def sections(model: Schema, models: Schema, path: str, titles: dict[str, str]) -> None:
    """Gives each model below this one a title: the path of keys under which it first appears."""
    for key, field in model["properties"].items():
        for name in re.findall(r"#/\$defs/(\w+)", json.dumps(field)):
            if name not in titles and "properties" in models[name]:
                titles[name] = _TITLES.get(name, f"`{path}{key}`")
                sections(models[name], models, "" if name == "App" else f"{path}{key}.", titles)


def subclasses(base: type) -> Iterator[type]:
    for each in base.__subclasses__():
        yield from (each, *subclasses(each))


def settings_page() -> str:
    schema = configuration_schema()
    models, titles = schema["$defs"], {"Settings": "The top level", "App": _TITLES["App"]}
    # A stage's description says that it takes an app's settings, so they are not listed again.
    stage = models["Stage"]["properties"]
    models["Stage"]["properties"] = {
        field.alias: stage[field.alias] for field in Stage.model_fields.values() if field.alias in stage
    }
    sections(models["App"], models, "", titles)
    sections(schema, models, "", titles)
    models = models | {"Settings": schema}
    classes: dict[str, Any] = {each.__name__: each for each in subclasses(Section)}
    parts = [SETTINGS]
    for name, title in titles.items():
        model, base = models[name], classes[name].__base__.__name__
        own = set(model["properties"])
        parts += [
            f"## {title}\n",
            *([one_line(model["description"]) + "\n"] if "description" in model else []),
        ]
        if base in titles:
            own -= models[base]["properties"].keys()
            parts.append(
                f"It takes the keys of {link(titles[base].replace('A ', 'a '), titles[base])}, and these:\n"
            )
        rows = (
            [
                f"`{key}`",
                type_of(field, models, titles),
                "required" if key in model.get("required", ()) else default_of(field),
                one_line(field["description"]),
            ]
            for key, field in model["properties"].items()
            if key in own
        )
        parts.append(table(("Key", "Type", "Default", "Meaning"), rows) + "\n")
    return "\n".join(parts)


def commands_of(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def row_of(parameter: Any) -> tuple[str, str]:
    kind = parameter.type_descriptor.annotation
    is_choice = get_origin(kind) is Literal or isinstance(kind, EnumType)
    choices = "|".join(get_args(kind) or kind) if is_choice else ""
    value = choices or parameter.metavar or parameter.name.upper()
    meaning = one_line(parameter.help)
    if isinstance(parameter.show_default, str):
        meaning += f" The default is {parameter.show_default}."
    elif parameter.default:
        meaning += f" The default is `{parameter.default}`."
    if parameter.param_type_name == "argument":
        return f"`{value}`", meaning
    names = ", ".join(sorted(parameter.opts, key=len))
    return f"`{names}{'' if parameter.is_flag else f' {value}'}`", meaning + " Required." * parameter.required


def commands_page() -> str:
    commands = dict(commands_of(typer.main.get_command(application_for(""))))
    rows = {name: [row_of(each) for each in it.params if not each.hidden] for name, it in commands.items()}
    uses = Counter(row for each in rows.values() for row in each if row[0].startswith("`-"))
    # One name may mean two things, so only its commonest meaning is shared.
    shared = dict(row for row, count in reversed(uses.most_common()) if count >= SHARED_BY)
    parts = [COMMANDS]
    for name, command in commands.items():
        own = [row for row in rows[name] if shared.get(row[0]) != row[1]]
        others = [re.search("--[a-z-]+", row[0])[0] for row in rows[name] if row not in own]
        parts += [f"## `{name}`\n", one_line(inspect.cleandoc(command.help)) + "\n"]
        parts += [table(("Takes", "Meaning"), own) + "\n"] if own else []
        parts += [f"{link('Shared options', 'Shared options')}: {code(others)}.\n"] if others else []
    parts += ["## Shared options\n", table(("Option", "Meaning"), sorted(shared.items())) + "\n"]
    return "\n".join([*parts, STATUS, *status_tables()])


def status_tables() -> Iterator[str]:
    models = yaml.safe_load((ROOT / "gitsync/dashboard/openapi.yaml").read_bytes())["components"]["schemas"]
    titles = {name: name for name in ("Apps", "App", "Stage", "Object", "ObjectId")}

    def rows(model: Schema, path: str) -> Iterator[list[str]]:
        for key, field in model.get("properties", {}).items():
            kind = re.sub(r"\[mappings?\]\(#(\w+)\)", r"[\1](#\1)", type_of(field, models, titles))
            yield [f"`{path}{key}`", kind, one_line(field.get("description", ""))]
            yield from rows(field, f"{path}{key}.")
            yield from rows(field.get("items", {}), f"{path}{key}[].")

    for name in titles:
        yield f"### {name}\n\n{table(('Field', 'Type', 'Meaning'), rows(models[name], ''))}\n"


def pages() -> dict[Path, str]:
    return {ROOT / "docs/settings.md": settings_page(), ROOT / "docs/commands.md": commands_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
