"""Every page's links resolve, its YAML is valid, and its commands are ones that gitsync takes."""

import inspect
import re
import runpy
import textwrap
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer

from gitsync.cli.main import COMMANDS, application_for
from gitsync.config.load import parse_settings, read_app
from gitsync.config.schema import configuration_schema
from gitsync.controller.reconcile import Reconciler
from gitsync.model import marks
from gitsync.model.errors import GitsyncError
from gitsync.model.events import AlertKind
from gitsync.model.yamltext import dump_yaml, load_documents
from tests.docs import manual

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
PROGRAM = typer.main.get_command(application_for(""))
APP = {"name": "shop", "repo": "https://git.example.com/acme/deploy.git"}
# The top of an object, or of a part of one. All other YAML is taken for configuration.
MANIFEST_KEYS = {"apiVersion", "kind", "metadata", "spec"}
TOP_LEVEL = configuration_schema()["properties"].keys()
MARKS = {each for each in vars(marks).values() if isinstance(each, str)} | {"gitsync.dev/image"}


@each_page
def test_links_resolve(page):
    broken = []
    for link in manual.links(page):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            found = url.scheme == "https"
        else:
            found = target.exists() and (not url.fragment or url.fragment in manual.anchors(target))
        broken += [] if found else [link]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *others = manual.PAGES
    linked = {manual.ROOT / urlsplit(link).path for link in manual.links(readme)}
    assert [page.name for page in others if page not in linked] == []


def fault_in(example):
    """Why gitsync would refuse this piece of YAML, or None."""
    try:
        for document in load_documents(example.encode(), "example.yaml"):
            shown = document.value
            if document.warnings:
                return document.warnings[0]
            if shown.get("kind") == "App":
                app, faults = read_app(APP | shown["metadata"] | shown["spec"], as_written=True)
                return None if app and not faults and shown["apiVersion"] == "gitsync.dev/v1" else str(faults)
            if manual.is_workflow(shown) or MANIFEST_KEYS & shown.keys():
                if unknown := set(re.findall(r"gitsync\.dev/[a-z-]+(?=:)", example)) - MARKS:
                    return f"gitsync does not read {unknown}"
            else:
                whole = {"apps": [APP]} | shown if TOP_LEVEL & shown.keys() else {"apps": [APP | shown]}
                parse_settings(dump_yaml(whole).encode(), Path("gitsync.yaml"))
    except GitsyncError as error:
        return str(error)
    return None


@each_page
def test_yaml_examples_are_valid(page):
    for example in manual.blocks(page, "yaml"):
        assert fault_in(example.replace("...", "")) is None, example  # Dots shorten a long key.


@pytest.mark.parametrize(
    "example",
    [
        "intervall: 1m",
        "apps: [{name: shop}]",
        "metadata: {name: [",
        "metadata: {name: a, name: b}",
        "metadata: {annotations: {gitsync.dev/wavy: '1'}}",
        "{apiVersion: gitsync.dev/v1, kind: App, metadata: {name: shop}, spec: {pat: shop}}",
    ],
)
def test_a_wrong_example_is_found(example):
    assert fault_in(example)


def command_of(arguments):
    """The command that the first words name, and the other words."""
    command = PROGRAM
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def options_of(command):
    return {name for each in command.params for name in each.opts if name.startswith("-")}


@each_page
def test_shown_commands_are_whole_and_valid(page):
    for arguments in manual.shown_commands(page):
        # A variable stands for a value that any option takes.
        command, rest = command_of(["abcdef0" if "$" in word else word for word in arguments])
        if command is PROGRAM or "--help" in rest:  # Parsing these would carry them out.
            assert set(rest) <= options_of(command) | {"--help"}
        else:
            command.make_context("gitsync", rest)


@each_page
def test_mentioned_commands_and_their_options_exist(page):
    for arguments in manual.mentioned_commands(page):
        command, rest = command_of(arguments)
        used = {word.partition("=")[0] for word in rest if re.match("--?[a-z]", word)}
        assert used <= options_of(command) | {"--help"}, arguments


def test_the_reference_is_current():
    for path, text in runpy.run_path(manual.ROOT / "scripts/write_reference.py")["pages"]().items():
        assert path.read_text() == text, "run: python scripts/write_reference.py"


def test_the_reference_names_every_setting_command_and_option():
    settings, commands = (
        (manual.ROOT / "docs" / name).read_text() for name in ("settings.md", "commands.md")
    )
    schema = configuration_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    assert {key for key in keys if f"| `{key}` |" not in settings} == set()
    assert [name for name in COMMANDS if f"## `{name}" not in commands] == []
    options = {option for name in COMMANDS for option in options_of(PROGRAM.commands[name])}
    assert {each for each in options if not re.search(rf"[` ]{each}\b", commands)} == set()


def test_the_manual_names_every_kind_of_alert():
    text = (manual.ROOT / "docs/notifications.md").read_text()
    assert [kind for kind in AlertKind if f"\n| `{kind}` |" not in text] == []


def test_the_architecture_page_shows_the_real_reconcile():
    source = textwrap.dedent(inspect.getsource(Reconciler._reconcile))
    assert f"```python\n{source}```" in (manual.ROOT / "docs/architecture.md").read_text()
