"""Fills in an ApplicationSet's templates, in either dialect. Helm evaluates those that are Go's."""

import asyncio
import base64
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import orjson

from gitsync.apps.sets.go_fields import MISSING, with_argo_cds_fields
from gitsync.model.objects import Json
from gitsync.model.yamltext import load_documents
from gitsync.render.checkout import refusal
from gitsync.render.go_templates import Rewrite, rewritten
from gitsync.render.workspace import Layout, workspace
from gitsync.tools.locations import find_program

MAX_BYTES = 16 * 2**20
_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")
# The two functions that Argo CD has and Helm lacks.
_REWRITES = {name: Rewrite("list", f' | include "{name}"') for name in ("normalize", "slugify")}
_HELPERS = """\
{{- define "normalize" }}
{{- regexReplaceAll "[^-a-z0-9.]" (lower (first .)) "-" | trunc 253 | trimAll "-." }}
{{- end }}
{{- define "slugify" }}
{{- $max := ternary (first .) 50 (gt (len .) 1) | int }}
{{- $slug := regexReplaceAll "[^a-z0-9]+" (include "normalize" (list (last .))) "-" | trimAll "-" }}
{{- $start := trunc (add1 $max | int) $slug }}
{{- if and (gt (len $slug) $max) (or (lt (len .) 3) (index . 1)) (contains "-" $start) }}
{{- $slug = regexReplaceAll "-[^-]*$" $start "" }}
{{- end }}
{{- trunc $max $slug | trimAll "-" }}
{{- end }}
"""
_MAIN = """\
{{- range $parameters := .Files.Get "parameters.json" | fromJsonArray }}
{{- $texts := list }}
{{- range $number := until COUNT }}
{{- $texts = append $texts (include (print "text" $number) $parameters | b64enc) }}
{{- end }}
---
texts: {{ toJson $texts }}
{{- end }}
"""


def flattened(values: Json, prefix: str = "") -> dict[str, str]:
    """As the older dialect names what is nested."""
    found: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict | list):
            inner = value if isinstance(value, dict) else {str(n): each for n, each in enumerate(value)}
            found |= flattened(inner, f"{prefix}{key}.")
        else:
            found[prefix + key] = _as_go_prints(value)
    return found


def _as_go_prints(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "<nil>" if value is None else str(value).lower()
    if not isinstance(value, int | float):
        return str(value)
    number = Decimal(repr(float(value))).normalize()  # To Argo CD every number is a fraction.
    if -4 <= (exponent := number.adjusted()) < 6:
        return f"{number:f}"
    return f"{number.scaleb(-exponent):f}e{exponent:+03}"


@dataclass
class Dialect:
    is_go: bool
    is_strict: bool = False  # a parameter that is missing is an error
    # What Helm has given, by what it was asked. `earlier` is from the last time that the set was expanded.
    earlier: dict[bytes, list[list[str]]] = field(default_factory=dict)
    answers: dict[bytes, list[list[str]]] = field(default_factory=dict)

    async def fill(self, template: Any, parameters: Sequence[Json]) -> list[Any]:
        """The template for each set of parameters. Raises ManifestError."""
        texts = Counter[str]()

        def count(text: str) -> str:
            texts[text] += 1
            return text

        _mapped(template, count)
        if not (texts and parameters):
            return [template] * len(parameters)
        _check_size(len(orjson.dumps(template)) * len(parameters))
        if self.is_go:
            rows = await self._evaluated(list(texts), parameters)
            _check_size(
                sum(len(text) * uses for row in rows for text, uses in zip(row, texts.values(), strict=True))
            )
        else:
            names = [
                (name.strip(), uses) for text, uses in texts.items() for name in _PLACEHOLDER.findall(text)
            ]
            _check_size(
                sum(len(str(each.get(name, ""))) * uses for each in parameters for name, uses in names)
            )
            rows = [[_replaced(text, each) for text in texts] for each in parameters]
        return [_mapped(template, dict(zip(texts, row, strict=True)).__getitem__) for row in rows]

    async def _evaluated(self, texts: list[str], parameters: Sequence[Json]) -> list[list[str]]:
        texts = [with_argo_cds_fields(text, self.is_strict) for text in texts]
        question = orjson.dumps([texts, parameters])
        rows = self.answers[question] = self.earlier.get(question) or await _ask_helm(texts, parameters)
        return rows


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise refusal("", f"its Applications would pass {MAX_BYTES >> 20} MiB", "Split it.")


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) and "{{" in value else value


def _replaced(text: str, parameters: Json) -> str:
    return _PLACEHOLDER.sub(lambda found: str(parameters.get(found[1].strip(), found[0])), text)


async def _ask_helm(texts: list[str], parameters: Sequence[Json]) -> list[list[str]]:
    files = {
        "Chart.yaml": b"{apiVersion: v2, name: set, version: 1.0.0}",
        "parameters.json": orjson.dumps(parameters),
        "templates/_helpers.tpl": _HELPERS.encode(),
        "templates/main.yaml": _MAIN.replace("COUNT", str(len(texts))).encode(),
    }
    for number, text in enumerate(texts):
        body = rewritten(text.encode(), _REWRITES)
        files[f"templates/_{number}.tpl"] = b'{{ define "text%d" }}%b{{ end }}' % (number, body)
    async with workspace(Layout(files), in_memory=True) as space:
        done = await space.run([find_program("helm"), "template", "set", "."])
        if missing := MISSING.search(done.stderr):
            cause = f"its template uses the parameter {missing['name']}, which is not set"
            raise refusal("", cause, "Have each generator give it.")
        if done.returncode:
            said = re.sub(r".*set/templates/_\d+\.tpl:[\d:]+\)?:? ?", "", space.complaint(done))
            raise refusal("", f"its template fails: {said}", "Correct it.")
    documents = await asyncio.to_thread(load_documents, done.stdout, "the output of helm")
    return [
        [base64.b64decode(text).decode(errors="replace") for text in each.value["texts"]]
        for each in documents
    ]
