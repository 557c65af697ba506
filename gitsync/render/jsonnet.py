"""Evaluates a Jsonnet file, for an app with `argocd`."""

import posixpath
import re
import sys
from pathlib import Path

import orjson

from gitsync.config.rendering import Jsonnet
from gitsync.model.yamltext import decode
from gitsync.render.checkout import Checkout, inside, refusal
from gitsync.render.job import Job
from gitsync.render.output import from_file, read_output
from gitsync.render.result import Part
from gitsync.render.workspace import Layout, workspace

_PROGRAM = Path(__file__).with_name("jsonnet_program.py")
# An import can only name a literal. One that this misses is not found, and fails the render.
_IMPORT = re.compile(r"""\bimport(?P<raw>str|bin)?\s*@?["'](?P<path>[^"'\n]+)""")


async def evaluate(job: Job, file: str, base: str) -> Part:
    settings = job.app.argocd.jsonnet if job.app.argocd else Jsonnet()
    libraries = [inside("", each.lstrip("/"), "`argocd.jsonnet.libs`") for each in settings.libs]
    folders = [*libraries[::-1], base]
    layout = await job.checkout.in_thread(_with_imports, job.checkout, file, folders)
    variables: dict[str, dict[str, str]] = {}
    for sort, given in (("ext", settings.ext_vars), ("tla", settings.tlas)):
        for each in given:
            variables.setdefault(f"{sort}_{'codes' if each.code else 'vars'}", {})[each.name] = each.value
    request = orjson.dumps({"file": file, "folders": folders, "variables": variables})
    async with job.turns, workspace(layout) as space:
        done = await space.run([sys.executable, "-P", _PROGRAM], stdin=request)
        if done.returncode:
            raise refusal(file, f"jsonnet failed: {space.complaint(done)}", "Correct it.")
    return await job.checkout.in_thread(
        read_output, job, done.stdout, "jsonnet", lambda each: from_file(each, file)
    )


def _with_imports(checkout: Checkout, file: str, folders: list[str]) -> Layout:
    layout, pending, scanned = Layout({file: checkout.read_named("", file, file)[1]}), [file], {file}
    while pending:
        for found in _IMPORT.finditer(decode(layout.files[importer := pending.pop()])):
            places = (
                posixpath.normpath(posixpath.join(each, found["path"]))
                for each in (posixpath.dirname(importer), *folders)
            )
            files = (
                (path, checkout.find(path)) for path in places if path.partition("/")[0] not in ("", "..")
            )
            if path := next((path for path, each in files if each and not each.is_directory), None):
                if path not in layout.files:
                    layout.files[path] = checkout.read_named("", path, importer)[1]
                if not found["raw"] and path not in scanned:
                    scanned.add(path)
                    pending.append(path)
    return layout
