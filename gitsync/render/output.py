"""From what a program printed to objects."""

from dataclasses import replace

from gitsync.model.errors import ManifestError
from gitsync.model.fields import differing_paths, format_path
from gitsync.model.objects import Manifest, ObjectId, Origin
from gitsync.model.yamltext import load_documents
from gitsync.render.checks import is_never_applied
from gitsync.render.damage import copied_damage
from gitsync.render.documents import Tracer, collect
from gitsync.render.hook_names import steady_hook_names
from gitsync.render.job import Job
from gitsync.render.public import note_generated
from gitsync.render.result import Part
from gitsync.render.sops import ciphertext_problems, scalars
from gitsync.render.substitute import QuotedFields, variables_of

MAX_FIELDS_NAMED = 5


def read_output(
    job: Job, stdout: bytes, program: str, trace: Tracer, quoted: QuotedFields | None = None
) -> Part:
    """Blocks."""
    try:
        documents = load_documents(stdout, f"the output of {program}")
    except ManifestError as error:
        copied = copied_damage(job.damaged, [stdout.decode(errors="replace")])
        return Part(problems=tuple(copied or error.problems))
    texts = (value for each in documents for _, value in scalars(each.value) if isinstance(value, str))
    if job.damaged and (copied := copied_damage(job.damaged, texts)):
        return Part(problems=tuple(copied))
    part = collect(documents, program, variables_of(job.app), trace, quoted)
    part.problems += tuple(ciphertext_problems(part.manifests, stdout))
    note_generated(job, part.manifests)
    return part


def from_file(manifest: Manifest, file: str) -> Manifest:
    return replace(manifest, origin=Origin(file), line_of=None)


def mark_unstable(part: Part, again: Part, app: str, folder: str) -> None:
    """Notes on each object the fields in which a second render of the same files differs.

    `folder` tells apart the builds of one app, and is empty for the one at its path.
    """
    steady_hook_names(part, again, f"{app}/{folder}")
    # A hook that is never applied may share its name with one that is.
    pairs = zip(again.ids, again.manifests, strict=True)
    twins = {identity: each for identity, each in pairs if not is_never_applied(each)}
    for index, (identity, manifest) in enumerate(zip(part.ids, part.manifests, strict=True)):
        if not identity.name or is_never_applied(manifest):
            continue
        if (twin := twins.get(identity)) is None:
            part.notices += (
                f"{manifest.origin}: this {identity.kind} gets a new name on every render, "
                "so each render replaces it. Give it a fixed name.",
            )
        elif paths := tuple(differing_paths(manifest.body, twin.body)):
            part.manifests[index] = replace(manifest, unstable=paths, redrawn=twin.body)


def unstable_notice(manifest: Manifest) -> str:
    named = ", ".join(map(format_path, manifest.unstable[:MAX_FIELDS_NAMED]))
    if (more := len(manifest.unstable) - MAX_FIELDS_NAMED) > 0:
        named += f" and {more} more"
    return (
        f"{manifest.origin}: {ObjectId.of(manifest.body)}: the chart gives {named} a new value on every "
        "render, so the live value is kept, even if Git changes a part of it. "
        "To change it from Git, set it in the chart's values."
    )
