"""Gives Helm a copy of a chart in which some functions are answered by templates of ours. Pure.

That is how `helm template`, which has no credentials and reaches no cluster, learns what `lookup` finds
and which revision it renders, and how a probe gets its stand-ins for random values.
"""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gitsync.model.objects import Json
from gitsync.render.archive import ChartFiles, every_file, is_packed, pack_chart, unpack_chart
from gitsync.render.cluster import Lookup
from gitsync.render.go_templates import Calls, Rewrite, literals_with_actions, rewritten, with_last_apis
from gitsync.render.stand_ins import RANDOM_FUNCTIONS, WITHOUT_ARGUMENTS, Seed, stand_ins

_CALLS = Calls(*RANDOM_FUNCTIONS, "lookup", "keys", "values", "tpl")
_TEMPLATE = re.compile(r"(?:charts/[^/]+/)*templates/")
_NEVER_A_TEMPLATE = re.compile(r"(?:charts/[^/]+/)*(?:crds/|README\.md$|CHANGELOG\.md$)")
_UNANSWERED = re.compile(r"gitsync-lookup:([\w+/=]+)")
# Helm renders the deepest template first.
_FIRST_TEMPLATE = "templates/" + "0/" * 32 + "gitsync.yaml"

_SORTED_VALUES = "{{ $all := list }}{{ range first .args }}{{ $all = append $all . }}{{ end }}"
_LEFT_OVER = r"\{\{(?:[^}\"]*[\s(|])?lookup\s"


@dataclass(frozen=True)
class Usage:
    functions: frozenset[str]
    # Those in values and other files, which are templates only once `tpl` is given them.
    actions: frozenset[bytes]

    @property
    def is_random(self) -> bool:
        return bool(self.functions & RANDOM_FUNCTIONS - {"buildCustomCert"})


@dataclass(frozen=True)
class Truth:
    """What a chart is told. With no `answers` there is no cluster, and `lookup` finds nothing."""

    answers: Mapping[Lookup, Json] | None = None
    revision: int = 1
    api_count: int = 0  # of the APIs on Helm's command line, which it adds to a list of its own
    seed: Seed | None = None


def usage_in(files: ChartFiles, where: str) -> Usage:
    """Blocks."""
    functions, actions = set[str](), set[bytes]()
    for path, data in every_file(files, where):
        texts = [] if _NEVER_A_TEMPLATE.match(path) else [data]
        if _TEMPLATE.match(path):
            functions.update(*(called := [names for _, names in _CALLS.actions(data)]))
            texts = list(literals_with_actions(data)) if any("tpl" in each for each in called) else []
        for text in {form for each in texts for form in (each, each.replace(rb"\"", b'"'))}:
            for action, names in _CALLS.actions(text):
                functions |= names
                actions.add(action[0])
    return Usage(frozenset(functions), frozenset(actions))


def unanswered(stderr: str) -> Lookup | None:
    """The lookup at which Helm has stopped."""
    try:
        found = _UNANSWERED.search(stderr)
        api_version, kind, namespace, name = json.loads(base64.b64decode(found[1] if found else ""))
    except (ValueError, TypeError):
        return None
    return Lookup(str(api_version), str(kind), str(namespace or ""), str(name or ""))


def intercepted(files: ChartFiles, usage: Usage, truth: Truth) -> ChartFiles:
    """Blocks."""
    shims = _Shims()
    if "keys" in usage.functions:  # Go gives a map's keys in another order each time.
        shims.rewrites["keys"] = Rewrite("keys", " | sortAlpha ")
    if "values" in usage.functions:
        shims.add("values", "$all", _SORTED_VALUES)
    if "lookup" in usage.functions and truth.answers is not None:
        shims.add("lookup", "$found", _lookups(truth.answers))
    for name, expression in stand_ins(truth.seed).items() if truth.seed else ():
        if name in usage.functions:
            shims.add(name, expression)
    if shims.rewrites and any(rewritten(each, shims.rewrites) != each for each in usage.actions):
        shims.add_tpl(usage.actions)
    changed = (
        _rewritten_chart(files, shims.rewrites, truth.api_count) if shims.rewrites or truth.api_count else {}
    )
    if shims.templates:
        changed["templates/_gitsync.tpl"] = "\n".join(shims.templates).encode(errors="surrogateescape")
    if truth.revision != 1:
        changed[_FIRST_TEMPLATE] = b'{{ $_ := set .Release "Revision" %d }}' % truth.revision
    return files | changed


@dataclass
class _Shims:
    rewrites: dict[str, Rewrite] = field(default_factory=dict)
    templates: list[str] = field(default_factory=list)

    def add(self, function: str, result: str, preparation: str = "") -> None:
        self._redirect(function)
        answer = f'{{{{ $_ := set . "result" {result} }}}}'
        self.templates.append(f'{{{{ define "gitsync.{function}" }}}}{preparation}{answer}{{{{ end }}}}')

    def add_tpl(self, actions: frozenset[bytes]) -> None:
        self._redirect("tpl")
        steps = ["{{ $text := first .args }}"]
        for action in sorted(actions):
            old, new = (each.decode(errors="replace") for each in (action, rewritten(action, self.rewrites)))
            pattern = r"\s+".join(map(re.escape, old.split()))  # toYaml folds long lines.
            steps.append(f"{{{{ $text = regexReplaceAllLiteral {_go(pattern)} $text {_go(new)} }}}}")
        if "lookup" in self.rewrites:
            refusal = _go("tpl is given a lookup that gitsync cannot answer. Move it into a template")
            steps.append(
                f"{{{{ if regexMatch {_go(_LEFT_OVER)} $text }}}}{{{{ fail {refusal} }}}}{{{{ end }}}}"
            )
        self.add("tpl", "(tpl $text (last .args))", "".join(steps))

    def _redirect(self, function: str) -> None:
        """`include` gives only text, so the result comes back in a map, and keeps its type."""
        end = f' | set ($call := dict) "args" | include "gitsync.{function}" | list $call.result | first '
        end = end.replace("$call", "$gitsyncCall")
        is_bare = function in WITHOUT_ARGUMENTS
        self.rewrites[function] = Rewrite(f"(list{end})", "") if is_bare else Rewrite("list", end)


def _rewritten_chart(files: ChartFiles, rewrites: Mapping[str, Rewrite], api_count: int) -> ChartFiles:
    """The files that change."""
    changed = {}
    for path, data in files.items():
        if is_packed(path):
            inner = unpack_chart(data, path)
            if inner_changes := _rewritten_chart(inner, rewrites, api_count):
                changed[path] = pack_chart(inner | inner_changes)
        elif _TEMPLATE.match(path) and (text := with_last_apis(rewritten(data, rewrites), api_count)) != data:
            changed[path] = text
    return changed


def _lookups(answers: Mapping[Lookup, Json]) -> str:
    """One that has no answer yet stops the render, which is then repeated with it."""
    steps = ['{{ $found := dict }}{{ $asked := .args | join "\\n" }}{{ if false }}']
    for lookup, body in answers.items():
        asked = _go("\n".join(lookup[:4]))
        steps.append(f"{{{{ else if eq $asked {asked} }}}}{{{{ $found = {_go(body)} }}}}")
    return "".join(steps) + '{{ else }}{{ toJson .args | b64enc | print "gitsync-lookup:" | fail }}{{ end }}'


def _go(value: Any) -> str:
    """As an expression. `fromJson` would make each whole number a fraction."""
    if isinstance(value, dict):
        return "(dict " + " ".join(f"{_go(key)} {_go(item)}" for key, item in value.items()) + ")"
    if isinstance(value, list):
        return "(list " + " ".join(map(_go, value)) + ")"
    if type(value) is int:
        return f"(int64 {value})"
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)
