"""Every page's links resolve, its configurations load, and its commands are ones that gitsync takes."""

import inspect
import re
import textwrap
from urllib.parse import unquote, urlsplit

import pytest
import typer
import yaml

from gitsync.cli.main import COMMANDS, application_for
from gitsync.config.load import parse_settings
from gitsync.config.schema import configuration_schema
from gitsync.controller.reconcile import Reconciler
from gitsync.model.yamltext import dump_yaml
from tests.docs import manual

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
PROGRAM = typer.main.get_command(application_for(""))
APP = {"name": "shop", "repo": "https://git.example.com/acme/deploy.git"}
# The top of an object, or of a part of one. All other YAML is taken for configuration.
MANIFEST_KEYS = {"apiVersion", "kind", "metadata", "spec"}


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


@each_page
def test_configurations_load(page):
    top_level = configuration_schema()["properties"].keys()
    for block in manual.blocks(page, "yaml"):
        for shown in yaml.safe_load_all(block.replace("...", "")):  # which shortens a long key
            if manual.is_workflow(shown) or MANIFEST_KEYS & set(shown):
                continue
            if isinstance(shown, list):
                shown = {"apps": [APP | each for each in shown]}
            whole = {"apps": [APP]} | shown if top_level & shown.keys() else {"apps": [APP | shown]}
            assert parse_settings(dump_yaml(whole).encode(), page).apps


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


def test_the_manual_names_every_command_and_option():
    text = "\n".join(page.read_text() for page in manual.PAGES)
    reference = (manual.ROOT / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in reference] == []
    options = (each for name in COMMANDS for each in PROGRAM.commands[name].params if each.opts[0][0] == "-")
    unnamed = {each.opts[0] for each in options if not any(re.search(rf"{o}\b", text) for o in each.opts)}
    assert unnamed == set()


def test_the_architecture_page_shows_the_real_reconcile():
    source = textwrap.dedent(inspect.getsource(Reconciler._reconcile))
    assert f"```python\n{source}```" in (manual.ROOT / "docs/architecture.md").read_text()
