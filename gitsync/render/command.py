"""A program that the configuration names, run on a copy of the repository."""

import asyncio
import os
import posixpath
import re

from gitsync.config.rendering import Command
from gitsync.model.errors import ManifestError, UsageError
from gitsync.model.yamltext import load_documents
from gitsync.render.checkout import Checkout, Found, refusal
from gitsync.render.damage import damage_in
from gitsync.render.job import Job
from gitsync.render.output import from_file, read_output
from gitsync.render.plain import matcher
from gitsync.render.reads import Kind, Subject
from gitsync.render.result import Part
from gitsync.render.workspace import Layout, workspace
from gitsync.source.listing import join
from gitsync.tools.locations import find_program

# A command may call any host, so commands share a limit of their own.
_UNKNOWN_HOST = "commands"


async def run_command(job: Job, command: Command, start: Found) -> Part:
    app, (program, *arguments) = job.app, command.command
    if not command.trusted:
        raise UsageError(
            f"The renderer of {app.name} would run the repository's code with gitsync's own rights. "
            "If you trust everyone who can push to it, set `renderer.trusted: true`."
        )
    directory = start.path if start.is_directory else posixpath.dirname(start.path)
    layout = await job.checkout.in_thread(_copy, job.checkout, directory, command.inputs, app.exclude)
    job.damaged += (await asyncio.to_thread(damage_in, layout.files)).values()
    env = {"PATH": os.environ.get("PATH", os.defpath), "GITSYNC_APP": job.app_name}
    env |= {"GITSYNC_NAMESPACE": app.namespace or "", **command.env}
    name, shown = posixpath.basename(program), directory or "."
    with job.reads.reading(Subject(Kind.COMMAND, name)):
        async with workspace(layout, hosts=[_UNKNOWN_HOST]) as space:
            (space.root / directory).mkdir(parents=True, exist_ok=True)
            found = program if "/" in program or "PATH" in command.env else find_program(program)
            done = await space.run([found, *arguments], directory, env, timeout=command.timeout)
        if done.returncode:
            fix = "Run it in that folder to see more."
            if script := _script_with_crlf(layout, " ".join([*command.command, done.stderr])):
                fix = f"{script} has CRLF line endings. Save it with LF."
            raise refusal(shown, f"{name} failed: {space.complaint(done)}", fix)
    part = await asyncio.to_thread(read_output, job, done.stdout, name, lambda each: from_file(each, shown))
    if not (part.manifests or part.problems) and not await asyncio.to_thread(
        load_documents, done.stdout, name
    ):
        # A script that wrote to a file, or lost an error in a pipe, must not prune the app.
        fix = "Have it print them to standard output; to mean none, print []."
        raise refusal(shown, f"{name} printed no objects", fix)
    return part


def _script_with_crlf(layout: Layout, mentions: str) -> str | None:
    """The system takes the CR for part of the interpreter's name, and a shell for part of each command."""
    names = set(re.findall(r"[\w.-]+", mentions))
    for path, data in layout.files.items():
        is_script = path.endswith((".sh", ".bash")) or (path in layout.executables and data.startswith(b"#!"))
        if is_script and posixpath.basename(path) in names and re.match(rb".*\r\n", data):
            return path
    return None


def _copy(
    checkout: Checkout, directory: str, inputs: tuple[str, ...] | None, exclude: tuple[str, ...]
) -> Layout:
    excluded = matcher(exclude) or (lambda _: False)
    wanted = ("",) if inputs is None else (directory, *inputs)
    pending = [checkout.require("", path, "`renderer.inputs`") for path in wanted]
    for found in pending:
        if found.is_directory:
            checkout.children(found.path)
    named = tuple(join(found.path, "") for found in pending) if inputs is not None else join(directory, "")
    layout, paths = Layout(), set()
    while pending:
        path, entry = pending.pop()
        if entry.kind == "directory":
            children = checkout.tree.children(path)
            checkout.count(len(children), path)
            pending += (Found(join(path, name), child) for name, child in children.items())
        elif entry.kind in ("link", "submodule"):
            try:
                checkout.find(path)
            except ManifestError:
                # Leaving out what the command was pointed at could prune objects. The rest is others'.
                if path.startswith(named) and not excluded(path.removeprefix(join(directory, ""))):
                    raise
        else:
            paths.add(path)
            if entry.kind == "executable":
                layout.executables.add(path)
    layout.files = dict(zip(ordered := sorted(paths), checkout.read(ordered), strict=True))
    layout.links = checkout.links
    return layout
