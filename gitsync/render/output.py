"""From what a program printed to objects."""

from dataclasses import replace

from gitsync.model.errors import ManifestError
from gitsync.model.objects import Manifest, Origin
from gitsync.model.yamltext import load_documents
from gitsync.render.damage import copied_damage
from gitsync.render.documents import Tracer, collect
from gitsync.render.job import Job
from gitsync.render.public import note_generated
from gitsync.render.result import Part
from gitsync.render.sops import ciphertext_problems, scalars
from gitsync.render.substitute import QuotedFields, variables_of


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
