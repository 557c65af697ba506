"""Reads objects for a render: a chart's lookups, `helm.valuesFrom` and `substituteFrom`."""

import base64
import re

from gitsync.config.app import App
from gitsync.config.rendering import ObjectRef
from gitsync.model.objects import Json
from gitsync.model.redact import is_secret, protect_in_app
from gitsync.render.checkout import refusal
from gitsync.render.cluster import Answer, Lookup
from gitsync.render.job import Job, together
from gitsync.render.reads import ABSENT, UNAVAILABLE, Kind, Read, Subject

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


async def read_object(job: Job, lookup: Lookup) -> Answer:
    assert job.cluster
    subject = Subject(Kind.OBJECT, lookup)
    try:
        answer = await job.cluster.read(lookup)
    except Exception:
        job.reads.note(subject, UNAVAILABLE)
        raise
    job.reads.note(subject, Read.of(answer.version))
    return answer


def hide(job: Job, secret: str) -> None:
    if secret.strip():
        job.secrets.add(secret)
        protect_in_app(secret)


def data_of(body: Json) -> dict[str, bytes]:
    """Of a ConfigMap or a Secret."""
    plain, encoded = ({}, body.get("data")) if is_secret(body) else (body.get("data"), body.get("binaryData"))
    decoded = {key: base64.b64decode(value or "") for key, value in (encoded or {}).items()}
    return decoded | {key: str(value or "").encode() for key, value in (plain or {}).items()}


async def read_data(job: Job, source: ObjectRef, setting: str, key: str = "") -> dict[str, bytes]:
    """Empty where an optional one is missing, or there is no cluster to ask."""
    where, named = f"`{setting}`", f"{source.kind} {source.name}"
    found: dict[str, bytes] | None
    if source.rendered is not None:
        found = {name: base64.b64decode(value) for name, value in source.rendered.items()}
    else:
        if job.cluster is None:
            job.notices.append(f"there is no cluster, so {named} of `{setting}` is left out")
            return {}
        lookup = Lookup(
            "v1", source.kind, source.namespace or await job.cluster.namespace(), source.name, key
        )
        if source.kind == "Secret" and not job.cluster.is_trusted:
            raise refusal(
                where, f"whoever wrote this ref could read {lookup}", "If you trust it, add --trust-ref."
            )
        body, named = (await read_object(job, lookup)).body, str(lookup)
        found = None if body is None else data_of(body)
    data = {name: value for name, value in (found or {}).items() if key in ("", name)}
    if (found is None or (key and not data)) and not source.optional:
        missing = named if found is None else f"the key {key} of {named}"
        if source.rendered is None:
            job.reads.note(Subject(Kind.AWAITED, missing), ABSENT)
        raise refusal(where, f"{missing} does not exist", "Create it, or set `optional: true`.")
    if source.kind == "ConfigMap":
        job.readable.append(data)
    return data


async def with_variables(job: Job) -> App:
    """The app, with the variables of `substituteFrom` in its `substitute`."""
    app, variables = job.app, {}
    found = await together(read_data(job, source, "substituteFrom") for source in app.substitute_from)
    for source, data in zip(app.substitute_from, found, strict=True):
        for name, content in data.items():
            if _VARIABLE.fullmatch(name):
                # A value that was saved from a file ends in a line break, which is no part of it.
                text = content.decode("utf-8-sig", errors="replace").rstrip("\r\n")
                variables[name] = text.replace("\n", "") if app.flux else text
                if source.kind == "Secret":
                    hide(job, variables[name])
    # Without a cluster, `substitute_from` stays, and so do the variables that it might have set.
    unread = () if job.cluster else tuple(each for each in app.substitute_from if each.rendered is None)
    if app.flux and app.substitute is None and not (variables or unread):  # Then Flux substitutes nothing.
        return app.model_copy(update={"substitute_from": ()})
    return app.model_copy(
        update={"substitute": variables | (app.substitute or {}), "substitute_from": unread}
    )
