"""What an app's objects show in the clear. It is never masked, even if a Secret holds the same word."""

from collections.abc import Iterable, Iterator
from typing import Any

from gitsync.model.masks import MIN_LENGTH, Masks, has_phrase
from gitsync.model.objects import Json, Manifest, dig
from gitsync.model.redact import is_secret, masks_in_force, protect_object, without_secret_values
from gitsync.model.yamltext import decode
from gitsync.render.archive import every_file
from gitsync.render.job import Job
from gitsync.render.result import Part

_CONTAINERS = ("containers", "initContainers")


def note_objects(job: Job, parts: list[Part], *, complete: bool) -> None:
    """Tells the masks what a render holds. Until one is `complete`, the last one's text stays. Blocks."""
    masks, names, clear = masks_in_force(), set(app_names(job)), set[str]()
    for part in parts:
        shown = part.shown or _shown_by(part.manifests, masks)
        names.update(shown[0])
        clear.update(shown[1])
        if not any(each.sensitive or is_secret(each.body) for each in part.manifests):
            part.shown = tuple(shown[0]), tuple(shown[1])
    given = [value for value in (job.app.substitute or {}).values() if len(value) >= MIN_LENGTH]
    masks.note_origins(generated=[each for each in masks.secrets() if any(map(each.__contains__, given))])
    (masks.show_only if complete else masks.show)(names, clear)


def _shown_by(manifests: list[Manifest], masks: Masks) -> tuple[set[str], set[str]]:
    names, clear = set[str](), set[str]()
    for manifest in manifests:
        protect_object(manifest.body)  # Another app may have parsed its file.
        names.add(manifest.origin.file)
        names.update(_identity(manifest.body))
        _gather(without_secret_values(manifest.body), "", names, clear, masks if manifest.sensitive else None)
    return names, clear


def note_inputs(bodies: Iterable[Json]) -> None:
    """For the errors of a program that is about to read these committed objects."""
    names: set[str] = set()
    clear: set[str] = set()
    for body in bodies:
        names.update(_identity(body))
        _gather(without_secret_values(body), "", names, clear, None)
    masks_in_force().show(names, clear)


def note_generated(job: Job, manifests: list[Manifest]) -> None:
    """A program may copy a secret into any object, which does not make it public. Blocks."""
    masks, texts = masks_in_force(), set[str]()
    if not (secrets := masks.secrets()):
        return
    for manifest in manifests:
        _gather(without_secret_values(manifest.body), "", set(), texts, None)
    output = "\0".join(texts)
    if copied := {each for each in secrets if each in output}:
        files = committed_text(job)
        written = {each for each in copied if has_phrase(files, each)}
        masks.note_origins(generated=copied - written, written=written)


def committed_text(job: Job) -> str:
    """The files that a program is given, with their paths. Blocks."""
    files = (each for readable in job.readable for each in every_file(readable, ""))
    return "\0".join(f"{path} {decode(data)}" for path, data in files)


def app_names(job: Job) -> list[str]:
    app = job.app
    names = [app.name, app.namespace, app.path, app.helm.release_name, app.helm.chart]
    return [name for name in (*names, *job.reads.files) if name]


def _identity(body: Json) -> Iterator[str]:
    yield from (str(body.get(key)) for key in ("apiVersion", "kind"))
    yield from (str(dig(body, "metadata", key) or "") for key in ("name", "generateName", "namespace"))


def _gather(value: Any, key: str, names: set[str], clear: set[str], concealing: Masks | None) -> None:
    if isinstance(value, dict):
        if key in _CONTAINERS and isinstance(value.get("name"), str):
            names.add(value["name"])
        clear.update(value)
        for inner, item in value.items():
            _gather(item, inner, names, clear, concealing)
    elif isinstance(value, list):
        for item in value:
            _gather(item, key, names, clear, concealing)
    elif not (concealing and concealing.is_concealed(value, key)):
        clear.add(str(value))
