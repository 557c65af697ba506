"""Lays the app's Kustomize patches over what any renderer made."""

import asyncio
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import orjson

from gitsync.config.rendering import Patch
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, FieldPath, get_field, with_field
from gitsync.model.objects import Json, Manifest, ObjectId, Origin, annotations, dig
from gitsync.model.redact import masks_in_force, protect_in_app, protect_object
from gitsync.model.yamltext import dump_yaml, load_documents
from gitsync.render.checkout import refusal
from gitsync.render.checks import duplicates, identity_problems, is_never_applied, value_problems
from gitsync.render.documents import without_annotation
from gitsync.render.hiding import safe_complaint
from gitsync.render.job import Job
from gitsync.render.patch_targets import namespace_hint, why_target_misses
from gitsync.render.probes import probed
from gitsync.render.result import Part
from gitsync.render.sops import scalars
from gitsync.render.workspace import Layout, workspace
from gitsync.tools.locations import find_program

_WHERE = "the app's `patches`"
_NUMBER = "gitsync.dev/render-position"


async def apply_patches(job: Job, parts: list[Part]) -> list[Part]:
    manifests = [manifest for part in parts for manifest in part.manifests]
    identities = [identity for part in parts for identity in part.ids]
    if duplicates(zip(identities, manifests, strict=True), job.app.namespace):
        return parts  # Our message names both places; Kustomize's would not.
    patched = await _kustomize(job, manifests)
    if any(each.probes for each in manifests):
        # A patch may move, copy or replace a random value; the probes show where any are now.
        first, second = [
            await _kustomize(
                job, [replace(each, body=each.probes[n]) if each.probes else each for each in manifests]
            )
            for n in (0, 1)
        ]
        patched = {
            number: probed(each, first.get(number, each).body, second.get(number, each).body)
            for number, each in patched.items()
        }
    part = Part([patched[number] for number in sorted(patched)])
    part.ids = [ObjectId.of(manifest.body) for manifest in part.manifests]
    part.faults = tuple(fault for manifest in part.manifests for fault in value_problems(manifest))
    part.notices = await asyncio.to_thread(_misses, job.app.patches, manifests, part.manifests)
    part.notices += tuple(notice for earlier in parts for notice in earlier.notices)
    part.tests = tuple(test for earlier in parts for test in earlier.tests)
    return [part]


async def _kustomize(job: Job, manifests: list[Manifest]) -> dict[int, Manifest]:
    """Those that remain, by their positions."""
    edits = job.app.kustomize.edits
    if others := sorted(edits.keys() - {"images"}):
        raise refusal("`kustomize.edits`", f"{others[0]} needs a kustomization at the app's path", "Add one.")
    images = edits.get("images") or []
    chosen, untargeted, layout = await asyncio.to_thread(_prepare, job.app.patches, images, manifests)
    holds_secrets = job.app.decryption is not None or any(each.sensitive for each in manifests)
    async with job.turns, workspace(layout, in_memory=holds_secrets) as space:
        done = await space.run([find_program("kustomize"), "build", "."])
    if done.returncode:
        hints = (namespace_hint(patch, list(chosen.values())) for patch in untargeted)
        general = "Check each patch and its target against `gitsync render` without them."
        # From the objects, since those of an earlier render were not decrypted by this one.
        values = (value for each in manifests if each.sensitive for _, value in scalars(each.body))
        secrets = job.decrypted | {str(value) for value in values if masks_in_force().is_concealed(value)}
        readable = [{"": layout.files["kustomization.yaml"]}]
        said = await safe_complaint(replace(job, decrypted=secrets, readable=readable), space, done)
        raise refusal(_WHERE, f"kustomize failed: {said}", next(filter(None, hints), general))
    return await asyncio.to_thread(_merge, manifests, chosen, done.stdout)


def _misses(patches: tuple[Patch, ...], before: list[Manifest], after: list[Manifest]) -> tuple[str, ...]:
    # An earlier patch may have given an object the name or label that a later one selects.
    bodies = list({id(each.body): each.body for each in (*before, *after)}.values())
    notices = tuple(
        f"patch {number} of the app changes nothing: {cause}"
        for number, patch in enumerate(patches, 1)
        if patch.target and (cause := why_target_misses(patch.target, bodies))
    )
    same = len(before) == len(after) and all(a.body is b.body for a, b in zip(before, after, strict=True))
    return (
        (f"{_WHERE} changed nothing; check their targets",) if same and patches and not notices else notices
    )


def _prepare(
    patches: tuple[Patch, ...], images: list[Json], manifests: list[Manifest]
) -> tuple[dict[int, Json], list[Any], Layout]:
    """Kustomize's time grows with the square of its input, so it gets only the kinds that a patch names."""
    entries, kinds, untargeted = [], [], []
    for number, patch in enumerate(patches, 1):
        text = patch.patch if isinstance(patch.patch, str) else dump_yaml(patch.patch)
        values = read_patch(text, patch.target, f"patch {number} of the app")
        entries.append({"patch": text} | ({"target": patch.target} if patch.target else {}))
        kinds += [patch.target.get("kind")] if patch.target else [dig(value, "kind") for value in values]
        untargeted += [] if patch.target else values
    names_only = not images and all(isinstance(kind, str) and re.fullmatch(r"\w+", kind) for kind in kinds)
    # Kustomize takes no two objects of one name.
    uses = Counter(ObjectId.of(manifest.body)._replace(namespace="") for manifest in manifests)
    chosen = {
        number: _numbered(manifest.body, number)
        for number, manifest in enumerate(manifests)
        if (not names_only or manifest.body["kind"] in kinds)
        and not (is_never_applied(manifest) and uses[ObjectId.of(manifest.body)._replace(namespace="")] > 1)
        and isinstance(manifest.body["metadata"].get("annotations", {}), dict)  # else a fault, to be reported
    }
    files = {
        "kustomization.yaml": dump_yaml(
            {"resources": ["objects.yaml"], "patches": entries, "images": images}
        ).encode(),
        "objects.yaml": "---\n".join(map(dump_yaml, chosen.values())).encode(),
    }
    return chosen, untargeted, Layout(files)


def read_patch(text: str, target: Any, where: str) -> list[Any]:
    """Also protects what it writes into a Secret, as Kustomize quotes a patch that it cannot apply."""
    values = [document.value for document in load_documents(text.encode(), where)]
    for value in values:
        if "Secret" in (dig(value, "kind"), dig(target, "kind")):
            for path, written in scalars(value):
                if _is_secret_value(value, path):
                    protect_in_app(str(written))
    return values


def _is_secret_value(patch: Any, path: FieldPath) -> bool:
    if isinstance(patch, list) and path[1:2] == ("value",):
        return str(dig(get_field(patch, path[:1]), "path")).startswith(("/data", "/stringData"))
    return path[:1] in (("data",), ("stringData",))


def _numbered(body: Json, number: int) -> Json:
    # Kustomize knows no generateName.
    name = body["metadata"].get("name") or f"{body['metadata']['generateName']}{number}"
    notes = annotations(body) | {_NUMBER: str(number)}
    return body | {"metadata": body["metadata"] | {"name": name, "annotations": notes}}


def _merge(manifests: list[Manifest], chosen: dict[int, Json], stdout: bytes) -> dict[int, Manifest]:
    numbers = {ObjectId.of(body): number for number, body in chosen.items()}
    result = {number: manifest for number, manifest in enumerate(manifests) if number not in chosen}
    for document in load_documents(stdout, "the output of kustomize"):
        if wrong := identity_problems(Manifest(document.value, Origin(_WHERE))):
            raise ManifestError(wrong)
        # A patch that replaces all annotations takes the number with them.
        number = int(annotations(document.value).get(_NUMBER) or numbers.get(ObjectId.of(document.value), -1))
        if number not in chosen:
            raise refusal(_WHERE, "a patch replaces both the name and the annotations", "Change one of them.")
        body = without_annotation(document.value, _NUMBER)
        if not manifests[number].body["metadata"].get("name"):
            body = with_field(body, ("metadata", "name"), ABSENT)
        protect_object(body)
        result[number] = _patched(manifests[number], body)
    return result


def _patched(manifest: Manifest, body: Json) -> Manifest:
    # As JSON, because in Python `true` equals `1`.
    if len({orjson.dumps(each, option=orjson.OPT_SORT_KEYS) for each in (body, manifest.body)}) == 1:
        return manifest
    return replace(manifest, body=body)
