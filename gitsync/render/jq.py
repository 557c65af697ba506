"""Finds the fields that the jq expressions of an app's `ignore` select, with the real jq."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from gitsync.model.fields import FieldPath, Step, get_field, item_steps
from gitsync.model.objects import Json, Manifest, ObjectId
from gitsync.render.checkout import refusal
from gitsync.render.job import Job
from gitsync.render.workspace import Layout, workspace
from gitsync.tools.locations import find_program

TIMEOUT = 10


async def with_ignored_fields(job: Job, manifests: list[Manifest]) -> list[Manifest]:
    rules = [rule for rule in job.app.ignore if rule.jq]
    if not rules:
        return manifests
    manifests, namespace = (
        list(manifests),
        await job.namespace(),
    )
    keys = [ObjectId.of(each.body) for each in manifests]
    keys = [key._replace(namespace=key.namespace or namespace or "") for key in keys]
    for rule in rules:
        chosen = [number for number, key in enumerate(keys) if rule.matches(key)]
        found = await _paths(job, rule.jq, [manifests[number].body for number in chosen]) if chosen else []
        for number, paths in zip(chosen, found, strict=True):
            manifests[number] = replace(manifests[number], ignored=(*manifests[number].ignored, *paths))
    return manifests


async def _paths(job: Job, expressions: Sequence[str], bodies: list[Json]) -> list[list[FieldPath]]:
    """As in Argo CD, an expression that fails on an object selects nothing there."""
    selections = ", ".join(f"(try path({each}\n))" for each in expressions)
    where, fix = (
        "the app's `ignore`",
        "Write a path expression, such as .spec.rules[] | select(.host) | .http",
    )
    async with job.turns, workspace(Layout({"filter.jq": f"map([{selections}])".encode()})) as space:
        done = await space.run(
            [find_program("jq"), "-c", "-f", "filter.jq"], stdin=orjson.dumps(bodies), timeout=TIMEOUT
        )
    try:
        found = zip(bodies, orjson.loads(done.stdout), strict=True)
        return [[_by_name(body, path) for path in paths if path] for body, paths in found]
    except (ValueError, TypeError):
        # Only a fault in the expression itself is quoted: any other text may come from a Secret.
        said = f": {space.complaint(done)}" if done.returncode == 3 else ""
        raise refusal(where, f"jq gave no paths{said}", fix) from None


def _by_name(body: Json, path: list[str | int]) -> FieldPath:
    """A live list may have its items in another order."""
    steps: list[Step] = []
    for step in path:
        if not isinstance(step, str | int):
            raise TypeError("a slice names no field")
        items = item_steps(get_field(body, tuple(steps)))
        steps.append(items[step] if isinstance(step, int) and -len(items) <= step < len(items) else step)
    return tuple(steps)
