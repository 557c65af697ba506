"""`gitsync health`: a verdict for each object in a file. Needs no cluster."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from gitsync.cli.options import TextOrJson
from gitsync.cli.output import result, result_json
from gitsync.model.errors import ManifestError, Problem, UsageError
from gitsync.model.objects import Json, dig
from gitsync.model.redact import protect_object
from gitsync.model.status import Verdict

MAX_COLUMN = 70


def health(
    file: Annotated[
        str, typer.Argument(metavar="FILE|-", help="Objects as YAML or JSON, as from `kubectl get -o yaml`.")
    ],
    output: TextOrJson = "text",
) -> None:
    """Say whether each object in a file is healthy, and why not. Needs no cluster.

    Exits 0 if all are Healthy or Suspended; 1 if not, or if there are none; 2 if the file cannot be opened.
    """
    objects = _read(file)
    verdicts = _assess_all(objects)
    judged = list(zip(objects, verdicts, strict=True))
    if output == "json":
        result_json([_as_row(body, verdict) for body, verdict in judged])
    else:
        result(_as_table(judged))
    if not all(verdict.ready for verdict in verdicts):
        raise typer.Exit(1)


def _read(file: str) -> list[Json]:
    from gitsync.model.yamltext import MAX_BYTES, load_documents

    name = "standard input" if file == "-" else file
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read {name}: {error.strerror}. Give a file, or - for standard input."
        ) from None
    objects = [
        body for each in load_documents(data, name) for body in _objects(each.value, f"{name}:{each.line}")
    ]
    if not objects:
        # A pipeline whose kubectl failed or matched nothing must not pass for healthy.
        raise ManifestError(
            [Problem("it holds no objects", "Give the output of `kubectl get -o yaml`.", name)]
        )
    for body in objects:
        protect_object(body)
    return objects


def _objects(value: Any, where: str) -> Iterator[Json]:
    kind, version = dig(value, "kind"), dig(value, "apiVersion")
    if isinstance(value, list):
        for item in value:
            yield from _objects(item, where)
    elif not (kind and isinstance(kind, str)):
        raise ManifestError(
            [Problem("this is not a Kubernetes object", "Give it apiVersion and kind.", where)]
        )
    elif kind.endswith("List") and isinstance(value.get("items", False), list | None):
        # The API server leaves the type out of the items of a typed list.
        implied = {"apiVersion": version, "kind": kind.removesuffix("List")}
        for item in value["items"] or ():
            yield from _objects(implied | item if isinstance(item, dict) and kind != "List" else item, where)
    elif not (version and isinstance(version, str)):
        raise ManifestError([Problem(f"this {kind} has no apiVersion", "Add it.", where)])
    else:
        yield value


def _assess_all(objects: list[Json]) -> list[Verdict]:
    """CRDs and StorageClasses among the objects inform the verdicts on the others."""
    from gitsync.health.assess import assess
    from gitsync.health.builtin import CRD
    from gitsync.health.reading import text, type_of
    from gitsync.health.schema import hints_from_crd

    crds = {
        (text(body, "spec", "group"), text(body, "spec", "names", "kind")): body
        for body in objects
        if type_of(body) == CRD
    }
    lazy_classes = {
        text(body, "metadata", "name"): body.get("volumeBindingMode") == "WaitForFirstConsumer"
        for body in objects
        if type_of(body) == ("storage.k8s.io", "StorageClass")
    }
    verdicts = []
    for body in objects:
        crd = crds.get(type_of(body))
        hints = hints_from_crd(crd, body["apiVersion"].rpartition("/")[2]) if crd else None
        lazy_storage = lazy_classes.get(text(body, "spec", "storageClassName"))
        verdicts.append(assess(body, hints=hints, lazy_storage=lazy_storage))
    return verdicts


def _as_row(body: Json, verdict: Verdict) -> Json:
    name = str(dig(body, "metadata", "name") or "")
    return {"kind": body["kind"], "name": name, "health": verdict.health.value, "message": verdict.message}


def _as_table(judged: list[tuple[Json, Verdict]]) -> str:
    lines = [("OBJECT", "HEALTH", "MESSAGE")]
    for body, verdict in judged:
        name = "/".join(str(part) for key in ("namespace", "name") if (part := dig(body, "metadata", key)))
        lines.append((" ".join(f"{body['kind']} {name}".split()), verdict.health, verdict.message))
    width = min(max(len(line[0]) for line in lines), MAX_COLUMN)
    return "\n".join(f"{name:{width}}  {state:11}  {message}".rstrip() for name, state, message in lines)
