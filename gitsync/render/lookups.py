"""Answers the `lookup` calls of one chart's render."""

import base64
import hashlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace

import orjson

from gitsync.model.objects import Json
from gitsync.model.redact import is_secret
from gitsync.model.release import EVERY_LOOKUP, Release
from gitsync.render.checkout import refusal
from gitsync.render.cluster import Lookup
from gitsync.render.from_cluster import data_of, hide, read_object
from gitsync.render.job import Job
from gitsync.render.stand_ins import Seed

MAX_LOOKUPS = 100
MAX_BYTES = 4 * 2**20  # Helm reads no file over 5 MiB.


class Lookups:
    def __init__(self, job: Job, release: Release, where: str, crds: Callable[[], Iterable[bytes]]) -> None:
        self._job, self._release, self._where, self._crds = job, release, where, crds
        self._found: dict[Lookup, Json] = {}
        self._missed: set[str] = set()
        self._withheld: set[Lookup] = set()  # Secrets that came without their values
        self._size = 0

    @property
    def release(self) -> Release:
        is_new = self._release.missed is None
        return replace(self._release, missed=tuple(sorted(self._missed))) if is_new else self._release

    @property
    def has_stand_ins(self) -> bool:
        return bool(self._withheld)

    def answers(self, seed: Seed | None) -> dict[Lookup, Json]:
        """A withheld value counts as a random one, so the fields made from it are not compared."""
        text = base64.b64encode((seed.letters if seed else secrets.token_hex(8)).encode()).decode()
        return self._found | {each: _with_values(self._found[each], text) for each in self._withheld}

    async def answer(self, lookup: Lookup) -> None:
        job, name = self._job, hashlib.sha256(repr(lookup[:4]).encode()).hexdigest()[:8]
        if len(self._found) >= MAX_LOOKUPS or lookup in self._found:
            cause = f"the chart looks up more than {MAX_LOOKUPS} different objects, the last being {lookup}"
            raise refusal(self._where, cause, "Look up a list instead, and no name that is random.")
        hides_own = not {name, EVERY_LOOKUP}.isdisjoint(self._release.missed or ())
        group = lookup.api_version.rpartition("/")[0].encode()
        is_to_come = b"." in group and any(group in each for each in self._crds())
        answer = await read_object(job, lookup._replace(hides_own=hides_own, is_to_come=is_to_come))
        body = self._found[lookup] = answer.body or {}
        if not (answer.has_own or (lookup.name and body)):
            self._missed.add(name)
        self._size += len(content := orjson.dumps(body))
        if self._size > MAX_BYTES:
            cause = f"with {lookup}, the chart has looked up more than {MAX_BYTES >> 20} MiB"
            raise refusal(self._where, cause, "Look up objects by name.")
        if not (body and is_secret({"apiVersion": lookup.api_version, "kind": lookup.kind})):
            job.readable.append({"": content})
        elif job.cluster and job.cluster.is_trusted:
            for value in (value for each in body.get("items", [body]) for value in data_of(each).values()):
                hide(job, value.decode(errors="replace"))
        else:
            self._withheld.add(lookup)
            job.notices.append(
                f"the chart gets stand-ins for the values of {lookup}, unless you add --trust-ref"
            )


def _with_values(body: Json, text: str) -> Json:
    if "items" in body:
        return body | {"items": [_with_values(each, text) for each in body["items"]]}
    return body | {"data": dict.fromkeys(body.get("data") or (), text)}
