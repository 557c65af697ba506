"""What the README and docs/ show: blocks of code, command lines, links and headings."""

import re
import shlex
from functools import cache
from itertools import dropwhile, pairwise
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WALKS = [ROOT / "docs" / f"{name}.md" for name in ("first-app", "try-it", "staging-to-production", "on-call")]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page, *languages):
    return [each.content for each in _tokens(page) if each.type == "fence" and each.info in languages]


def steps(page):
    """Each block of commands, with the block of output that directly follows it, if there is one."""
    return [
        (each.content, after.content if after and after.info == "text" else "")
        for each, after in pairwise([*_tokens(page), None])
        if each.type == "fence" and each.info == "sh"
    ]


def links(page):
    return [target for each in _inline(page) if (target := each.attrs.get("href") or each.attrs.get("src"))]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    titles = (tokens[at + 1].content for at, each in enumerate(tokens) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def is_workflow(document):
    return isinstance(document, dict) and "jobs" in document


def shown_commands(page):
    """The arguments of each gitsync command in a block of code."""
    scripts = blocks(page, "sh", "bash", "shell")
    scripts += ("\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", each, re.M)) for each in blocks(page, "console"))
    for document in (each for block in blocks(page, "yaml") for each in yaml.safe_load_all(block)):
        for job in document["jobs"].values() if is_workflow(document) else ():
            scripts += (step.get("run", "") for step in job["steps"])
    lines = (line for script in scripts for line in script.replace("\\\n", " ").splitlines())
    return [arguments for line in lines if "gitsync" in line for arguments in _commands_in(line)]


def mentioned_commands(page):
    """The arguments of each gitsync command in running text, where it may be incomplete."""
    codes = (each.content for each in _inline(page) if each.type == "code_inline")
    return [
        each for code in codes if re.match("(kubectl )?gitsync [a-z-]", code) for each in _commands_in(code)
    ]


def _commands_in(line):
    words = shlex.shlex(line.replace(" 2>", " >"), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    commands = [[]]
    for word in words:
        if word and set(word) <= set(words.punctuation_chars):
            commands.append([])
        else:
            commands[-1].append(word)
    for command in commands:
        program, *arguments = list(dropwhile(lambda word: "=" in word or word == "kubectl", command)) or [""]
        if program == "gitsync" or program.endswith("bin/gitsync"):
            yield arguments
