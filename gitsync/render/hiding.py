"""Finds what a program made of decrypted values.

A template can quote, cut or encode a value in any way, so no list of forms would do. But what is
not made from a secret is made of words that anyone can read in the repository.
"""

import asyncio
import re
from collections.abc import Callable, Collection
from dataclasses import replace

from gitsync.model.masks import MASK, MIN_LENGTH, has_phrase
from gitsync.model.objects import Manifest, dig
from gitsync.model.redact import masks_in_force
from gitsync.render.job import Job
from gitsync.render.public import app_names, committed_text
from gitsync.render.result import Part
from gitsync.render.sops import scalars
from gitsync.render.workspace import Workspace
from gitsync.tools.run import Completed

MIN_PIECE = 4

_WORD = re.compile(r"[^\W_]+")
_WORD_OR_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+\b|[^\W_]+")
# What a program's own prose is made of: line, ConfigMap, YAML, 12, int64, v1beta1.
_ORDINARY = re.compile(r"[a-z]*+(?:[A-Z][a-z]++)*+|[A-Z]{1,5}|\d{1,4}|[a-z]+(?:32|64)|v\d[a-z]*\d?")
_SYMBOLS = re.compile(r"[\W_]+")
_QUOTING = re.compile(r"""['"\\\s]""")
_FROM_PROGRAMS = "Helm Opaque true false null default"


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def public_words(job: Job, files: str) -> set[str]:
    """Those of the files as they are committed, the app's settings and the cluster's version."""
    app, cluster = job.app, job.reads.capabilities
    texts = [_FROM_PROGRAMS, app.model_dump_json(include={"name", "namespace", "substitute"})]
    texts += [str(app.helm.release_name), cluster.version if cluster else ""]
    texts += (f"{path} {value}" for path, value in scalars(app.helm.values))
    texts += cluster.api_versions if cluster else ()
    return {word for text in (*texts, files) for word in words(text)}


def finder(secrets: Collection[str]) -> Callable[[str], bool]:
    """Tells whether a text holds one of them, however it is quoted or indented."""
    wanted = [each for each in map(_letters, secrets) if len(each) >= MIN_LENGTH]
    symbols = _symbol_pieces(secrets)
    return lambda text: any(map(_letters(text).__contains__, wanted)) or _has_any(text, symbols)


def _symbol_pieces(secrets: Collection[str]) -> set[str]:
    """For the secrets that have too few letters to be found by them."""
    pieces = set()
    for secret in (_unquoted(each) for each in secrets if len(_letters(each)) < MIN_LENGTH):
        if len(secret) >= MIN_LENGTH:
            pieces.add(secret)
        for run in _SYMBOLS.findall(secret):
            pieces.update(run[at : at + MIN_PIECE] for at in range(len(run) - MIN_PIECE + 1))
    return pieces


def _has_any(text: str, pieces: Collection[str]) -> bool:
    return bool(pieces) and any(map(_unquoted(text).__contains__, pieces))


def conceal_derived(job: Job, manifests: list[Manifest]) -> None:
    """Has each field of the sensitive ones hidden that may come from a decrypted value. Blocks."""
    masks, files = masks_in_force(), committed_text(job)
    known = public_words(job, files)
    holds_secret = finder([secret for secret in job.decrypted if not has_phrase(files, secret)])
    for body in (manifest.body for manifest in manifests):  # Every message shows these.
        names = (
            body["apiVersion"],
            body["kind"],
            *(dig(body, "metadata", key) for key in ("name", "namespace")),
        )
        known.update(words(" ".join(map(str, names))))
    for manifest in manifests:
        for _, value in scalars(manifest.body) if manifest.sensitive else ():
            if not known.issuperset(words(str(value))) or holds_secret(str(value)):
                masks.conceal(value)


def with_secret_variables(parts: list[Part], secrets: Collection[str]) -> list[Part]:
    """Has each field hidden that one of these was substituted into. Blocks."""

    def marked(manifest: Manifest) -> Manifest:
        values = [value for _, value in scalars(manifest.body) if any(each in str(value) for each in secrets)]
        for value in values:
            masks_in_force().conceal(value)
        return replace(manifest, sensitive=True) if values else manifest

    return [replace(part, manifests=list(map(marked, part.manifests)), shown=None) for part in parts]


def with_derived_secrets(job: Job, manifests: list[Manifest]) -> list[Manifest]:
    """For a chart's objects. A template can put a value anywhere, in any form. Blocks."""
    marked = [replace(manifest, sensitive=True) for manifest in manifests]
    conceal_derived(replace(job, decrypted=job.decrypted | job.secrets), marked)
    is_concealed = masks_in_force().is_concealed
    return [
        new if job.decrypted or any(is_concealed(value) for _, value in scalars(new.body)) else old
        for old, new in zip(manifests, marked, strict=True)
    ]


async def safe_complaint(job: Job, space: Workspace, done: Completed) -> str:
    """What a program said that was given the job's decrypted values."""
    masks_in_force().show(app_names(job))
    if not (secrets := job.decrypted | job.secrets):
        return space.complaint(done)
    public = await asyncio.to_thread(lambda: public_words(job, committed_text(job)))
    said = space.complaint(done, secrets)
    return await asyncio.to_thread(_without_pieces, said, secrets, public)


def _without_pieces(message: str, secrets: Collection[str], public: Collection[str]) -> str:
    """Masks each word that may be a piece or another form of one of `secrets`."""
    pieces = {word for secret in secrets for word in words(secret)}
    long_pieces = [piece for piece in pieces if len(piece) >= MIN_PIECE]

    def shown(match: re.Match[str]) -> str:
        word = match[0].casefold().replace(",", "")
        if masks_in_force().is_name(match[0]):
            return match[0]
        if word in public:
            return MASK if word in pieces and len(word) >= MIN_PIECE else match[0]
        related = len(word) >= MIN_PIECE and any(word in piece or piece in word for piece in long_pieces)
        return MASK if related or word in pieces or not _ORDINARY.fullmatch(match[0]) else match[0]

    symbols = _symbol_pieces(secrets)
    message = _SYMBOLS.sub(lambda run: f" {MASK} " if _has_any(run[0], symbols) else run[0], message)
    return _WORD_OR_NUMBER.sub(shown, message)


def _unquoted(text: str) -> str:
    return _QUOTING.sub("", text)


def _letters(text: str) -> str:
    return "".join(words(text))
